"""Scenarios whose numbers could mislead, on real Slurm."""

import csv
from pathlib import Path

from ..rigs import slurm

ONE_PHASE = 'phases = [{ name = "go", action = "submit", milestones = ["finished"] }]\n'


def test_a_class_of_no_jobs_has_no_times_and_is_warned_of(sweeper):
    Path("own.toml").write_text("""classes = { usual = { share = 0.99 }, rare = { share = 0.0001 } }
        phases = [
            { name = "load", action = "submit", classes = ["usual"] },
            { name = "extra", action = "submit", classes = ["rare"], milestones = ["started"] },
            { name = "drain", action = "wait", milestones = ["finished"] },
        ]""")
    run = sweeper("run", "--tiers", "10", "--scenario", "own.toml").exits(0)
    assert [name for name in run.metrics if "RARE" in name or "EXTRA" in name or "STARTED" in name] == [
        "CLASS_RARE_COUNT"
    ]
    assert run.metrics["COMPLETED"] == 10 and "Class rare got no jobs at tier 10" in run.stdout


def test_arrivals_that_fall_behind_their_rate_are_warned_of(sweeper, slurm_build, tmp_path):
    one_at_a_time = f'flock {tmp_path}/lock sleep 0.1; exec "$real" "$@"'
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", sbatch=one_at_a_time)
    Path("own.toml").write_text(ONE_PHASE + "classes.job = { share = 1, interval_s = 0.005 }")
    run = sweeper("run", "--tiers", "20", "--scenario", "own.toml", "--build", build).exits(0)
    assert run.metrics["ARRIVAL_REACHED_JPS"] < 100 and "asks for 200.0 arrivals a second" in run.stdout


def test_a_cluster_is_full_only_when_no_waiting_job_of_any_size_fits(sweeper):
    Path("own.toml").write_text("""
        classes = { small = { share = 0.8, run_s = 300 }, big = { share = 0.2, cpus = 9 } }
        phases = [
            { name = "small", action = "submit", classes = ["small"], held = true },
            { name = "big", action = "submit", classes = ["big"], held = true },
            { name = "go", action = "release", milestones = ["full"] },
            { name = "end", action = "cancel", milestones = ["finished"] },
        ]""")
    run = sweeper("run", "--tiers", "10", "--slots", "16", "--parallel", "1", "--scenario", "own.toml").exits(0)
    jobs = [job for job in csv.DictReader(run.file("jobs.csv").open()) if job["class"] == "small"]
    assert all(job["node"] and float(job["released_s"]) < run.metrics["MILESTONE_FULL_S"] for job in jobs)
    assert run.metrics["SAMPLED"] >= 8


def test_a_figure_is_gated_and_limited_class_by_class(sweeper, cli):
    Path("own.toml").write_text(f"""{ONE_PHASE}figures.score = {{ better = "higher" }}
        classes.read = {{ share = 0.7, command = "echo SCORE=1; echo SCORE=1000" }}
        classes.write = {{ share = 0.3, command = "grep -q KillWait=7 $SLURM_CONF && echo SCORE=5 || echo SCORE=500" }}
        """)
    sides = ("--repeat", "2", "--candidate-set", "KillWait=7", "--fail-on-regression")
    run = sweeper("run", "--tiers", "4", "--scenario", "own.toml", *sides).exits(1)
    assert "class write -99%" in run.stdout.partition("\n")[0]
    assert "several values for the figure SCORE" in run.stdout
    Path("limits.toml").write_text('[[limit]]\nmetric = "WORKLOAD_SCORE"\nmin = 100')
    assert "WORKLOAD_SCORE_OF_CLASS_WRITE" in cli("check", run.out, "--limits", "limits.toml", exits=1).stdout
