"""What is said, and with which exit code, when things go wrong."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from sweeper.cli import main
from sweeper.results import store

from ...rigs.program import FIXTURES

READERS_OF_TOML = [
    ("run", "--tiers=1", "--dry-run", "--config"),
    ("run", "--tiers=1", "--dry-run", "--scenario"),
    ("check", FIXTURES / "tier.log", "--limits"),
]


@pytest.mark.parametrize("command", READERS_OF_TOML, ids=lambda command: command[-1])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\nout = \u201cx\u201d\n", "(at line 2, column 7)\n    out = \u201cx\u201d\n"),
        ('out = "C:\\Users"\na = 1', '\n    out = "C:\\Users"\n'),
        ("a =\u00a01", "\n    a =\\xa01\n"),
        ("a = 1\nb = [1,\n", "(at end of document)\n    b = [1,\n"),
        ("a = " + "[" * 3000 + "]" * 3000, "nested too deeply"),
        ("[set" + ".a" * 1500 + "]", "given.toml: "),
        ("a = " + "9" * 5000, "a number in it is too long"),
    ],
    ids=itertools.count(),
)
def test_bad_toml_is_refused_with_its_line_or_cause(cli, command, text, message):
    Path("given.toml").write_text(text)
    assert message in cli(*command, "given.toml", exits=2).stderr


@pytest.mark.parametrize("kind", [ZeroDivisionError, EOFError, MemoryError])
def test_an_unexpected_error_is_exit_3_and_says_where(monkeypatch, kind):
    def fail(_):
        raise kind("oops")

    monkeypatch.setattr(store, "load", fail)
    result = CliRunner().invoke(main, ["report", "anything"])
    assert result.exit_code == 3 and f"a bug in sweeper: {kind.__name__}: oops (" in result.stderr
    assert "report.py:" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("report $LOG <&- >&- 2>&-", 0),
        ("report $LOG >/dev/full", 3),
        ("report nowhere 2>&1", 2),
        ("report --no-such-flag 2>&1", 2),
        ("--help", 0),
    ],
)
def test_output_that_cannot_be_written_is_never_exit_1(arguments, code):
    reader, writer = os.pipe()
    os.close(reader)
    argv, env = ["sh", "-c", f'"$0" -m sweeper {arguments}', sys.executable], {"LOG": FIXTURES / "tier.log"}
    with open(writer) as unread:
        assert subprocess.run(argv, stdout=unread, env=env).returncode == code


@pytest.mark.parametrize("setting", ['tiers = "{}"', "{} = 1", 'gate = "{}"', "tiers = {}", 'port_range = "{}"'])
def test_a_message_does_not_repeat_a_long_value(cli, setting):
    Path("sweeper.toml").write_text(setting.format("x" * 600_000))
    assert 20 < len(cli("report", FIXTURES / "results-v1", exits=2).stderr) < 1000


@pytest.mark.parametrize("form", ["bencher", "github-action-benchmark", "perfdash", "benchstat"])
def test_an_export_with_nothing_in_it_is_warned_of(cli, form):
    Path("bare.log").write_text("TIER_N=10\nOWN=1")
    assert f"the {form} export is empty" in cli("report", "bare.log", "--format", form).stderr
    assert cli("report", FIXTURES / "tier.log", "--format", form).stderr == ""


def test_an_export_may_be_empty_in_one_direction_only(cli):
    Path("times.log").write_text("TIER_N=10\nTOTAL_WALL_S=1")
    export = ("report", "times.log", "--format", "github-action-benchmark", "--direction")
    assert "is empty" in cli(*export, "bigger").stderr and cli(*export, "smaller").stderr == ""


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--scenario", "[classes.a]\nshare = 1\ninterval_s = 1e308", "classes.a.interval_s: the number is too large"),
        ("--scenario", "[figures.a]\npattern = '(a{99999999999})'", "figures.a.pattern: not a valid regular"),
        ("--config", "parallel = 1\nwait = 1e308", "wait: the number is too large"),
        ("--config", 'out = "~\\u0000"', "out: it has a NUL"),
        ("--config", f'limits = "{"x" * 300}"', "is not a file"),
    ],
    ids=itertools.count(),
)
def test_a_value_that_nothing_could_use_is_refused_by_name(cli, flag, text, message):
    Path("folder").mkdir()
    Path("folder/given.toml").write_text(text)
    assert message in cli("run", "--tiers=1", "--dry-run", flag, "folder/given.toml", exits=2).stderr


@pytest.mark.parametrize("name", ["", "large."])
def test_a_limit_on_what_cannot_be_a_class_is_refused(cli, name):
    Path("limits.toml").write_text(f'[[limit]]\nmetric = "TOTAL_WALL_S"\nclass = "{name}"\nmax = 99')
    assert "limit.1.class: " in cli("check", FIXTURES / "tier.log", "--limits", "limits.toml", exits=2).stderr


def test_a_flag_that_is_not_utf_8_is_refused(cli):
    assert "not valid UTF-8" in cli("report", "any", "--threshold", os.fsdecode(b"\xff"), exits=2).stderr
