import contextlib
import os
import signal
import subprocess
import sys

import pytest
from sweeper.remote.agent.processes import Group
from sweeper.remote.protocol import DRIVER_TASK

from sweeper.remote import procfs
from tests.rigs import program

# Opening a pipe that nobody writes to holds the child before it loads its program.
START = "os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'pipe', os.O_RDONLY, 0)])"


@contextlib.contextmanager
def running(code, folder):
    os.mkfifo(folder / "pipe")
    argv = [sys.executable, "-c", f"import os, subprocess, threading; {code}"]
    with subprocess.Popen(argv, cwd=folder, start_new_session=True) as process:
        try:
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def is_sleep(pid):
    return procfs.read(f"/proc/{pid}/comm") == "sleep\n"


def counts_as_stopped(pid, name=DRIVER_TASK):
    group = Group(tag=0)
    group.running[name] = pid
    return group.stopped() == [name]


@pytest.mark.parametrize("code", [START, f"threading.Thread(target=lambda: {START}).start()"], ids=["main", "thread"])
def test_a_child_that_is_stopped_before_it_loads_its_program_holds_the_driver(code, tmp_path):
    with running(code, tmp_path) as parent:
        (child,) = program.wait_until(lambda: procfs.children_of(parent))
        assert not counts_as_stopped(parent)
        os.kill(child, signal.SIGSTOP)
        assert program.wait_until(lambda: counts_as_stopped(parent), 10)
        assert not counts_as_stopped(parent, "task/script")


def test_a_child_that_is_stopped_in_its_own_program_holds_nobody(tmp_path):
    with running(f"first = subprocess.Popen(['sleep', '60']); {START}", tmp_path) as parent:
        program.wait_until(lambda: len(procfs.children_of(parent)) == 2)
        (sleep,) = program.wait_until(lambda: [pid for pid in procfs.children_of(parent) if is_sleep(pid)])
        os.kill(sleep, signal.SIGSTOP)
        program.wait_until(lambda: procfs.is_stopped(sleep))
        assert not counts_as_stopped(parent)
