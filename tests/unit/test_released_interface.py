"""A program that was written against a release keeps working."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sweeper import api

from ..rigs import interface, synthetic
from ..rigs.program import FIXTURES


@pytest.mark.parametrize("release", sorted((FIXTURES / "released").glob("*.json")), ids=lambda path: path.stem)
def test_all_that_was_released_is_still_there(release):
    released, today = json.loads(release.read_text()), interface.describe()
    # A flag that took one value may come to take several.
    released = {
        name: "value repeats" if (was, today.get(name)) == ("value", "value repeats") else was
        for name, was in released.items()
    }
    assert {name: today.get(name, "gone") for name in released} == released
    newly_required = [name for name in today.keys() - released.keys() if "required" in str(today[name])]
    assert [name for name in newly_required if _belongs_to_a_released_name(name, released)] == []


def _belongs_to_a_released_name(name, released):
    owner = " ".join(name.replace("(", " ").replace(".", " ").split()[:2])
    return owner in released


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        (0, "compare --baseline old --candidate slow"),
        (1, "compare --baseline old --candidate slow --fail-on-regression"),
        (1, "compare --baseline old --candidate once --strict"),
        (1, "check slow --limits limits.toml"),
        (2, "run --tiers none"),
        (2, "run --no-such-flag"),
        (2, "report nowhere"),
        (3, "compare --baseline old --candidate larger"),
    ],
)
def test_exit_codes(cli, code, arguments):
    sweeps = {"old": {}, "slow": {"E2E_TPUT_JPS": 20}, "once": {"trials": 1}, "larger": {"tiers": (200,)}}
    for day, (name, changes) in enumerate(sweeps.items()):
        synthetic.stored(Path(name), synthetic.sweep(name, day=day, **changes))
    Path("limits.toml").write_text('[[limit]]\nmetric = "E2E_TPUT_JPS"\nmin = 40')
    cli(*arguments.split(), exits=code)


def test_an_interrupt_is_exit_130(cli, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(api.store, "load", interrupt)
    cli("report", "anything", exits=130)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"PERF_HOSTS": ""}, "::error::the hosts secret is empty"), ({"PERF_TIERS": "many"}, "error: --tiers: 'many'")],
)
def test_the_workflows_module_runs_the_command(changes, message):
    numbers = {f"PERF_{name}": "2" for name in ("PARALLEL", "REPEAT", "MAX_REPEAT", "THRESHOLD")}
    env = os.environ | interface.WORKFLOW_VARIABLES | numbers | changes
    done = subprocess.run(
        [sys.executable, "-m", "sweeper.github.workflow", "run"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 2 and message in done.stdout + done.stderr
