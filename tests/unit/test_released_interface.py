"""A program that was written from a release's docs keeps working."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from sweeper import api
from sweeper.planning.settings import Settings, gather

from ..rigs import interface, synthetic
from ..rigs.program import FIXTURES


@pytest.mark.parametrize("release", sorted((FIXTURES / "released").glob("*.json")), ids=lambda path: path.stem)
def test_all_that_the_docs_showed_is_still_there(release):
    released, today = json.loads(release.read_text()), interface.describe()
    gone = [(group, name) for group, names in released.items() for name in names if name not in today.get(group, [])]
    assert gone == []


def test_every_key_is_still_read_as_it_was_written_from_the_file_or_a_variable():
    text = (FIXTURES / "released/every-key.toml").read_text()
    Path("every-key.toml").write_text(text)
    from_file = gather({}, {"SWEEPER_CONFIG": "every-key.toml"})
    for key, value in tomllib.loads(text).items():
        assert getattr(from_file, key) != getattr(Settings(), key)
        if not isinstance(value, dict):
            assert getattr(gather({}, {f"SWEEPER_{key.upper()}": str(value)}), key) == getattr(from_file, key)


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
    secrets = {f"PERF_{name}": name.lower() for name in ("HOSTS", "SSH_USER", "SSH_KEY", "KNOWN_HOSTS")}
    env = os.environ | secrets | {"PERF_PR": "382@abc1234", "PERF_OUT": "out", "GITHUB_REPOSITORY": "o/r"} | changes
    done = subprocess.run(
        [sys.executable, "-m", "sweeper.github.workflow", "run"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 2 and message in done.stdout + done.stderr
