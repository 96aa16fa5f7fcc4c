"""The kept-open client, against a real Slurm."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ..rigs import slurm


@pytest.fixture(scope="module")
def cluster(slurm_build):
    with slurm.running(slurm_build) as ask:
        yield ask


@pytest.fixture
def submit(cluster, tmp_path):
    """The driver's parts run in a process of their own, since they read the cluster from the environment."""

    def run(env=None, **asked):
        asked = {"directory": str(tmp_path), "job_name": tmp_path.name, **asked}
        command = [sys.executable, "-m", "tests.rigs.submitting", json.dumps(asked)]
        root = Path(__file__).parents[2]
        return json.loads(subprocess.check_output(command, env=cluster.env | (env or {}), cwd=root))

    return run


def wrapping_sbatch(cluster, folder, script):
    real = Path(cluster.env["SLURM_CONF"]).with_name("bin") / "sbatch"
    (folder / "sbatch").write_text(f'#!/bin/sh\n{script}\nexec {real} "$@"\n')
    (folder / "sbatch").chmod(0o700)
    return {"PATH": f"{folder}:{cluster.env['PATH']}"}


def test_each_job_is_submitted_once_and_starts_no_program(submit, cluster, tmp_path):
    env = wrapping_sbatch(cluster, tmp_path, f"echo >> {tmp_path}/calls")
    seen = submit(env, job_class={"count": 200}, parallel=8)
    assert seen["obstacle"] is None and len(seen["ids"]) == 200 and sorted(seen["ids"]) == sorted(seen["listed"])
    assert (tmp_path / "calls").read_text() == "\n" * 2
    assert set(cluster("squeue", "-h", "-n", tmp_path.name, "-o", "%r").split()) == {"JobHeldUser"}


def test_each_job_has_its_own_shape(submit, cluster, tmp_path):
    seen = submit(job_class={"count": 4, "varied": {"time_limit_s": [120, 180, 120, 240]}})
    limits = dict(map(str.split, cluster("squeue", "-h", "-n", tmp_path.name, "-o", "%i %l").splitlines()))
    assert seen["obstacle"] is None and [limits[each] for each in seen["ids"]] == ["2:00", "3:00", "2:00", "4:00"]


def test_the_last_array_may_be_shorter(submit):
    seen = submit(job_class={"count": 5, "array": 3})
    first, second = seen["ids"]
    assert seen["obstacle"] is None
    assert set(seen["listed"]) == {f"{first}_0", f"{first}_1", f"{first}_2", f"{second}_0", f"{second}_1"}


def test_scheduled_jobs_are_never_early_and_run_with_the_real_config(submit, cluster, tmp_path):
    command = f"echo $SLURM_CONF >> {tmp_path}/configs"
    seen = submit(job_class={"count": 2, "interval_s": 0.2, "command": command}, held=False)
    assert seen["obstacle"] is None and len(seen["late_s"]) == 2 and min(seen["late_s"]) >= 0
    slurm.wait_until(lambda: not cluster("squeue", "-h", "-n", tmp_path.name))
    assert (tmp_path / "configs").read_text().split() == [cluster.env["SLURM_CONF"]] * 2


def test_a_refusal_has_slurms_own_words(submit):
    seen = submit(job_class={"count": 2, "submit_args": ["--partition=none"]})
    assert seen["obstacle"] is None and seen["listed"] == []
    assert ["Invalid partition name" in each for each in seen["failures"]] == [True, True]


def test_an_unanswered_submit_is_not_repeated(submit, cluster, tmp_path):
    controller = cluster.daemons[1]
    try:
        seen = submit(job_class={"count": 3}, parallel=3, call_timeout_s=2, pausing=controller.pid)
    finally:
        controller.send_signal(signal.SIGCONT)
    assert seen["failures"] == ["the controller gave no answer within 2 s"] * 3 and len(seen["listed"]) <= 3


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"kept_open": False}, "asked for"),
        ({"shared": True}, "not sweeper's own"),
        ({"job_class": {"submit_args": ["--begin=now+5"]}}, "--begin"),
    ],
)
def test_otherwise_each_submit_is_a_program(submit, asked, reason):
    seen = submit(**asked)
    assert reason in seen["obstacle"] and len(seen["ids"]) == 4 and sorted(seen["ids"]) == sorted(seen["listed"])


def test_a_wrapper_that_chooses_the_config_submits_nothing_extra(submit, cluster, tmp_path):
    seen = submit(wrapping_sbatch(cluster, tmp_path, f"export SLURM_CONF={cluster.env['SLURM_CONF']}"))
    assert "could not be recorded" in seen["obstacle"] and len(seen["ids"]) == len(seen["listed"]) == 4
