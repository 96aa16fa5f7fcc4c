"""Reading job logs, and fitting them to a cluster."""

import gzip
import tracemalloc
from pathlib import Path

import pytest

from sweeper.base.errors import UsageError
from sweeper.scenarios import traces
from sweeper.scenarios.traces import columns

from ...rigs.program import FIXTURES, ROOT

SWF, SACCT = FIXTURES / "traces/small.swf", FIXTURES / "traces/small.sacct"


def read(text, wanted=3, encoding="utf-8", begin_s=None):
    Path("log").write_bytes(text.encode(encoding))
    return traces.read(Path("log"), wanted, begin_s)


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
        lambda text: text.replace("|secret|", "|two\nlines|"),
        lambda text: f"$ {columns.COMMAND}\n{text}",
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
        (SACCT, "|FAILED", "|PENDING", "a tier of 3 jobs is more than the 2 that can be replayed"),
    ],
)
def test_a_log_that_cannot_be_read_is_refused_with_its_place(sample, old, new, message):
    with pytest.raises(UsageError, match=message):
        read(sample.read_text().replace(old, new))


HEADER = "JobID|Submit|Start|End|Elapsed|NCPUS|NNodes|Timelimit|State"


def record(job_id, submit="03-02T08:00", start="03-02T08:00", end="03-02T08:10", elapsed="00:10:00"):
    return f"{job_id}|2026-{submit}:00|2026-{start}:00|2026-{end}:00|{elapsed}|2|1|08:00:00|COMPLETED"


def log(*records):
    return "\n".join([HEADER, *records]) + "\n"


def with_column(text, at, title, values):
    rows = [line.split("|") for line in text.splitlines()]
    return "".join(
        "|".join([*row[:at], each, *row[at:]]) + "\n" for row, each in zip(rows, [title, *values], strict=True)
    )


@pytest.mark.parametrize("title", ["SubmitLine", "Licenses", "StdOut", "OfALaterRelease"])
@pytest.mark.parametrize("at", range(10))
def test_free_text_with_delimiters_and_newlines_can_stand_in_any_column(title, at):
    texts = ["a | b", "cd x\n\n# go\n./a | wc\n./b", "#1|2|00:05:00|", 'say "x|y', "a|b|c\nd", "plain"]
    trace = read(with_column(log(*map(record, range(6))), at, title, texts), 6)
    assert shapes(trace) == [(0, 600, 2, 1, 28800)] * 6 and [job.id for job in trace.jobs] == list("012345")
    assert trace.left_out.keys() <= {"further lines of free text"}


def test_durations_between_two_columns_of_free_text_are_not_taken_for_the_limit():
    header = "JobID|Submit|Elapsed|NCPUS|SubmitLine|Suspended|SystemCPU|SystemComment|Timelimit|TotalCPU|WorkDir"
    line = "{0}|1772438400|00:10:00|2|{1}|00:00:00|00:04.250||08:00:00|09:58.100|/a|b"
    trace = read("\n".join([header, *(line.format(pipes, "cat" + " | cat" * pipes) for pipes in range(4))]), 4)
    assert [job.limit_s for job in trace.jobs] == [28800] * 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "JobID|Submit|Elapsed|JobName|NCPUS|Comment\n1|1772438400|00:10:00|a|8|2|b",
            "NCPUS cannot .* JobName, Comment",
        ),
        ("JobID|Submit|SubmitLine|Elapsed|NCPUS\n1|1772438400|cd x\n./a", "log:2: .* newline in SubmitLine"),
        ("JobID|Submit|Elapsed|NCPUS\n1|1772438400|00:10:00|8|2", "it has 5 fields, and the header has 4"),
        ("JobID|Submit|Elapsed|NCPUS\n1|1772438400|00:10:00|1.024", "its NCPUS is not in the form"),
        ("JobID|Submit|Elapsed|NCPUS|JobName\n1|Ystday 12:32|00:10:00|2|a", "SLURM_TIME_FORMAT changes"),
        ("JobID|Submit|Start|End|Elapsed|NCPUS\n1|2603020800|2603020800|2603020810|00:10:00|2", "some SLURM_TIME_F"),
        (log(record(1), "2|1772438400|1772438400|1772439000|00:10:00|2|1||FAILED"), "log:3: .* another SLURM_TIME_F"),
    ],
)
def test_a_record_that_could_be_misread_is_refused_with_the_cause(text, message):
    with pytest.raises(UsageError, match=message):
        read(text, 1)


def test_the_torn_end_of_a_record_is_not_taken_for_free_text():
    text = with_column(log(*map(record, range(10))), 9, "WorkDir", ["/home"] * 10)
    trace = read(text + "10:00|2|1|08:00:00|COMPLETED|/home\n")
    assert trace.left_out == {"unreadable lines": 1} and trace.problems[0].startswith("log:12: ")


def test_joined_exports_may_order_their_columns_differently():
    text = "JobID|Submit|Elapsed|NCPUS|NNodes\n1|1772438400|00:10:00|8|2\n"
    text += "JobID|Submit|Elapsed|NNodes|NCPUS\n2|1772438400|00:10:00|2|8\n"
    assert shapes(read(text, 2)) == [(0, 600, 8, 2, None)] * 2


def test_a_job_that_two_exports_both_list_is_one_job_and_a_reused_id_is_another():
    requeued, resubmitted = record(1, start="03-02T09:00", end="03-02T09:10"), record(1, submit="03-02T07:00")
    text = log(record(1), record(2), requeued) + log(record(2), record(1), resubmitted)
    trace = read(text, 4)
    assert [(job.id, job.wait_s) for job in trace.jobs] == [("1", 3600), ("1", 0), ("2", 0), ("1", 3600)]
    assert (trace.usable, trace.left_out) == (4, {"copies of a job": 2})
    assert read(text, 1).left_out == trace.left_out
    assert read(SWF.read_text() * 2, 4).jobs == traces.read(SWF, 4).jobs


def test_a_copy_from_while_the_job_still_ran_does_not_shorten_it():
    text = "JobID|Submit|Elapsed|NCPUS\n1|1772438400|00:01:00|2\n1|1772438400|00:10:00|2\n"
    assert shapes(read(text, 1)) == [(0, 600, 2, None, None)]


@pytest.mark.parametrize(
    "crossing",
    [
        record(1, "10-25T02:50", "10-25T02:50", "10-25T02:10", "00:20:00"),
        record(1, "10-25T02:50", "10-25T02:10", "10-25T02:20"),
        record(1, "03-29T01:50", "03-29T01:50", "03-29T03:10", "00:20:00"),
    ],
)
def test_local_times_are_refused_if_the_clock_changes_within_the_tier(crossing):
    text = log(record(2), crossing, record(3, "11-01T08:00", "11-01T08:00", "11-01T08:10"))
    with pytest.raises(UsageError, match=r"log:3: .* change of the clock.*SLURM_TIME_FORMAT=%s"):
        read(text, 3)
    assert [job.id for job in read(text, 1, begin_s=0).jobs] == ["2"]


def test_an_hour_of_suspension_is_no_change_of_the_clock():
    text = with_column(log(record(1, end="03-02T09:10")), 9, "Suspended", ["01:00:00"])
    assert shapes(read(text, 1)) == [(0, 600, 2, 1, 28800)]


@pytest.mark.parametrize(
    "times", [("1792889400", "1792890300"), ("2026-10-25T02:50:00+0200", "2026-10-25T02:05:00+01:00")]
)
def test_times_that_are_the_same_everywhere_keep_their_order_when_the_clock_goes_back(times):
    text = "JobID|Submit|Elapsed|NCPUS\n1|{}|00:20:00|4\n2|{}|00:20:00|2\n".format(*times)
    assert shapes(read(text, 2)) == [(0, 1200, 4, None, None), (900, 1200, 2, None, None)]


def test_the_docs_give_the_command_that_the_errors_give():
    assert columns.COMMAND in " ".join((ROOT / "docs/sites.md").read_text().replace("\\\n", "").split())


def test_one_torn_line_among_many_is_named_and_left_out():
    trace = read(SWF.read_text() * 3 + "7 400 0")
    assert trace.left_out["unreadable lines"] == 1 and trace.problems[0].startswith("log:25: ")


def test_memory_grows_by_a_few_bytes_a_job_and_the_logs_length_is_limited(monkeypatch):
    line, peaks = "{0} {0} 0 60 1 -1 -1 1 60 -1 1 1 1 -1 -1 1 -1 -1\n", []
    traces.read(SWF, 3)  # What the first call imports is not the log's.
    for jobs in (25_000, 50_000):
        Path("log").write_text("".join(map(line.format, range(jobs))))
        tracemalloc.start()
        traces.read(Path("log"), 3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 32 * 25_000
    monkeypatch.setattr(traces, "MOST_LINES", 100)
    with pytest.raises(UsageError, match="more than 100 lines"):
        traces.read(Path("log"), 3)


def test_a_file_of_accounts_is_not_taken_for_a_log():
    with pytest.raises(UsageError, match="log:2: it is neither the output of sacct -P nor an SWF log"):
        read("# A dump\nCluster - 'campus':Fairshare=1\nParent - 'root'\nUser - 'root':DefaultAccount='root'\n")
