import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sweeper.remote.spec import Node

from sweeper.base.errors import UsageError
from sweeper.remote import stamps
from sweeper.schedulers.templating import command_argv
from sweeper.ssh.quoting import command_line

from ..remote.clients.test_clients import job_class, make_spec

WORDS = st.text(st.sampled_from("'\"\\!$`;&|<>(){}[]*?~#%^= aé"), max_size=12)


@pytest.mark.parametrize(
    "shell", ["sh", "bash", *(pytest.param(name, marks=pytest.mark.extended) for name in ("tcsh", "fish"))]
)
def test_words_reach_the_program_unchanged(shell):
    @settings(max_examples=40)
    @given(st.lists(WORDS, min_size=1, max_size=8))
    def check(words):
        command = command_line(["/usr/bin/printf", "%s\\n", *words])
        assert subprocess.check_output([shell, "-c", command], text=True).split("\n")[:-1] == words

    check()


@given(WORDS)
def test_a_value_in_a_command_template_stays_one_word(value):
    assert command_argv("run --dir={{ dir }} 'a b'", {"dir": value}, "") == ["run", f"--dir={value}", "a b"]


def test_a_job_finds_its_nodes_folder_whatever_its_name(tmp_path):
    @settings(max_examples=30)
    @given(WORDS)
    def check(name):
        folder = tmp_path / f"x{name}"
        folder.mkdir(exist_ok=True)
        spec = make_spec(tmp_path, nodes=[Node("n1", "/nowhere", 1), Node("n2", str(folder), 1)])
        subprocess.run(
            ["bash", "-c", stamps.job_script(spec, job_class(), stamps.Variables("$ID", "$NODE"))],
            env={"ID": "7", "NODE": "n2"},
            check=True,
        )
        assert [stamp[:2] for stamp in stamps.parse((folder / "stamps.n2").read_text())][-2:] == [
            ("7", "start"),
            ("7", "end"),
        ]

    check()


@pytest.mark.parametrize(
    ("command", "message"), [("run {{ 1 // 0 }}", "division"), ("run {% if a %}-v{% endif %}", "no {% statements")]
)
def test_a_command_that_cannot_be_filled_in_is_a_named_error(command, message):
    with pytest.raises(UsageError, match=message):
        command_argv(command, {}, "")
