"""A script of the user's own, and a scheduler described in sweeper.toml."""

import gzip
from pathlib import Path

import pytest

# Two real daemons with no scheduler behind them: quick to start, for tests of the script's contract.
DESCRIBED = """
build = "dist"
[schedulers.own]
binaries = ["daemon"]
settings = { speed = 100 }
env = { CONF = "{{ dir }}/own.conf" }
templates = { "own.conf" = "own.conf.j2" }
ready = "test -e {{ dir }}/agent.up"
script = "bench.sh"
start = [
  { name = "boss", role = "controller", command = "daemon {{ dir }}/boss.up" },
  { name = "worker", role = "agent", command = "daemon {{ dir }}/agent.up" },
]
[metrics.WIDGETS]
unit = "widgets/s"
better = "higher"
gate = true
"""


@pytest.fixture
def described():
    Path("dist").mkdir()
    Path("dist/daemon").write_text('#!/bin/sh\ntouch "$1"; exec sleep 300\n')
    Path("own.conf.j2").write_text("{{ settings.speed }}")
    Path("sweeper.toml").write_text(DESCRIBED)


def test_a_script_gets_its_arguments_and_the_clusters_environment(sweeper):
    Path("bench.sh").write_bytes(
        b'#!/bin/sh\r\necho TIER_N=$1\r\necho "SLEPT=$2 PAR=$3"\r\necho CPUS=$(sinfo -h -o %c)\r\n'
    )
    run = sweeper(
        "run", "--tiers", "7", "--sleep", "10", "--parallel", "3", "--slots", "9", "--script", "bench.sh"
    ).exits(0)
    assert run.metrics == {"TIER_N": 7, "SLEPT": 10, "PAR": 3, "CPUS": 9}


def test_a_metric_of_ones_own_has_a_unit_a_direction_and_a_gate(sweeper, described):
    Path("bench.sh").write_text('echo TIER_N=$1; echo WIDGETS=$(cat "$CONF")')
    run = sweeper("run", "--tiers", "1", "--repeat", "2", "--candidate-set", "speed=50", "--fail-on-regression").exits(
        1
    )
    assert "WIDGETS -50%" in run.stdout.partition("\n")[0] and "(widgets/s)" in run.stdout


@pytest.mark.parametrize(
    ("script", "length"),
    [
        (
            b'echo TIER_N=1; echo WIDGETS=$(tail -n +2 "$0" | gunzip | wc -c); exit\n'
            + gzip.compress(b"\r\n" * 9, mtime=0),
            18,
        ),
        (b'echo TIER_N=1; echo WIDGETS=$(tail -n +2 "$0" | wc -c); exit\n\xff\x81\r\n', 4),
        ("echo TIER_N=1; echo WIDGETS=$(printf %s 'é\r' | wc -c)\n".encode(), 3),
        ("#!/bin/sh\r\necho TIER_N=1; echo WIDGETS=$(printf é | wc -c)\r\n".encode("utf-8-sig"), 2),
        ("#!/bin/sh\r\necho TIER_N=1; echo WIDGETS=$(printf é | wc -c)\r\n".encode("utf-16"), 2),
    ],
)
def test_a_script_arrives_as_utf_8_and_a_binary_one_as_its_bytes(sweeper, described, script, length):
    Path("bench.sh").write_bytes(script)
    assert sweeper("run", "--tiers", "1").exits(0).metrics["WIDGETS"] == length


def test_a_block_far_from_the_end_of_a_long_output_is_still_read(sweeper, described):
    log = "head -c 20000000 /dev/zero | tr '\\0' x | fold -w 10000; echo"
    Path("bench.sh").write_text(f"echo TIER_N=1 FAILED=9; {log}; echo TIER_N=1 FAILED=0")
    run = sweeper("run", "--tiers", "1").exits(3)
    assert "printed 2 KEY=VALUE blocks" in run.trials[0]["reason"]
    assert "bytes are left out" in run.file("output.log").read_text()[:100]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("exit 7", "exited with status 7"),
        ("setsid sleep 300 & sleep 300", "did not finish within 1 s"),
        ("true", "printed no KEY=VALUE blocks"),
        ("printf 'TIER_N=1\\nJOB_SLEEP_S=0\\n'", "cut off"),
        ("printf 'TIER_N=9\\nWIDGETS=1\\n'", "for tier 9, not 1"),
    ],
)
def test_a_script_that_goes_wrong_fails_the_trial_with_its_output(sweeper, described, script, reason):
    Path("bench.sh").write_text(f"echo last words; {script}")
    run = sweeper("run", "--tiers", "1", "--timeout", "1").exits(3)
    assert reason in run.trials[0]["reason"] and "last words" in run.stdout


def test_a_scenario_keeps_files_of_its_own_even_from_an_after_command(sweeper, cli):
    phases = 'phases = [{ name = "run", action = "submit", milestones = ["finished"] }]'
    Path("own.toml").write_text(f'keep = ["../*"]\n{phases}')
    assert "in the trial's folder" in cli("run", "--tiers", "1", "--scenario", "own.toml", exits=2).stderr
    Path("own.toml").write_text(f"keep = ['*.prof']\nafter = ['echo late >a.prof; touch b.tmp']\n{phases}")
    run = sweeper("run", "--tiers", "1", "--scenario", "own.toml").exits(0)
    assert run.file("host-1/a.prof").read_text() == "late\n" and not run.file("host-1/b.tmp").exists()


def test_two_steps_of_one_name_are_refused(cli, described):
    Path("bench.sh").touch()
    Path("sweeper.toml").write_text(DESCRIBED.replace('"worker"', '"boss"'))
    assert "2 steps are named boss" in cli("run", "--tiers", "1", "--build", "dist", "--dry-run", exits=2).stderr


def test_a_capacity_that_only_the_script_could_choose_is_warned_of(cli, described):
    Path("bench.sh").touch()
    assert "--capacity has no effect on own" in cli("run", "--tiers", "1", "--capacity", "devices", "--dry-run").stderr
