import os
import shutil
from pathlib import Path

import pytest

from sweeper.base.errors import UsageError
from sweeper.builds import git as builds

from ..rigs.repository import commit, git


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def test_a_commit_is_built_once_for_each_command_and_the_checkout_is_left_alone(tmp_path_factory):
    first, calls = commit("one", file="1"), tmp_path_factory.mktemp("calls") / "calls"
    commit("two", file="2")
    Path("file").write_text("not committed")
    command = f'echo >>{calls}; touch litter; cp file "$SWEEPER_PREFIX"'
    places = [builds.build(first, each, print) for each in (command, command, command + " ")]
    assert [(place / "file").read_text() for place in places] == ["1"] * 3 and calls.read_text() == "\n\n"
    assert sorted(os.listdir()) == [".git", "file"] and Path("file").read_text() == "not committed"
    assert len(git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(
    ("command", "reason"),
    [('touch "$SWEEPER_PREFIX/x"; echo no; exit 4', "exited with 4 .*: no"), ("true", "put nothing")],
)
def test_a_failed_build_is_not_cached(command, reason):
    sha = commit("one", file="1")
    for _ in range(2):
        with pytest.raises(builds.BuildFailed, match=reason):
            builds.build(sha, command, print)


def test_history_is_by_first_parents_even_from_a_side_branch():
    base = commit("base", a="")
    git("checkout", "--quiet", "-b", "side")
    commit("side", b="")
    git("checkout", "--quiet", "main")
    commit("before", c="")
    git("merge", "--quiet", "side", "--message", "merge")
    commit("after", d="")
    assert [each.subject for each in builds.first_parents(base, "main")] == ["base", "before", "merge", "after"]
    assert [each.subject for each in builds.first_parents("side", "main")] == ["side", "merge", "after"]
    for good, bad, message in [
        ("main", "side", "not an ancestor"),
        ("main", "main", "not an"),
        ("--all", "main", "not a commit"),
    ]:
        with pytest.raises(UsageError, match=message):
            builds.first_parents(good, bad)


def test_run_takes_a_revision_as_a_build(cli, slurm_build):
    commit("one", file="1")
    plan = ("run", "--tiers", "1", "--dry-run", "--build", "git:main")
    assert "needs --build-command" in cli(*plan, exits=2).stderr
    assert " main (" in cli(*plan, "--build-command", f'cp -a {slurm_build}/. "$SWEEPER_PREFIX"').stdout
    assert "is for builds named git:" in cli(*plan[:4], "--build-command", "make", exits=2).stderr


def test_a_rebuild_that_is_interrupted_is_not_cached(monkeypatch):
    sha, command = commit("one", file="1"), 'cp file "$SWEEPER_PREFIX"'
    shutil.rmtree(builds.build(sha, command, print))

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(builds, "_run", interrupted)
        builds.build(sha, command, print)
    assert (builds.build(sha, command, print) / "file").read_text() == "1"
