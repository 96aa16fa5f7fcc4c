"""Waits that would never end. The `sweeper` fixture checks after each test that nothing is left."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from sweeper.remote.agent import lease

from benchmarks import soak
from sweeper.base.errors import SweeperError
from sweeper.hosts import sandbox, session
from sweeper.remote import procfs

from ..rigs import program

ONE_JOB = ("run", "--tiers", "1", "--scenario", "own.toml")


def scenario(text):
    Path("own.toml").write_text(text + '\nphases = [{ name = "go", action = "submit", milestones = ["finished"] }]')


def kill_with_its_agent(run):
    agent = program.agent()
    run.signal(signal.SIGSTOP)
    os.kill(agent, signal.SIGKILL)
    run.signal(signal.SIGKILL).exits(-9)


def test_a_trial_is_saved_before_its_after_command_which_is_named_and_yields_to_ctrl_c(sweeper):
    scenario('after = ["sleep 9999", "echo second"]')
    run = sweeper(*ONE_JOB).until("still busy with the after command `sleep 9999`, for up to 600 s")
    assert run.metrics["COMPLETED"] == 1
    assert [trial["status"] for trial in run.signal(signal.SIGINT).exits(130).trials] == ["ok"]
    assert run.results["warnings"][-2:] == [
        "localhost: the after command `sleep 9999` was interrupted",
        "localhost: the after command `echo second` was not run, because of the interrupt",
    ]


def test_after_commands_run_despite_one_ctrl_c_and_yield_to_a_second(sweeper, tmp_path):
    scenario(f'before = ["sleep 9998"]\nafter = ["sleep 3; touch {tmp_path}/ran", "sleep 9999"]')
    run = sweeper(*ONE_JOB).until("running the before command `sleep 9998`").signal(signal.SIGINT)
    run.until("still busy with the after command `sleep 9999`").signal(signal.SIGINT).exits(130)
    assert Path("ran").exists() and run.trials[0]["status"] == "interrupted"


def test_hooks_end_at_the_timeout(sweeper):
    scenario('before = ["sleep 9998"]\nafter = ["sleep 9999"]')
    run = sweeper(*ONE_JOB, "--timeout", "1").exits(3)
    assert run.trials[0]["reason"] == "the before command `sleep 9998` on localhost did not finish within 1 s"
    assert "the after command `sleep 9999` did not finish within 1 s" in run.results["warnings"][-1]


def test_no_hook_runs_twice_and_only_clean_runs_those_of_a_killed_sweep(sweeper, tmp_path):
    scenario(f'after = ["echo first >>{tmp_path}/ran; sleep 9999", "echo second >>{tmp_path}/ran"]')
    kill_with_its_agent(sweeper(*ONE_JOB).until("still busy"))
    unrelated = sweeper("run", "--tiers", "1", "--out", "other").exits(0)
    assert "has yet to run the after command `echo second" in unrelated.stderr
    assert Path("ran").read_text() == "first\n"
    assert "removed" in sweeper("clean").exits(0).stdout and Path("ran").read_text() == "first\nsecond\n"


def test_clean_exits_3_for_what_it_cannot_remove_and_can_be_tried_again(sweeper, remote_dir):
    run = sweeper("run", "--tiers", "1", "--sleep", "300").until("waiting")
    kill_with_its_agent(run)
    (left,) = remote_dir.glob("sweeper-run-*")
    (left / "stuck").mkdir()
    # Even root cannot remove a mount point. The mount is private to the one command.
    mounted = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {left}/stuck && exec "$@"', "sh"]
    assert f"{left} could not be removed" in sweeper("clean", prefix=mounted).exits(3).stderr
    assert f"removed {left}" in sweeper("clean").exits(0).stdout


def driver_at_work():
    """In turns, the other one is paused."""
    for pid in program.started_by_sweeper():
        if "remote.driver\0measure" in procfs.read(f"/proc/{pid}/cmdline") and procfs.stat(pid)[:1] == ["S"]:
            return pid
    return None


@pytest.mark.parametrize(
    "flags", [[], ["--scenario", "burst", "--repeat", "1", "--candidate-set", "KillWait=7"]], ids=["apart", "in turns"]
)
def test_a_stopped_driver_fails_the_trial_by_name(sweeper, flags):
    run = sweeper("run", "--tiers", "2", "--sleep", "300", *flags)
    program.daemon("sleep")
    os.kill(program.wait_until(driver_at_work), signal.SIGSTOP)
    reasons = {(trial["reason"], trial["host_fault"]) for trial in run.exits(3).trials}
    assert reasons == {("the driver's measure step on localhost was stopped by a signal", True)}


def test_a_stopped_daemon_fails_the_trial_by_name(sweeper):
    run = sweeper("run", "--tiers", "2", "--sleep", "300").until("waiting")
    os.kill(program.daemon("slurmd"), signal.SIGSTOP)
    assert run.exits(3).trials[0]["reason"] == "slurmd on localhost was stopped by a signal"


def test_a_stopped_agent_goes_on_by_itself(sweeper):
    run = sweeper("run", "--tiers", "2")
    os.kill(agent := program.agent(), signal.SIGSTOP)
    assert list(program.mentioning("remote/boot.py")) == [agent]  # No login shell stays above it.
    assert run.exits(0).metrics["COMPLETED"] == 2 and "reconnecting" not in run.stderr


def test_an_agent_that_is_stopped_as_it_loads_goes_on_by_itself():
    sources = session._sources()
    sources["remote/agent/__init__.py"] += "\nimport signal, sys; signal.raise_signal(signal.SIGSTOP); sys.exit('woke')"
    argv = [sys.executable, "-I", "-S", "-c", session.BOOTSTRAP]
    done = subprocess.run(argv, input=session._packed(sources), capture_output=True, timeout=30)
    assert done.stderr == b"woke\n"


def test_nothing_is_left_of_a_stopped_agent_whose_sweep_was_killed(sweeper, remote_dir):
    run = sweeper("run", "--tiers", "2", "--sleep", "300").until("waiting")
    os.kill(program.agent(), signal.SIGSTOP)
    run.signal(signal.SIGKILL).exits(-9)
    assert "left alone" not in sweeper("clean").exits(0).stdout and program.leftovers(remote_dir) == []


def test_clean_exits_3_when_the_lease_holder_does_not_answer(sweeper):
    with socket.socket(socket.AF_UNIX) as frozen:
        frozen.bind(lease.ADDRESS)
        frozen.listen()
        assert "still held by a process that does not answer" in sweeper("clean").exits(3).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_private_sshd_neither_holds_up_the_exit_nor_stays(sweeper, remote_dir, tmp_path, number):
    run = sweeper("run", "--tiers", "2", "--sleep", "300", env={"TMPDIR": str(tmp_path)}).until("waiting")
    servers = [int(procfs.stat(program.agent())[1])]  # The session, the listener and the guard are above the agent.
    while (parent := int(procfs.stat(servers[-1])[1])) != run.process.pid:
        servers.append(parent)
    for pid in servers:
        os.kill(pid, signal.SIGSTOP)
    run.signal(number).exits(130, -9)
    assert "for 35 s" not in run.stderr
    program.wait_until(lambda: all(procfs.stat(pid)[:1] in ([], ["Z"]) for pid in servers))
    program.wait_until(lambda: not program.leftovers(remote_dir) and not list(tmp_path.glob("sweeper-ssh-*")))


def test_a_short_soak_that_kills_and_cuts(tmp_path):
    assert soak.soak(range(2, 3), tmp_path, faults=["kill", "cut"]) == []


def test_a_guard_that_is_stopped_as_it_starts_does_not_hold_up_the_exit(monkeypatch):
    monkeypatch.setattr(sandbox, "GUARD", f"import signal; signal.raise_signal(signal.SIGSTOP); {sandbox.GUARD}")
    monkeypatch.setattr(sandbox, "START_TIMEOUT_S", 2)
    with pytest.raises(SweeperError, match="the private sshd did not start"), sandbox.private_server(print):
        pass


# Ends the session named in a file between the guard's first two looks at the processes.
SESSION_ENDS_MEANWHILE = """
import itertools, os, sys, time
sys.path.append(sys.argv[1])
from remote import procfs
looks, pids = itertools.count(), procfs.pids
def look():
    if next(looks) == 1 and procfs.stat(session := int(open({file!r}).read())):
        os.kill(session, 9)
        time.sleep(0.5)
    return pids()
procfs.pids = look
"""


def test_the_guard_continues_a_stopped_login_whose_session_ends_as_it_looks(monkeypatch, tmp_path):
    parent, login = tmp_path / "session", tmp_path / "login"
    monkeypatch.setattr(sandbox, "GUARD", SESSION_ENDS_MEANWHILE.format(file=str(parent)) + sandbox.GUARD)
    with sandbox.private_server(print) as target:
        config = Path(target.identity_files[0]).with_name("ssh_config")
        stop = f"echo $PPID >{parent}; echo $$ >{login}; kill -STOP $$"
        client = subprocess.Popen(["ssh", "-F", config, "localhost", stop], stdin=subprocess.DEVNULL)
        pid = int(program.wait_until(lambda: login.exists() and login.read_text()))
        program.wait_until(lambda: procfs.is_stopped(pid))
    client.wait()
    try:
        program.wait_until(lambda: procfs.stat(pid)[:1] in ([], ["Z"]), 10)
    except AssertionError:
        os.kill(pid, signal.SIGKILL)
        raise
