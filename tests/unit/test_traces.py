"""Reading job logs, and fitting them to a cluster."""

import gzip
import tracemalloc
from pathlib import Path

import pytest

from sweeper.base.errors import UsageError
from sweeper.scenarios import replay, traces
from sweeper.scenarios.traces import sacct

from ..rigs.program import FIXTURES

SWF, SACCT = FIXTURES / "traces/small.swf", FIXTURES / "traces/small.sacct"


def read(text, wanted=3, encoding="utf-8"):
    Path("log").write_bytes(text.encode(encoding))
    return traces.read(Path("log"), wanted)


def shapes(trace):
    return [(job.submit_s - trace.jobs[0].submit_s, job.run_s, job.cpus, job.nodes, job.limit_s) for job in trace.jobs]


def test_the_standard_workload_format():
    trace = traces.read(SWF, 3)
    assert shapes(trace) == [(0, 200, 4, None, 600), (30, 50.5, 2, None, None), (50, 100, 10, None, 9000)]
    assert (trace.usable, trace.machine) == (4, (16, 4))
    assert trace.left_out == {"jobs that never ran": 1, "jobs of unknown length": 1}


def test_sacct():
    trace = traces.read(SACCT, 3)
    assert shapes(trace) == [(0, 200, 4, 1, 600), (30, 50, 2, 1, None), (50, 100, 8, 2, 86400)]
    assert trace.left_out == {"job steps": 1, "jobs that never ran": 2, "jobs of unknown length": 1}


@pytest.mark.parametrize("sample", [SWF, SACCT])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_or_gzip_reads_like_a_clean_one(sample, encoding):
    assert read(sample.read_text().replace("\n", "\r\n"), encoding=encoding) == traces.read(sample, 3)
    Path("log.gz").write_bytes(gzip.compress(Path("log").read_bytes()))
    assert traces.read(Path("log.gz"), 3) == traces.read(sample, 3)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "|\n"),
        lambda text: text.replace("|", ","),
        lambda text: text.replace("|secret|", "|a|b|2|c|"),
        lambda text: f"$ {sacct.COMMAND}\n{text}",
        lambda text: "\n".join("|".join(reversed(line.split("|"))) for line in text.splitlines()),
        lambda text: f"Last week||||\n{text}",
        lambda text: text.replace("Elapsed", "Other"),
    ],
)
def test_sacct_columns_are_found_by_name_whatever_lies_between(change):
    assert read(change(SACCT.read_text())) == traces.read(SACCT, 3)


@pytest.mark.parametrize(
    ("sample", "old", "new", "message"),
    [
        (SWF, "50.5", "50,5", "log:7: its run time is '50,5'"),
        (SWF, "50.5", "nan", "log:7: its run time is 'nan'"),
        (SWF, "3 1 -1 -1 1 -1 -1\n6", "\n6", "log:7: .* has 18 fields, and this has 11"),
        (SACCT, "NCPUS", "Other", "log:1: it has no column NCPUS"),
        (SACCT, "JobID", "Other", "log:1: it has no header with a JobID column"),
        (SACCT, "2026-03-01T10:00:30", "03/01/26 10:00", "log:8: its Submit is not in the form"),
        (SACCT, "|", "   ", "log:1: "),
        (SACCT, "|FAILED", "|RUNNING", "a tier of 3 jobs is more than the 2 that can be replayed"),
    ],
)
def test_a_log_that_cannot_be_read_is_refused_with_its_place(sample, old, new, message):
    with pytest.raises(UsageError, match=message):
        read(sample.read_text().replace(old, new))


def test_one_torn_line_among_many_is_named_and_left_out():
    trace = read(SWF.read_text() * 3 + "7 400 0")
    assert trace.left_out["unreadable lines"] == 1 and trace.problems[0].startswith("log:25: ")


def test_memory_does_not_grow_with_the_log_and_its_length_is_limited(monkeypatch):
    peaks = []
    for copies in (4000, 8000):
        Path("log").write_text(SWF.read_text() * copies)
        tracemalloc.start()
        traces.read(Path("log"), 3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    monkeypatch.setattr(traces, "MOST_LINES", 100)
    with pytest.raises(UsageError, match="more than 100 lines"):
        traces.read(Path("log"), 3)


def fit(sample=SWF, jobs=4, nodes=None, slots=None, speedup=None, most_nodes=256):
    return replay.fit(traces.read(sample, jobs), nodes, slots, speedup, range(1, most_nodes + 1))


@pytest.mark.parametrize(
    ("given", "cluster"),
    [({}, (4, 4)), ({"nodes": 2}, (2, 8)), ({"slots": 2}, (8, 2)), ({"most_nodes": 3}, (3, 6))],
)
def test_the_cluster_has_the_cpus_of_the_logs_machine(given, cluster):
    assert (fit(**given).nodes, fit(**given).slots) == cluster


def test_a_log_with_no_machine_gets_one_for_its_busiest_moment():
    assert (fit(SACCT, 3).nodes, fit(SACCT, 3).slots) == (3, 4)


def test_times_are_divided_and_what_was_rounded_is_counted():
    fitted = fit(speedup=50)
    assert fitted.columns == {
        "arrives_s": [0, 0.6, 1, 4],
        "run_s": [4, 1.01, 2, 0.4],
        "time_limit_s": [12, None, 180, 1.2],
        "cpus": [4, 2, 4, 4],
        "nodes": [1, 1, 3, 4],
    }
    said = " ".join(fitted.notes)
    for count in (
        "their nodes: 1.",
        "whole cluster: 1.",
        "tick of 1 s: 1.",
        "2 of 3 are a minute",
        "no time limit: 1.",
    ):
        assert count in said


def test_a_job_from_weeks_before_does_not_stretch_the_replay():
    line = "1 {} 0 60 1 -1 -1 1 60 -1 1 1 1 -1 -1 1 -1 -1\n"
    Path("log").write_text("".join(line.format(at) for at in (0, *range(4_000_000, 4_000_100, 5))))
    fitted = fit(Path("log"), 21, speedup=1)
    assert fitted.columns["arrives_s"][:3] == [0, 0, 5] and "arrive at the start: 1." in fitted.notes[0]


def test_the_plan_scales_the_sites_timers_and_not_those_of_set(cli):
    site = ("--scheduler-config", FIXTURES / "site/slurm.conf", "--set", "SchedulerParameters.bf_resolution=45")
    plan = cli("run", "--tiers", "3", "--trace", SACCT, "--speedup", "10", *site, "--dry-run").stdout
    assert "bf_interval=2,batch_sched_delay=0,bf_resolution=45,sched_interval=6" in plan and "replay" in plan
    assert "bf_interval from 20 to 2 s, sched_interval from 60 to 6 s." in plan


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--scenario", "replay"], "name one with --trace"),
        (["--scenario", "mixed", "--trace", SWF], "'mixed' does not replay"),
        (["--speedup", "5"], "--speedup is for a job log"),
        (["--trace", SWF, "--scheduler", "kubernetes"], "kubernetes cannot run class 'job' with from_trace"),
        (["--trace", SWF, "--submit-arg=--time=5"], "class 'job' sets it"),
    ],
)
def test_a_log_is_used_or_refused(cli, flags, message):
    assert message in cli("run", "--tiers", "3", *flags, "--dry-run", exits=2).stderr
