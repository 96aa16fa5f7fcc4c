"""Fitting a log's jobs to a cluster and to a minute."""

import random
import re
import statistics
from pathlib import Path

import pytest

from sweeper.base.options import SourceOptions
from sweeper.builds.sources import Sources
from sweeper.planning import plan, variants
from sweeper.planning.settings import Settings
from sweeper.scenarios import machines, replay, shapes, traces
from sweeper.scenarios.aliases import Aliases
from sweeper.scenarios.machines import SiteNode

from ...rigs.logs import BEGIN_S, DAY_S, job, log
from ...rigs.program import FIXTURES, ROOT

SWF, SACCT = FIXTURES / "traces/small.swf", FIXTURES / "traces/small.sacct"


def fit(sample=SWF, jobs=4, most_nodes=256, begin_s=None, **chosen):
    choices = replay.Choices(node_range=range(1, most_nodes + 1), keeps_details=True, **chosen)
    return replay.fit(traces.read(sample, jobs, begin_s), choices, Aliases())


def cluster_of(fitted):
    return len(fitted.nodes), fitted.nodes[0].cpus


@pytest.mark.parametrize(
    ("given", "cluster"),
    [({}, (4, 4)), ({"nodes": 2}, (2, 8)), ({"slots": 2}, (8, 2)), ({"most_nodes": 3}, (3, 6))],
)
def test_the_cluster_has_the_cpus_of_the_logs_machine(given, cluster):
    assert cluster_of(fit(**given)) == cluster


def test_a_log_with_no_machine_gets_one_for_its_busiest_moment():
    assert cluster_of(fit(SACCT, 3)) == (3, 4)


def test_times_are_divided_and_what_was_rounded_is_counted():
    fitted = fit(speedup=50)
    assert {key: fitted.columns[key] for key in ("arrives_s", "run_s", "time_limit_s", "cpus", "nodes")} == {
        "arrives_s": [0, 0.6, 1, 4],
        "run_s": [4, 1.01, 2, 0.4],
        "time_limit_s": [12, None, 180, 1.2],
        "cpus": [4, 2, 4, 4],
        "nodes": [1, 1, 3, 4],
    }
    said = " ".join(fitted.notes)
    for count in (
        "their nodes: 1.",
        "cut down to fit: 1.",
        "2 of 3 jobs a limit of one minute",
        "no time limit: 1.",
    ):
        assert count in said


def test_a_job_from_weeks_before_does_not_stretch_the_replay():
    line = "1 {} 0 60 1 -1 -1 1 60 -1 1 1 1 -1 -1 1 -1 -1\n"
    Path("log").write_text("".join(line.format(at) for at in (0, *range(4_000_000, 4_000_100, 5))))
    fitted = fit(Path("log"), 21, speedup=1)
    assert fitted.columns["arrives_s"][:3] == [0, 0, 5] and "arrive at the start: 1." in fitted.notes[0]


def test_the_plan_scales_timers_wherever_they_come_from(cli):
    site = ("--scheduler-config", FIXTURES / "site/slurm.conf", "--set", "SchedulerParameters.bf_resolution=40")
    shown = cli(
        "run", "--tiers", "3", "--trace", SACCT, "--speedup", "120", "--no-accounting", *site, "--dry-run"
    ).stdout
    assert "bf_interval=10,batch_sched_delay=0,bf_resolution=20,sched_interval=30" in shown and "replay" in shown
    assert "bf_resolution from 40 to 20 s" in shown and "PriorityDecayHalfLife=5040" in shown


@pytest.mark.parametrize(
    ("flags", "intervals"),
    [
        (["--candidate-set", "SchedulerParameters.bf_interval=200"], ["6", "20"]),
        (["--candidate-set", "schedulerparameters=BF_Interval=200s"], ["6", "20"]),
        (["--candidate-set", "SchedulerParameters=defer"], ["6", "6"]),
        (["--candidate-set", "SchedulerParameters.bf_interval=-1"], ["6", "-1"]),
        (["--set", "SchedulerParameters.bf_interval=0"], ["6"]),
        ([f"--vary=SchedulerParameters.bf_interval={each}" for each in (10, 500)], ["6", "50"]),
        (["--speedup", "60", "--set", "SchedulerParameters.bf_interval=200"], ["200"]),
    ],
)
def test_every_variants_timers_are_scaled_alike_by_what_the_clock_cannot_cover(cli, flags, intervals):
    shown = cli("run", "--tiers", "3", "--trace", SACCT, "--speedup", "600", *flags, "--dry-run").stdout
    assert re.findall(r"SchedulerParameters=\S*bf_interval=(-?\d+)", shown) == intervals


@pytest.mark.parametrize(("speedup", "is_said"), [("120", False), ("600", True)])
def test_the_plan_says_if_a_timer_could_not_be_divided_all_the_way(cli, speedup, is_said):
    shown = cli("run", "--tiers", "3", "--trace", SACCT, "--speedup", speedup, "--dry-run").stdout
    assert ("last longer than at the site: bf_interval" in " ".join(shown.split())) == is_said


def test_a_difference_that_scaling_would_erase_is_refused(cli):
    flags = ("--trace", SACCT, "--speedup", "600", "--candidate-set", "SchedulerParameters.bf_interval=20")
    said = " ".join(cli("run", "--tiers", "3", *flags, "--dry-run", exits=2).stderr.split())
    assert "bf_interval of 30 s and one of 20 s would both run as 6 s; give --speedup 60" in said


def test_a_scenarios_timer_is_scaled_once_even_in_a_variant_that_a_search_adds(tmp_path):
    replaying = (ROOT / "sweeper/scenarios/replay.toml").read_text()
    Path("own.toml").write_text('settings.slurm = { "SchedulerParameters.bf_interval" = "400" }\n' + replaying)
    made = plan.make(Settings(tiers=[3], trace=SACCT, speedup=600, scenario="own.toml"), tmp_path, print)
    settings = made.variants[0].settings
    (tmp_path / "further").mkdir()
    sources = Sources([None], [made.scheduler], Settings().only(SourceOptions), tmp_path / "further", print)
    (further,) = variants.make([variants.Requested(None, settings)], sources, made.scheduler, made.scenario, "cpus")
    assert "bf_interval=40," in settings["SchedulerParameters"] and further.settings == settings


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--scenario", "replay"], "name one with --trace"),
        (["--scenario", "mixed", "--trace", SWF], "'mixed' does not replay"),
        (["--from", "2026-03-01"], "--from is for a job log"),
        (["--trace", SACCT, "--from", "2026-03-01T10:00:10"], "more than the 2 that follow --from"),
        (["--trace", SACCT, "--from", "last-week"], "should be a time such as"),
        (["--speedup", "5"], "--speedup is for a job log"),
        (["--trace", SWF, "--scheduler", "kubernetes"], "kubernetes cannot run class 'job' with from_trace"),
        (["--trace", SWF, "--submit-arg=--time=5"], "class 'job' sets it"),
    ],
)
def test_a_log_is_used_or_refused(cli, flags, message):
    assert message in cli("run", "--tiers", "3", *flags, "--dry-run", exits=2).stderr


def test_the_cluster_is_large_enough_for_the_jobs_that_ran_together():
    assert cluster_of(fit(log(job(1, cpus=12), job(2, submit_s=60, run_s=300, cpus=8, nodes=4)), 2)) == (5, 12)


@pytest.mark.parametrize(("odd_run_s", "cluster"), [(10, (4, 4)), (6000, (16, 1))])
def test_a_log_that_counts_no_nodes_gets_the_largest_that_nearly_all_of_its_work_fills(odd_run_s, cluster):
    line = "{1} 0 0 {0} {1} -1 -1 {1} -1 -1 1 1 1 -1 -1 1 -1 -1\n"
    jobs = (6000, 4), (6000, 12), (odd_run_s, 1)
    Path("log").write_text("; MaxProcs: 16\n" + "".join(line.format(*each) for each in jobs))
    assert cluster_of(fit(Path("log"), 3)) == cluster


def test_the_stretch_is_the_busiest_inside_the_exports_window_and_begins_with_what_was_left_over():
    left_over = [job(at, submit_s=at - 5 * DAY_S, run_s=5 * DAY_S + 7200) for at in range(20)]
    queued = job(20, submit_s=3000, wait_s=9000)
    steady = [job(100 + at, submit_s=600 * at, run_s=120) for at in range(20)]
    busy = [job(200 + at, submit_s=4000 + 10 * at, run_s=120) for at in range(20)]
    path = log(*left_over, queued, *steady, *busy)
    fitted = fit(path, 20, speedup=10)
    columns, lead_s = fitted.columns, fitted.columns["arrives_s"][21]
    assert columns["is_carried"] == [True] * 21 + [False] * 20 and columns["run_s"][21:] == [12] * 20
    assert columns["arrives_s"][-1] - lead_s == pytest.approx(19)
    assert columns["arrives_s"][0] + columns["run_s"][0] - lead_s == pytest.approx(320)
    assert "the 20 that were then running and the 1 queued" in fitted.notes[0]
    assert [each.id for each in traces.read(path, 2, BEGIN_S + 5000).jobs] == ["109", "110"]


def test_a_weeks_tier_is_like_the_week():
    draw, moment_s, jobs = random.Random(1), -7.0 * DAY_S, []
    while (moment_s := moment_s + draw.expovariate(1000 / DAY_S)) < 3 * DAY_S:
        run_s, wait_s = min(3 * DAY_S, draw.lognormvariate(6.8, 2)), min(5 * DAY_S, draw.lognormvariate(6.4, 2.2))
        if 0 < moment_s + wait_s + run_s < 3 * DAY_S:
            jobs.append(job(len(jobs), int(moment_s), int(wait_s), int(run_s) + 1))
    stretch = traces.read(log(*jobs), 500).jobs
    assert stretch[0].submit_s >= BEGIN_S and statistics.median(each.run_s for each in stretch) == pytest.approx(
        890, rel=0.25
    )


def test_one_long_job_does_not_set_the_pace():
    fitted = fit(
        log(job(0, run_s=10 * DAY_S), *(job(at, 30 * at, run_s=25) for at in range(1, 20))), 20, fastest_clock=60
    )
    assert fitted.columns["arrives_s"][-1] == pytest.approx(fitted.length_s) == pytest.approx(45, rel=0.05)
    assert fitted.division == 1 and set(fitted.columns["time_limit_s"][1:]) == {3600}


def test_an_array_stays_one_unless_its_tasks_became_eligible_apart():
    together = fit(log(*(job(f"7_{at}", wait_s=60 * at, run_s=60 + at) for at in range(3)), job(8)), 4, speedup=1)
    assert together.columns["task_runs_s"] == [[60, 61, 62], [], [], None]
    assert shapes.first_of(together.columns, 2)["task_runs_s"] == [[60, 61], []]
    apart = fit(log(*(job(f"7_{at}", eligible_s=3600 * at) for at in range(3))), 3, speedup=1)
    assert apart.columns["arrives_s"] == [0, 3600, 7200] and "task_runs_s" not in apart.columns


def test_jobs_keep_their_owners_under_aliases_and_their_resources():
    gpu = {"partition": "gpu", "qos": "High", "tres": "cpu=4,mem=28G,gres/gpu:a100=2", "nodes": 2, "cpus": 4}
    fitted = fit(log(job(1, user="ann", account="bio", **gpu), job(2, user="bob", account="bio", partition="=a b")), 2)
    wanted = {
        "user": ["user1", "user2"],
        "account": ["account1"] * 2,
        "partition": ["gpu", "_a_b"],
        "qos": ["high", ""],
    }
    assert fitted.columns.items() >= (wanted | {"gpus": [1, 0], "memory_mb": [14336, 0]}).items()
    assert {node.gpus for node in fitted.nodes} == {1}


def test_a_site_that_is_too_large_shrinks_in_proportion_with_its_jobs():
    plain = [SiteNode(f"c{at}", 32, 64_000, 0, frozenset({"", "batch"})) for at in range(90)]
    with_gpus = [SiteNode(f"g{at}", 32, 64_000, 4, frozenset({"gpu"})) for at in range(10)]
    path = log(job(1, cpus=640, nodes=20), job(2, cpus=320, nodes=10, partition="gpu", tres="gres/gpu=40"))
    fitted = fit(path, 2, most_nodes=10, site_nodes=plain + with_gpus)
    assert [node.gpus for node in fitted.nodes] == [0] * 9 + [4] and fitted.scale == 0.1
    assert [fitted.columns[key] for key in machines.Size._fields if key != "memory_mb"] == [[2, 1], [32, 32], [0, 4]]


def test_a_job_that_cannot_shrink_is_shortened():
    site = [SiteNode(f"c{at}", 32, 64_000) for at in range(40)]
    chosen = {"most_nodes": 10, "site_nodes": site, "speedup": 1}
    path = log(job(1, cpus=32), job(2, cpus=1))
    assert fit(path, 2, **chosen).columns["run_s"] == [600, 150]
    assert fit(path, 2, with_whole_nodes=[""], **chosen).columns["run_s"] == [150, 150]


def test_larger_nodes_add_no_cpus_and_small_differences_add_no_nodes():
    Path("log").write_text("; MaxProcs: 338\n1 0 0 60 1 -1 -1 1 60 -1 1 1 1 -1 -1 1 -1 -1\n")
    assert cluster_of(fit(Path("log"), 1)) == (169, 2)
    site = [SiteNode(f"c{at}", 32, 64_000 + at) for at in range(600)]
    assert len(fit(Path("log"), 1, nodes=50, site_nodes=site).nodes) == 50


def test_a_queue_that_cpus_do_not_explain_still_sets_the_speed():
    site = [SiteNode("g", 64, 64_000, 1)]
    path = log(*(job(f"1_{at}", wait_s=600 * at, tres="gres/gpu=1") for at in range(40)))
    assert fit(path, 40, site_nodes=site).length_s == pytest.approx(65, rel=0.05)


NODES = "NodeName=n[1-3] CPUs=4 RealMemory=9000\nPartitionName=a Nodes=ALL Default=YES\n"


@pytest.mark.parametrize(
    ("proposed", "flags", "message"),
    [
        (NODES.replace("CPUs=4", "CPUs=4 Weight=5"), [], "describe different nodes or switches"),
        (NODES + "JobCompType=jobcomp/none", [], "differ in nothing that is honoured"),
        (
            NODES + "PriorityType=priority/multifactor PriorityCalcPeriod=2",
            ["--speedup", "300"],
            "would both run as 60 s",
        ),
    ],
)
def test_two_configs_that_would_run_alike_are_refused(cli, proposed, flags, message):
    Path("today").write_text(NODES + ("PriorityType=priority/multifactor" if flags else ""))
    Path("proposed").write_text(proposed)
    sides = ("--baseline-config", "today", "--candidate-config", "proposed")
    said = cli("run", "--tiers", "3", "--trace", SACCT, *sides, *flags, "--dry-run", exits=2).stderr
    assert message in " ".join(said.split())


def test_a_job_that_still_ran_at_the_export_takes_up_its_nodes():
    Path("log").write_text(
        "JobID|Submit|Start|End|Elapsed|NCPUS|State\n"
        f"1|{BEGIN_S - DAY_S}|{BEGIN_S - DAY_S}|Unknown|2-00:00:00|9|RUNNING\n"
        f"2|{BEGIN_S}|{BEGIN_S}|{BEGIN_S + 60}|00:01:00|1|COMPLETED\n"
    )
    fitted = fit(Path("log"), 1, begin_s=BEGIN_S, speedup=DAY_S)
    assert fitted.carried == 1 and fitted.columns["run_s"][0] == pytest.approx(1.53)


def test_jobs_that_are_put_back_get_the_time_that_this_takes_as_far_as_their_partition_allows():
    running = [job(at, submit_s=-100, run_s=3590) for at in range(100)]
    path, chosen = log(*running, job(100)), {"begin_s": BEGIN_S, "speedup": 60, "fastest_clock": 60}
    columns = fit(path, 1, **chosen).columns
    assert all(limit_s >= 60 * run_s for limit_s, run_s in zip(columns["time_limit_s"], columns["run_s"], strict=True))
    capped = fit(path, 1, longest_s={"": 1800}, **chosen)
    assert set(capped.columns["time_limit_s"]) == {1800} and "MaxTime ends early: 100." in capped.notes[-1]


def test_jobs_that_the_log_kept_queued_for_days_do_not_set_the_pace():
    held = [job(at, submit_s=-100, wait_s=5 * DAY_S, run_s=10) for at in range(5)]
    fitted = fit(log(*held, *(job(10 + at, 60 * at, run_s=10) for at in range(20))), 20, begin_s=BEGIN_S, nodes=8)
    assert fitted.carried == 5 and fitted.speedup == 18


def test_a_job_that_ends_in_a_quiet_spell_before_the_first_arrival_is_not_put_back():
    later = (job(10 + at, 3 * DAY_S + at) for at in range(19))
    fitted = fit(log(job(0, -100, run_s=DAY_S), job(1, 0), *later), 20, begin_s=BEGIN_S)
    assert fitted.carried == 0 and min(fitted.columns["run_s"]) > 0


@pytest.mark.parametrize(
    ("flags", "exits", "words"),
    [
        ([], 0, "Not honoured of the log: its users, accounts and QOS, which need --accounting"),
        (["--accounting"], 0, "These QOS get no priority or limit: high. To give them theirs, append"),
        (["--accounting", "--account", "a"], 2, "the log says whose each job is"),
        (["--accounting", "--submit-arg=-qhigh"], 2, "the log says whose each job is"),
    ],
)
def test_a_logs_owners_are_never_lost_unsaid(cli, flags, exits, words):
    path = log(job(1, user="ann", account="bio", qos="high"), job(2, user="bob", account="bio"))
    done = cli("run", "--tiers", "2", "--trace", path, *flags, "--dry-run", exits=exits)
    assert words in " ".join((done.stdout + done.stderr).split())


def test_what_keeps_a_sites_nodes_from_its_jobs_is_listed(cli):
    Path("site").write_text(NODES.replace("CPUs=4", "CPUs=4 CoreSpecCount=1 State=DRAIN") + "DownNodes=n1")
    shown = cli("run", "--tiers", "3", "--trace", SACCT, "--scheduler-config", "site", "--dry-run").stdout
    assert "DownNodes, NodeName.CoreSpecCount, NodeName.State" in " ".join(shown.split())


def test_a_partition_that_the_config_lacks_is_named(cli):
    Path("site").write_text("NodeName=n1 CPUs=4\nPartitionName=work Nodes=n1 Default=YES")
    path = log(job(1, partition="gpu"), job(2, partition="work"))
    shown = cli("run", "--tiers", "2", "--trace", path, "--scheduler-config", "site", "--dry-run").stdout
    assert "not to their own, such as gpu: 1." in shown
