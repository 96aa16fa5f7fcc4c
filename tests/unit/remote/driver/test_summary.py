"""The metrics and tables of made-up trials, against values worked out from docs/metrics.md."""

import json
from pathlib import Path
from unittest.mock import Mock

import pytest
from sweeper.remote.clients.base import CANCELLED, COMPLETED, FAILED, Backfill, Counters, Timer
from sweeper.remote.driver.ledger import Ledger, PlayedPhase, Reached, Sample
from sweeper.remote.driver.probes.counters import SchedulerCounters
from sweeper.remote.driver.probes.host_cpu import HostCpu
from sweeper.remote.driver.probes.usage import DaemonUsage
from sweeper.remote.driver.summary.block import Block
from sweeper.remote.driver.summary.metrics import summarize
from sweeper.remote.procfs import Usage
from sweeper.remote.spec import Daemon, TrialFailed

from sweeper.remote import procfs

from ....rigs.driver import job, job_class, make_spec, probe, record, values

TIMES = ("submitted", "accepted", "released", "release_returned", "start", "end")
JOBS = [
    (100.0, 100.1, 102.0, 102.25, 102.5, 104.5),
    (100.1, 100.3, 102.25, 102.5, 103.0, 106.0),
    (100.3, 100.6, 102.5, 102.75, 104.5, 106.0),
    (101.2, 101.6, 102.75, 103.0, 106.5, 110.0),
]


@pytest.fixture
def ledger():
    """Four jobs on two CPUs: submitted held in 1.6 s, released from 2 s to 3 s, and all over at 10 s."""
    jobs = [job(number, **dict(zip(TIMES, times, strict=True))) for number, times in enumerate(JOBS, 1)]
    for each in jobs:
        each.record = record(COMPLETED, int(each.submitted), int(each.start), int(each.end))
    phases = [
        PlayedPhase("submit", ["job"], 100, 101.6, [Reached("accepted", "accepted", 101.6, 101.6, 4)]),
        PlayedPhase("drain", ["job"], 102, 103, [Reached("empty", "finished", 109.9, 110.2, 4)]),
    ]
    counts = [(101, 3, 0, 0, 0), (102.6, 3, 1, 0, 2), (104, 2, 2, 0, 2), (105, 1, 2, 1, 1), (108, 0, 1, 3, 0)]
    samples = [Sample(*each, {}) for each in counts]
    before = Counters({"SubmitJob": Timer(1, 500), "Ping": Timer(3, 30)}, Timer(1, 500), Timer(2, 100))
    rpcs = {"SubmitJob": Timer(5, 3700), "Ping": Timer(3, 30), "UpdateJob": Timer(4, 900)}
    after = Counters(rpcs, Timer(5, 3700), Timer(7, 2100))
    probes = [
        probe(SchedulerCounters, before=before, after=after, cycles=[before.cycle, Timer(3, 300), after.cycle]),
        probe(HostCpu, harness_s=0.5, host_s=4, reference_us=None),
    ]
    return Ledger(jobs, phases, samples, probes, peak_in_queue=4, busiest_share=0.3)


def metrics(ledger, **changes):
    """As the driver does it, from a ledger that has been through a file."""
    for each in ledger.probes:
        each.spec = make_spec(**changes)
    ledger.save("measured")
    return values(summarize(make_spec(**changes), Ledger.load("measured")))


def pairs(text):
    return dict(pair.split("=") for pair in text.split())


def test_every_metric_of_a_held_burst(ledger):
    assert metrics(ledger) == pairs("""
        TIER_N=4 JOB_SLEEP_S=2 SUBMITTERS=1 PERF_JOB_NAME=made-up ACCEPTED=4 PEAK_IN_QUEUE=4
        SUBMIT_WALL_S=1.6 SUBMIT_TPUT_JPS=2.5 SUBMIT_LATENCY_MS=100/200/400/400/400
        RELEASE_WALL_S=1 DRAIN_WALL_S=7 TOTAL_WALL_S=10 E2E_TPUT_JPS=0.4 NET_TPUT_JPS=0.4 STALLED_S=1.5
        SAMPLED=4 COMPLETED_SAMPLED=4 NONCOMPLETED_SAMPLED=0 COMPLETED=4 FAILED=0
        QUEUE_WAIT_S=2/3/5/5/5 RUN_TIME_S=2/2/4/4/4 TURNAROUND_S=4/6/9/9/9
        DISPATCH_WAIT_S=0.5/0.75/3.75/3.75/3.75 DISPATCH_TPUT_JPS=0.5 MAKESPAN_S=8 BOUNDED_SLOWDOWN=1/1/1/1/1
        SUBMITJOB_RPC_COUNT_DELTA=4 SUBMITJOB_RPC_TOTAL_US_DELTA=3200 SUBMITJOB_RPC_AVG_US=800
        RPC_SUBMIT_JOB_COUNT=4 RPC_SUBMIT_JOB_TOTAL_US=3200 RPC_UPDATE_JOB_COUNT=4 RPC_UPDATE_JOB_TOTAL_US=900
        SCHED_CYCLES=5 SCHED_CYCLE_AVG_US=400 CAPACITY=2 UTILIZATION_PCT=50 SLOTS_FULL_PCT=66.667
        PHASE_SUBMIT_WALL_S=1.6 PHASE_SUBMIT_SCHED_CYCLES=1 PHASE_SUBMIT_SCHED_CYCLE_AVG_US=200
        PHASE_DRAIN_WALL_S=8 PHASE_DRAIN_SCHED_CYCLES=4 PHASE_DRAIN_SCHED_CYCLE_AVG_US=450
        MILESTONE_ACCEPTED_S=1.6 MILESTONE_EMPTY_S=10 HARNESS_CPU_S=0.5 HARNESS_CPU_PCT=12.5 HARNESS_BUSY_PCT=30
    """)


@pytest.mark.parametrize(("lull_s", "net_s"), [(0.05, 0.25), (0.4, 0.3), (1.05, 0.3), (3, 2.2)])
def test_a_wait_for_the_next_tick_is_not_counted_and_a_slower_timer_is(ledger, lull_s, net_s):
    for each, began in zip(ledger.jobs, (0.1, 0.1 + lull_s, 0.15 + lull_s, 0.2 + lull_s), strict=True):
        each.submitted = each.accepted = each.released = each.release_returned = 100
        each.start = each.end = 100 + began
    ledger.tick_s = 1
    assert float(metrics(ledger)["NET_TPUT_JPS"]) == pytest.approx(4 / net_s, abs=0.001)


def test_the_metrics_of_a_phase_stay_together(ledger):
    """Reports show them in the order in which they came."""
    assert [name.split("_")[1] for name in metrics(ledger) if name.startswith("PHASE_")] == ["SUBMIT"] * 3 + [
        "DRAIN"
    ] * 3


def test_percentiles_are_nearest_rank():
    block = Block()
    block.add_spread("WAIT_S", range(150, 0, -1), mean=True)
    assert values(block) == {"WAIT_S": "1/75/143/149/150", "WAIT_MEAN_S": "75.5"}


def test_one_job_without_stamps_removes_the_metrics_that_need_them_all(ledger):
    whole = metrics(ledger)
    ledger.jobs[0].start = ledger.jobs[0].end = None
    found = metrics(ledger)
    assert whole.keys() - found.keys() == {
        "DISPATCH_WAIT_S",
        "DISPATCH_TPUT_JPS",
        "NET_TPUT_JPS",
        "STALLED_S",
        "UTILIZATION_PCT",
        "MAKESPAN_S",
        "BOUNDED_SLOWDOWN",
    }
    assert found["TOTAL_WALL_S"] == "10.05"  # The middle of the last two polls.


def test_counters_that_were_reset_give_no_cycles(ledger):
    ledger.counters_were_reset = True
    assert not [name for name in metrics(ledger) if "CYCLE" in name]


def test_a_shared_cluster_gives_submit_times_only_if_nobody_else_submitted(ledger):
    assert metrics(ledger, shared=True)["SUBMITJOB_RPC_AVG_US"] == "800"
    counters = ledger.probes[0]
    counters.after = counters.after._replace(submit=Timer(6, 4000))
    assert not [name for name in metrics(ledger, shared=True) if "RPC" in name]


def test_planned_arrivals_are_timed_from_the_plan_and_give_no_submit_rate(ledger):
    for each, planned in zip(ledger.jobs, (100, 100.1, 100.2, 100.3), strict=True):
        each.planned, each.released = planned, None
    found = metrics(ledger)
    expected = pairs("ARRIVAL_LAG_MAX_S=0.9 SUBMIT_LATENCY_MS=100/200/1300/1300/1300")
    assert found.items() >= expected.items() and found["DISPATCH_WAIT_S"] == "2.5/2.9/6.2/6.2/6.2"
    assert (found["ARRIVAL_PLANNED_JPS"], found["ARRIVAL_REACHED_JPS"]) == ("10", "2")
    assert not found.keys() & {"SUBMIT_TPUT_JPS", "RELEASE_WALL_S"}


@pytest.mark.parametrize(
    ("run_s", "changes", "share"),
    [(0, {}, "15"), (2, {}, None), (0, {"planned": 100.0}, None), (86400, {"cancelled": 109.0}, "15")],
    ids=["burst", "sleeping", "arriving", "cancelled"],
)
def test_a_trial_is_cpu_bound_only_if_its_jobs_do_not_set_the_pace(ledger, monkeypatch, run_s, changes, share):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    ledger.probes = [probe(HostCpu, reference_us=700, cluster_s=3, host_s=20)]
    for each in ledger.jobs:
        each.job_class = job_class(run_s=run_s)
        for name, value in changes.items():
            setattr(each, name, value)
    found = metrics(ledger)
    assert (found["HOST_BUSY_PCT"], found.get("CPU_BOUND_PCT")) == ("100", share)


def test_the_controller_is_the_sum_of_the_control_daemons(ledger):
    daemons = [Daemon("etcd", 1, "controller"), Daemon("kube-scheduler", 2, "controller"), Daemon("agent", 3, "node")]
    before = dict.fromkeys(("etcd", "kube-scheduler", "agent"), Usage(1, 10, 10))
    after = {"etcd": Usage(3, 20, 30), "kube-scheduler": Usage(1.5, 40, 50), "agent": Usage(9, 9, 99)}
    ledger.probes = [probe(DaemonUsage, before=before, after=after, readings=[(2, 100), (2.5, 140), (4.5, 120)])]
    expected = pairs("PHASE_SUBMIT_MEMORY_KB=10 PHASE_DRAIN_CONTROLLER_CPU_US=500000")
    expected |= pairs("CONTROLLER_CPU_S=2.5 CONTROLLER_PEAK_RSS_MB=80 DAEMON_KUBE_SCHEDULER_CPU_S=0.5")
    assert metrics(ledger, daemons=daemons).items() >= expected.items()


def test_each_class_has_its_own_metrics(ledger):
    other = ledger.jobs[0].job_class = ledger.jobs[2].job_class = job_class("other")
    for each, starts in zip(ledger.jobs, (3, 1, 1, 1), strict=True):
        each.starts = starts
    found = metrics(ledger, classes=[job_class(), other])
    # Its second job starts just as its first ends, so it never holds both CPUs.
    assert {name[12:]: value for name, value in found.items() if name.startswith("CLASS_OTHER_")} == pairs("""
        COUNT=2 REQUEUES=2 PEAK_CAPACITY_PCT=50 WAIT_S=0.5/0.5/2/2/2 WAIT_MEAN_S=1.25
        RUN_S=1.5/1.5/2/2/2 RUN_MEAN_S=1.75 FINISH_S=2.5/2.5/3.5/3.5/3.5 FINISH_MEAN_S=3
    """)


def test_a_job_that_the_scenario_cancelled_held_its_cpus_until_then(ledger):
    last = ledger.jobs[3]
    last.cancelled, last.record = 109, last.record._replace(state=CANCELLED, cpus=2)
    # 6.5 CPU seconds of the others and 2 × 2.5 of its own, in 2 × 10.05.
    expected = pairs("CANCELLED=1 COMPLETED=3 NONCOMPLETED_SAMPLED=1 FAILED=0 UTILIZATION_PCT=57.214")
    assert metrics(ledger).items() >= expected.items()


def test_jobs_that_end_otherwise_than_intended_fail_the_trial_but_are_tabled(ledger):
    ledger.jobs[1].record, ledger.jobs[2].record, ledger.jobs[3].record = record(FAILED), record(CANCELLED), None
    with pytest.raises(TrialFailed, match=r"3 of 4 .* \(1 FAILED, 1 CANCELLED, 1 unknown\); the first is job 2 on n1"):
        metrics(ledger)
    assert "2,job,n1,FAILED," in Path("jobs.csv").read_text()


def test_the_tables_count_from_the_start_of_the_scenario(ledger, monkeypatch):
    monkeypatch.setattr(procfs, "usage", Mock(side_effect=[None, Usage(3, 20, 30)]))
    usage = probe(DaemonUsage, make_spec(daemons=[Daemon("ctld", 1, "controller")]), before={}, after={})
    ledger.samples = [Sample(99.5, 4, 0, 0, 0, usage.sample()), Sample(104.0, 2, 2, 0, 2, usage.sample())]
    ledger.probes = [usage]
    metrics(ledger)
    assert Path("jobs.csv").read_text().splitlines()[::4] == [
        "id,class,node,state,planned_s,submitted_s,accepted_s,released_s,start_s,end_s,wait_s,user,account,partition,qos",
        "4,job,n1,COMPLETED,,1.2,1.6,2.75,6.5,10.0,3.75,,,,",
    ]
    assert Path("series.csv").read_text().splitlines() == [
        "time_s,pending,running,finished,controller_cpu_s,controller_rss_mb,ctld_cpu_s,ctld_rss_mb",
        "0.0,4,0,0,,,,",
        "4.0,2,2,0,3,20,3,20",
    ]
    drain = json.loads(Path("timeline.json").read_text())[1]
    assert drain == {"name": "drain", "action": "release", "began_s": 2, "ended_s": 10, "milestones": {"empty": 10}}


@pytest.mark.parametrize(("speedup", "slowdowns"), [(1, "1/1/1/1/1"), (100, "1.25/1.25/2.333/2.333/2.333")])
def test_makespan_and_bounded_slowdown(ledger, speedup, slowdowns):
    found = values(summarize(make_spec(speedup=speedup), ledger))
    assert (found["MAKESPAN_S"], found["BOUNDED_SLOWDOWN"]) == ("8", slowdowns)


def test_backfill_counts_only_what_happened_in_the_trial(ledger):
    ledger.probes[0].before = Counters({}, None, None, Backfill(5, Timer(2, 200), 10))
    ledger.probes[0].after = Counters({}, None, None, Backfill(8, Timer(6, 2200), 70))
    found = values(summarize(make_spec(), ledger))
    assert [found[f"BACKFILL{name}"] for name in ("ED_JOBS", "_CYCLE_AVG_US", "_DEPTH_AVG")] == ["3", "500", "15"]
