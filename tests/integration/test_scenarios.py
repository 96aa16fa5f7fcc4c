"""The scenarios on real Slurm, against known truth."""

import csv
from pathlib import Path

import pytest
from sweeper.remote.driver.playing import milestones

from ..rigs import slurm

ONE_PHASE = '[[phases]]\nname = "go"\naction = "submit"\nmilestones = ["finished"]\n'


@pytest.mark.extended
def test_jobs_that_sleep_2_s_show_it_and_full_slots_are_warned_of(sweeper):
    run = sweeper("run", "--tiers", "8", "--slots", "4", "--sleep", "2", "--interval", "0.2").exits(0)
    runs = [float(job["end_s"]) - float(job["start_s"]) for job in csv.DictReader(run.file("jobs.csv").open())]
    assert 2 <= min(runs) < 2.5
    # Slurm records whole seconds, by a coarse clock that can lag, so its figure may be a second off either way.
    assert run.metrics["RUN_TIME_P50_S"] == pytest.approx(2, abs=1)
    assert run.metrics["UTILIZATION_PCT"] == pytest.approx(100 * sum(runs) / 4 / run.metrics["TOTAL_WALL_S"], rel=0.01)
    series = list(csv.DictReader(run.file("series.csv").open()))
    assert max(int(row["running"]) for row in series) == 4 and float(series[-1]["slurmd_rss_mb"]) > 0
    assert "Slots, not the scheduler" in run.stdout


def test_cancel(sweeper):
    found = sweeper("run", "--tiers", "30", "--slots", "10", "--scenario", "cancel").exits(0).metrics
    assert (found["CANCELLED"], found["COMPLETED"], found["SAMPLED"]) == (30, 0, 10)
    assert 0 < found["MILESTONE_ACCEPTED_S"] and found["MILESTONE_FULL_S"] < found["MILESTONE_EMPTY_S"]  # noqa: SIM300


@pytest.mark.extended
def test_an_empty_queue_is_never_placed_inside_a_slow_cancel(sweeper, slurm_build, tmp_path):
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", scancel='sleep 2; "$real" "$@"; sleep 1')
    found = sweeper("run", "--tiers", "2", "--scenario", "cancel", "--build", build).exits(0).metrics
    assert found["MILESTONE_EMPTY_S"] - found["MILESTONE_FULL_S"] >= 3


@pytest.mark.extended
@pytest.mark.parametrize("awaited", ["started", "accepted"])
def test_full_leaves_out_what_another_class_holds(sweeper, awaited):
    scenario = """classes = { a = { share = 0.2, run_s = 300 }, b = { share = 0.8, run_s = 300 } }
        phases = [
            { name = "first", action = "submit", classes = ["a"], milestones = ["AWAITED"] },
            { name = "second", action = "submit", classes = ["b"], milestones = ["full"] },
            { name = "end", action = "cancel", milestones = ["finished"] },
        ]"""
    Path("own.toml").write_text(scenario.replace("AWAITED", awaited))
    run = sweeper("run", "--tiers", "10", "--slots", "4", "--scenario", "own.toml", "--timeout", "60").exits(0)
    assert run.metrics["CANCELLED"] == 10


@pytest.mark.extended
def test_a_milestone_that_was_reached_before_its_phase_has_its_jobs_time(sweeper):
    Path("own.toml").write_text("""classes = { quick = { share = 0.5 }, slow = { share = 0.5, run_s = 4 } }
        phases = [
            { name = "go", action = "submit" },
            { name = "a", action = "wait", classes = ["slow"], milestones = [{ name = "slow", until = "finished" }] },
            { name = "b", action = "wait", classes = ["quick"], milestones = [{ name = "quick", until = "finished" }] },
        ]""")
    run = sweeper("run", "--tiers", "4", "--scenario", "own.toml").exits(0)
    ends = [float(job["end_s"]) for job in csv.DictReader(run.file("jobs.csv").open()) if job["class"] == "quick"]
    assert run.metrics["MILESTONE_QUICK_S"] == pytest.approx(max(ends), abs=0.002)


@pytest.mark.extended
def test_jobs_cancelled_while_pending_do_not_hide_later_starts(sweeper):
    Path("own.toml").write_text("""classes = { a = { share = 0.8, run_s = 300 }, b = { share = 0.2, run_s = 300 } }
        phases = [
            { name = "load", action = "submit", classes = ["a"], milestones = ["full"] },
            { name = "drop", action = "cancel", classes = ["a"], milestones = [{ name = "gone", until = "finished" }] },
            { name = "again", action = "submit", classes = ["b"], milestones = ["started"] },
            { name = "clear", action = "cancel", classes = ["b"], milestones = ["finished"] },
        ]""")
    run = sweeper("run", "--tiers", "10", "--slots", "2", "--scenario", "own.toml").exits(0)
    again, clear = run.trials[0]["timeline"][2:]
    assert clear["began_s"] - again["began_s"] < milestones.STALL_S  # The counters found it, not the stall's listing.


@pytest.mark.extended
def test_capacity_counts_the_cpus_that_jobs_were_given(sweeper):
    options = ("--tiers", "4", "--slots", "8", "--sleep", "1", "--interval", "0.2", "--submit-arg=-c4")
    run = sweeper("run", *options).exits(0)
    busy_s = sum(float(job["end_s"]) - float(job["start_s"]) for job in csv.DictReader(run.file("jobs.csv").open()))
    assert run.metrics["UTILIZATION_PCT"] == pytest.approx(100 * busy_s / 2 / run.metrics["TOTAL_WALL_S"], rel=0.01)
    assert run.metrics["SLOTS_FULL_PCT"] > 0


@pytest.mark.extended
def test_mixed_serves_high_priority_first(sweeper):
    run = sweeper("run", "--tiers", "50", "--scenario", "mixed").exits(0)
    found = run.metrics
    assert [found[f"CLASS_{name}_COUNT"] for name in ("SMALL", "MEDIUM", "LARGE")] == [35, 10, 5]
    assert found["CLASS_LARGE_WAIT_MEAN_S"] < found["CLASS_SMALL_WAIT_MEAN_S"]
    assert 2 <= found["CLASS_LARGE_RUN_MIN_S"] < 2.5 and found["CLASS_LARGE_REQUEUES"] == 0
    assert "SUBMIT_TPUT_JPS" not in found and "Classes" in run.stdout


@pytest.mark.extended
@pytest.mark.parametrize(
    ("options", "fill", "held"), [(["--slots", "20"], 18, 90), (["--capacity", "devices"], 7, 87.5)]
)
def test_the_fill_holds_while_the_rest_churns(sweeper, options, fill, held):
    found = sweeper("run", "--tiers", "1", "--scenario", "fill-churn", *options).exits(0).metrics
    assert (found["CLASS_FILL_COUNT"], found["CLASS_FILL_PEAK_CAPACITY_PCT"], found["CANCELLED"]) == (fill, held, fill)
    assert found["COMPLETED"] == found["CLASS_CHURN_COUNT"] == 10 * (found["CAPACITY"] - fill)
    assert {
        "CLASS_FILL_WAIT_P99_S",
        "CLASS_CHURN_WAIT_P99_S",
        "PHASE_FILL_SCHED_CYCLE_AVG_US",
        "PHASE_CHURN_SCHED_CYCLE_AVG_US",
    } <= found.keys()


@pytest.mark.extended
def test_workload(sweeper):
    found = sweeper("run", "--tiers", "1", "--scenario", "workload").exits(0).metrics
    assert found["WORKLOAD_SHA256_RATE"] == found["NODE1_SHA256_RATE"] > 1e6


@pytest.mark.extended
def test_a_stalled_scheduler_cannot_hide_from_planned_arrivals(sweeper, slurm_build, tmp_path):
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", sbatch='sleep 2; exec "$real" "$@"')
    Path("own.toml").write_text(f"{ONE_PHASE}[classes.job]\nshare = 1\ninterval_s = 0.05")
    run = sweeper("run", "--tiers", "10", "--parallel", "1", "--scenario", "own.toml", "--build", build).exits(0)
    jobs = list(csv.DictReader(run.file("jobs.csv").open()))
    assert max(float(job["submitted_s"]) for job in jobs) < min(float(job["accepted_s"]) for job in jobs)
    assert run.metrics["DISPATCH_WAIT_MIN_S"] > 2


def test_settings_figures_commands_and_limits_of_ones_own(sweeper, tmp_path):
    Path("own.toml").write_text(
        f'before = ["sinfo -h -o %T >{tmp_path}/before"]\n{ONE_PHASE}'
        '[classes.job]\nper_node = true\ncommand = "echo VERSION=1.2.3; echo SCORE=42.5; echo error 3e-12"\n'
        '[classes.noise]\nshare = 1\ncommand = "true"\n[figures.error]\npattern = "error (.+)"\n'
        "[settings.slurm]\nKillWait = 7"
    )
    Path("limits.toml").write_text('[[limit]]\nmetric = "WORKLOAD_SCORE"\nmin = 50')
    run = sweeper("run", "--tiers", "1", "--scenario", "own.toml", "--limits", "limits.toml").exits(1)
    assert run.metrics["WORKLOAD_ERROR"] == 3e-12
    assert run.metrics["NODE1_SCORE"] == 42.5 and "1 limit breached" in run.stdout
    assert "KillWait=7" in run.file("host-1/slurm.conf").read_text() and Path("before").read_text() == "idle\n"


@pytest.mark.extended
def test_the_hosts_idle_between_the_before_commands_and_the_first_job(sweeper, tmp_path):
    Path("own.toml").write_text(
        f'before = ["date +%s >{tmp_path}/before"]\n{ONE_PHASE}'
        f'[classes.job]\nshare = 1\ncommand = "date +%s >{tmp_path}/job"'
    )
    sweeper("run", "--tiers", "1", "--scenario", "own.toml", "--settle", "6").exits(0)  # Longer than Slurm's start.
    assert int(Path("job").read_text()) - int(Path("before").read_text()) >= 6


def test_a_failed_job_shows_its_output_and_the_after_commands_still_run(sweeper, tmp_path):
    Path("own.toml").write_text(
        f'after = ["exit 4", "sinfo -h -o %c >{tmp_path}/after"]\n{ONE_PHASE}'
        '[classes.job]\nshare = 1\ncommand = "echo no licence; exit 3"'
    )
    run = sweeper("run", "--tiers", "2", "--scenario", "own.toml").exits(3)
    assert "2 of 2 jobs did not complete (2 FAILED)" in run.trials[0]["reason"] and "no licence" in run.stdout
    assert Path("after").read_text() == "64\n" and "exited with 4" in run.stdout


def test_too_small_a_cluster_is_skipped_and_too_large_a_job_refused(sweeper):
    Path("large.toml").write_text(f"{ONE_PHASE}[classes.job]\nshare = 1\ncpus = 65")
    assert "no node can hold" in sweeper("run", "--tiers", "1", "--scenario", "large.toml").exits(2).stderr
    Path("needy.toml").write_text(f"{ONE_PHASE}[requires]\ncpus = 500")
    (trial,) = sweeper("run", "--tiers", "1", "--scenario", "needy.toml").exits(0).trials
    assert (trial["status"], trial["reason"]) == ("skipped", "the scenario needs 500 CPUs, and the cluster has 64")


def test_queries_keep_their_rate_in_turns_and_a_slow_or_failing_one_shows(sweeper, slurm_build, tmp_path):
    slow = '[ "$*" = -N ] && sleep 0.5; exec "$real" "$@"'
    failing = '[ "$1 $2" = "show job" ] && exit 1; exec "$real" "$@"'
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", sinfo=slow, scontrol=failing)
    sides = ("--baseline", slurm_build, "--candidate", build, "--repeat", "1")
    run = sweeper("run", "--tiers", "10", "--sleep", "2", "--scenario", "busy", *sides).exits(0)
    sound, troubled = (trial["metrics"] for trial in run.trials)
    for found in (sound, troubled):
        assert found["QUERY_QUEUE_COUNT"] >= 5 * found["TOTAL_WALL_S"] - 2
        assert found["QUERY_QUEUE_FAILED"] == found["QUERY_NODES_FAILED"] == 0
    assert sound["QUERY_JOB_FAILED"] == 0 < troubled["QUERY_JOB_FAILED"] == troubled["QUERY_JOB_COUNT"]
    assert troubled["QUERY_NODES_LATENCY_MIN_MS"] >= 500 and "some job queries failed" in run.stdout


@pytest.mark.extended
def test_narrow_jobs_pass_wide_ones_only_with_backfill(sweeper):
    fifo = ("--candidate-set", "SchedulerType=sched/builtin", "--repeat", "1")
    backfill, builtin = sweeper("run", "--tiers", "50", "--scenario", "backfill", *fifo).exits(0).trials
    assert builtin["metrics"]["BACKFILLED_JOBS"] == 0 and backfill["metrics"]["BACKFILLED_JOBS"] >= 7
    assert backfill["metrics"]["BACKFILL_DEPTH_AVG"] > 0 and "BACKFILL_DEPTH_AVG" not in builtin["metrics"]


@pytest.mark.extended
def test_held_jobs_that_were_cancelled_are_no_longer_in_the_queue(sweeper):
    Path("own.toml").write_text("""classes = { a = { share = 0.6 }, b = { share = 0.4 } }
        phases = [
            { name = "first", action = "submit", held = true, classes = ["a"] },
            { name = "drop", action = "cancel", classes = ["a"], milestones = [{ name = "gone", until = "finished" }] },
            { name = "second", action = "submit", held = true, classes = ["b"] },
            { name = "drain", action = "release", classes = ["b"], milestones = ["finished"] },
        ]""")
    found = sweeper("run", "--tiers", "10", "--scenario", "own.toml").exits(0).metrics
    assert (found["PEAK_IN_QUEUE"], found["CANCELLED"], found["COMPLETED"]) == (6, 6, 4)
