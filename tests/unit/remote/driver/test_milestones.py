"""How the driver watches a cluster, waits for a milestone and places it in time, on a made-up clock."""

from itertools import pairwise
from unittest.mock import Mock

import pytest
from sweeper.remote.clients.base import CANCELLED, RUNNING, CallFailed, Counts
from sweeper.remote.driver.ledger import Ledger, PlayedPhase, Reached
from sweeper.remote.driver.playing import milestones
from sweeper.remote.driver.playing.fullness import starts_until_full
from sweeper.remote.driver.playing.observer import Observer
from sweeper.remote.driver.summary import timeline
from sweeper.remote.spec import Milestone, Node, TrialFailed

from sweeper.remote import clock

from ....rigs.driver import NEVER, Cluster, job, job_class, make_spec, record


@pytest.fixture
def watch(monkeypatch):
    """Starts to observe jobs with these starts and ends. No thread polls beside the test."""

    def start(*runs, **changes):
        cluster, spec = Cluster(runs), make_spec(**changes)
        cluster.spec = spec
        monkeypatch.setattr(clock, "_EPOCH", 0)
        monkeypatch.setattr(clock, "time", cluster)
        monkeypatch.setattr(milestones, "time", cluster)
        monkeypatch.setattr(Observer, "_watch", lambda _: None)
        ledger = Ledger([job(int(name)) for name in cluster.runs])
        observer = Observer(spec, cluster, ledger)
        observer.accepted = len(runs)
        observer.start()

        def wait(until, jobs=ledger.jobs, timeout_s=300):
            milestone = Milestone("goal", until, timeout_s)
            return milestones.Wait(cluster, observer, ledger, milestone, jobs).until_reached(since=100)

        return cluster, observer, ledger, wait

    return start


@pytest.mark.parametrize(
    ("until", "moment", "jobs"), [("full", 100.11, 2), ("started", 109.91, 100), ("finished", 110.11, 100)]
)
def test_a_milestone_lies_between_two_close_polls_and_one_listing_confirms_it(watch, until, moment, jobs):
    cluster, _, _, wait = watch(*((100.01 + at / 10, 100.21 + at / 10) for at in range(100)))
    reached = wait(until)
    assert reached.after < moment <= reached.by <= reached.after + 0.25
    assert [reached.after, reached.by] == cluster.polls[-2:] and cluster.listings == [reached.by]
    assert (reached.jobs, reached.noticed_late) == (jobs, False)


def test_polls_are_a_second_apart_while_the_end_is_far_and_250_ms_when_it_is_near(watch):
    cluster, _, _, wait = watch(*((100.01, 101 + at / 2) for at in range(60)))
    wait("finished")
    gaps = [later - earlier for earlier, later in pairwise(cluster.polls[1:])]
    assert (gaps[0], max(gaps), gaps[-1]) == pytest.approx((0.05, 1, 0.25))


def test_jobs_of_another_class_do_not_count_towards_a_milestone(watch):
    cluster, _, ledger, wait = watch((100.01, 101), (100.01, 103.02))
    assert 103.02 <= wait("finished", ledger.jobs[1:]).by < 103.1
    assert len(cluster.listings) == 2  # The first shows whose job had ended.


def test_a_cluster_is_full_sooner_beside_a_running_job_of_another_class(watch):
    _, _, ledger, wait = watch((100.01, NEVER), (101.02, NEVER), (NEVER, NEVER))
    reached = wait("full", ledger.jobs[1:])
    assert reached.jobs == 1 and reached.after < 101.02 <= reached.by < 101.1


def test_a_cluster_is_not_full_while_a_smaller_job_would_fit(watch):
    small, big = job_class("small"), job_class("big", cpus=3, units=3, fitting=1)
    runs = [(start, NEVER) for start in (100.01, 101.02, 102.02, 103.02, NEVER)]
    _, _, ledger, wait = watch(*runs, nodes=[Node("n1", ".", 5)], classes=[small, big])
    for each, of in zip(ledger.jobs, [small] * 4 + [big], strict=True):
        each.job_class = of
    reached = wait("full")
    assert reached.jobs == 4 and reached.after < 103.02 <= reached.by


@pytest.mark.parametrize(
    ("changes", "nodes", "given", "more"),
    [
        pytest.param({}, "ab", None, 3, id="all that wait"),
        pytest.param({"cpus": 3}, "ab", None, 0, id="room that is split between nodes"),
        pytest.param({"cpus": 2}, "aa", None, 2, id="room on the other node"),
        pytest.param({}, "ab", 3, 0, id="jobs that were given more than they asked for"),
        pytest.param({"devices": 1}, "aab", None, 1, id="devices"),
        pytest.param({"devices": 1, "cpus": 3}, "ab", None, 0, id="devices without CPUs"),
    ],
)
def test_how_many_more_of_five_jobs_must_start_on_two_nodes_of_four_cpus(changes, nodes, given, more):
    of = job_class(**changes)
    spec = make_spec(nodes=[Node(name, ".", 2 if of.devices else 4, 4) for name in "ab"], classes=[of])
    jobs = [job(number, of) for number in range(1, 6)]
    records = {str(at): record(RUNNING, node=node, cpus=given) for at, node in enumerate(nodes, 1)}
    assert starts_until_full(spec, jobs, jobs, records) == more


def test_counters_that_run_ahead_of_the_listing_are_not_believed(watch):
    cluster, _, _, wait = watch((101, 103.02))
    cluster.counts = lambda: Counts(99, 99)
    reached = wait("finished")
    assert reached.after < 103.02 <= reached.by < 103.1


def test_a_milestone_that_the_counters_miss_is_found_after_ten_quiet_seconds(watch):
    cluster, _, _, wait = watch((101, 102))
    cluster.counts = lambda: Counts(50, 50)
    reached = wait("finished")
    assert reached.noticed_late and reached.after == 100 and 110 < reached.by <= 110.25


@pytest.mark.parametrize(
    ("faults", "seconds", "message"),
    [
        ({}, 90, "milestone 'goal' timed out after 90 s: 1 of 2 jobs had finished"),
        ({"counts": Mock(side_effect=CallFailed("refused"))}, 60, "has not answered for 60 s; refused"),
        ({"trouble": lambda: "n1 is down"}, 10, "n1 is down"),
        ({"records": dict}, 30, "2 jobs are missing from the scheduler's listing"),
    ],
)
def test_a_hopeless_wait_ends_in_its_time_and_says_why(watch, faults, seconds, message):
    cluster, _, _, wait = watch((100.01, 100.02), (100.01, NEVER))
    vars(cluster).update(faults)
    with pytest.raises(TrialFailed, match=message):
        wait("finished", timeout_s=90)
    assert seconds < cluster.time - 100 <= 1.1 * seconds


def test_samples_come_once_an_interval_and_held_jobs_are_not_waiting(watch):
    cluster, observer, ledger, _ = watch((100.2, 100.4), (100.7, 101.7), (101.2, NEVER), (NEVER, NEVER))
    observer.held = 1
    for _ in range(4):
        cluster.sleep(0.5)
        observer.count()
    rows = [(each.time, each.pending, each.running, each.finished, each.waiting) for each in ledger.samples]
    assert rows == [(100, 4, 0, 0, 4), (101, 2, 1, 1, 1), (102, 1, 1, 2, 0)]
    assert ledger.peak_in_queue == 3  # One job had ended by the first count.


def test_the_queue_is_listed_from_the_moment_that_the_counters_are_reset(watch):
    cluster, observer, ledger, _ = watch((101, 102), (101, NEVER))
    cluster.sleep(3)
    cluster.counts = lambda: Counts(0, 0)
    assert observer.count() == (2, 1) and ledger.counters_were_reset and observer.counts_by_listing


def test_a_shared_cluster_is_counted_by_listings_and_a_forgotten_job_still_counts(watch):
    cluster, observer, _, _ = watch((101, 102), (101, 104), shared=True)
    cluster.sleep(3)
    assert observer.count() == (2, 1)
    del cluster.runs["1"]
    cluster.sleep(3)
    assert observer.count() == (2, 2) and cluster.polls == []


def test_a_job_cancelled_before_it_started_is_no_longer_pending(watch):
    cluster, observer, _, _ = watch((NEVER, NEVER))
    cluster.counts, cluster.records = lambda: Counts(50, 51), lambda: {"1": record(CANCELLED)}
    observer.list_jobs()
    assert observer.count() == (1, 1)


def span(reached, *jobs):
    """Of a phase that began at 100 and whose action ended at 101."""
    (only,) = timeline.spans(Ledger(list(jobs), [PlayedPhase("drain", ["job"], 100, 101, [reached])]))
    return only


@pytest.mark.parametrize(
    ("after", "ends", "moment"),
    [
        pytest.param(104, (104.25, 103), 104.25, id="at the last stamp"),
        pytest.param(104, (103, 106), 105, id="no later than the poll that saw it"),
        pytest.param(104, (104.25, None), 104.5, id="in the middle if a stamp is missing"),
        pytest.param(104, (102, 103), 104.5, id="in the middle if the jobs lingered in the queue"),
        pytest.param(100, (None, None), 103, id="in the middle of what followed the action"),
        pytest.param(100, (98, 99), 99, id="before its phase if no poll found it lacking"),
    ],
)
def test_a_milestone_is_placed(after, ends, moment):
    jobs = [job(1, end=ends[0]), job(2, end=ends[1]), job(3, job_class("other"), end=104.125)]
    placed = span(Reached("goal", "finished", after, 105, 2), *jobs)
    assert placed == ("drain", 100, max(101, moment), {"goal": moment})


def test_a_cluster_is_full_at_the_start_of_the_last_job_that_fits():
    jobs = [job(1, start=104.75), job(2, start=102), job(3, start=104.25)]
    assert span(Reached("goal", "full", 104, 105, 2), *jobs).milestones == {"goal": 104.25}


def test_a_milestone_that_was_noticed_late_needs_stamps():
    late = Reached("goal", "finished", 100, 110, 1, noticed_late=True)
    assert span(late, job(1, end=102)).ended == 102
    with pytest.raises(TrialFailed, match="the time of milestone 'goal' is unknown"):
        span(late, job(1))


def test_a_stage_that_every_job_passed_is_a_milestone():
    first = job(1, record=record(events={"admitted": 103, "scheduled": 104, "start": 104}))
    second = job(2, record=record(events={"admitted": 102, "start": 104}))
    assert span(Reached("goal", "accepted", 101, 101, 2), first, second).milestones == {"goal": 101, "admitted": 103}
