"""Paths as they are written, sized, and left out where they cannot be played."""

from pathlib import Path

import pytest

from sweeper import scenarios, schedulers
from sweeper.base.errors import UsageError
from sweeper.planning import paths
from sweeper.scenarios import sizing
from sweeper.schedulers.options import SchedulerOptions

CHECKUP, BURST = (scenarios.load(name)[1] for name in ("checkup", "burst"))
FILL = '{ name = "fill", action = "submit", held = true, jobs = { count = 5 } }'
CLEAR = '{ name = "clear", action = "cancel", classes = ["fill"], milestones = ["finished"] }'
ON_ADDED_NODES = "add_nodes place_narrow place_wide show_nodes drain_nodes partition reservation"


def test_checkup_begins_with_burst_and_its_paths_do_not_depend_on_the_tier():
    assert CHECKUP.phases == BURST.phases and CHECKUP.classes == BURST.classes
    small, large = (sizing.size(CHECKUP, tier, [sizing.Node("n1", 64, 1024, 0)], "cpus", 0, None) for tier in (1, 900))
    assert small.paths == large.paths and small.path_classes == large.path_classes
    assert {each.name: (each.count, each.cpus) for each in small.path_classes} == {
        "block": (4, 16),
        "ingest": (2000, 1),
        "backlog": (1000, 64),
    }
    assert (small.jobs, small.jobs_with_paths) == (1, 3005)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (FILL, "no milestone waits until the jobs of 'fill' have finished"),
        (CLEAR, "'clear' names no earlier submit: 'fill'"),
        (f"{FILL}, {FILL}, {CLEAR}", "the name 'fill' is already"),
        ('{ name = "a", action = "list", of = "queue" }', "the action list needs times"),
        ('{ name = "a", action = "list", of = "job", times = 1 }', "the action list needs classes"),
        ('{ name = "a", action = "restart", held = true }', "held has no effect on the action restart"),
        ('{ name = "a", action = "call", times = 2 }', "the action call needs command"),
        ('{ name = "a", action = "place", jobs = { share = 1 } }', "share is for the classes of phases"),
        (f'{FILL}, {{ name = "a", action = "steps", classes = ["fill"], times = 1 }}', "class 'fill' is held by then"),
    ],
)
def test_a_path_that_cannot_be_played_is_refused(written, message):
    Path("own.toml").write_text(f"paths = [{written}]\n" + scenarios.BUILT_IN["burst"].read_text())
    with pytest.raises(UsageError, match=message):
        scenarios.load("own.toml")


@pytest.mark.parametrize(
    ("scheduler", "is_warm", "left_out"),
    [
        ("slurm", False, ""),
        ("slurm", True, f"restart {ON_ADDED_NODES}"),
        ("spur", False, ON_ADDED_NODES),
        ("kubernetes", False, f"steps restart schedule {ON_ADDED_NODES}"),
    ],
)
def test_what_is_left_out_is_named_and_the_rest_can_be_played(scheduler, is_warm, left_out):
    played, notes = paths.playable(CHECKUP, schedulers.available(SchedulerOptions())[scheduler], [], is_warm)
    lost = [path.name for path in CHECKUP.paths if path.measured and path.name not in {p.name for p in played.paths}]
    assert lost == left_out.split() and all(name in notes[0] for name in lost) and bool(notes) == bool(lost)
    assert played.model_validate(played.model_dump(exclude_defaults=True)) == played


@pytest.mark.parametrize(
    ("wanted", "played"),
    [
        ([], ""),
        (["steps"], "block* steps unblock*"),
        (["list_job", "ingest_by_process"], "block* ingest list_job cancel* unblock*"),
        (["place_wide"], "block* ingest restart cancel backlog* unblock* add_nodes place_wide"),
    ],
)
def test_a_path_is_played_again_on_the_cluster_that_it_had_and_leaves_no_job(wanted, played):
    whole = sizing.size(scenarios.load("checkup")[1], 10, [sizing.Node("n1", 64, 1024, 0)], "cpus", 0, None)
    part = whole.with_only(wanted)
    assert " ".join(path.name if path.is_measured else f"{path.name}*" for path in part.paths) == played
    cancelled = {name for path in part.paths if path.action == "cancel" for name in path.classes}
    assert cancelled == {each.name for each in part.path_classes}


def test_a_call_that_sets_the_scene_is_played_again_too():
    calls = (
        f'{{ name = "{name}", action = "call", times = 1, command.slurm = "sdiag", measured = {measured} }}'
        for name, measured in (("scene", "false"), ("other", "true"), ("wanted", "true"))
    )
    Path("own.toml").write_text(f"paths = [{', '.join(calls)}]\n" + scenarios.BUILT_IN["burst"].read_text())
    whole = sizing.size(scenarios.load("own.toml")[1], 1, [sizing.Node("n1", 64, 1024, 0)], "cpus", 0, None)
    assert [path.name for path in whole.with_only(["wanted"]).paths] == ["scene", "wanted"]


def test_a_paths_table_for_an_unknown_scheduler_is_refused(cli):
    path = '{ name = "a", action = "call", times = 1, command.slrum = "sdiag" }'
    Path("own.toml").write_text(f"paths = [{path}]\n" + scenarios.BUILT_IN["burst"].read_text())
    said = cli("run", "--tiers", "1", "--scenario", "own.toml", "--dry-run", exits=2).stderr
    assert "command.slrum: unknown scheduler" in said


def test_each_measured_path_of_checkup_says_what_its_unit_is():
    assert all(path.unit for path in CHECKUP.paths if path.measured)
