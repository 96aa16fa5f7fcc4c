"""What is said, and with which exit code, when things go wrong."""

import itertools
from pathlib import Path

import pytest

from ..rigs.program import FIXTURES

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
