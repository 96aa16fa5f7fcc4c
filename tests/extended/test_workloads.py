"""Scenarios whose numbers could mislead, on real Slurm."""

from pathlib import Path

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
