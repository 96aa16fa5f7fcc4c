"""--existing, on a Slurm that sweeper did not start."""

import os
import re
import signal

import pytest

from ..rigs import program, slurm


@pytest.fixture(scope="module")
def cluster(slurm_build):
    with slurm.running(slurm_build, MaxJobCount="200") as ask:
        ask("sbatch", "-J", "theirs", "-o", "/dev/null", "--wrap", "sleep 600")
        yield ask


def queue(cluster):
    return cluster("squeue", "-h", "-t", "pending,running", "-o", "%j").split()


def test_it_measures_its_own_jobs_only(sweeper, cluster):
    options = ("--existing", "--yes", "--partition", "main", "--submit-arg=--comment=two words")
    run = sweeper("run", "--tiers", "20", *options, env=cluster.env | {"SBATCH_PARTITION": "none"}).exits(0)
    assert run.metrics["COMPLETED"] == 20 and "CONTROLLER_CPU_S" not in run.metrics and "already running" in run.stdout
    assert queue(cluster) == ["theirs"] and "two words" in cluster("squeue", "-t", "all", "-o", "%k")
    assert int(re.search(r"Jobs submitted: (\d+)", cluster("sdiag"))[1]) >= 21


def test_a_tier_over_the_job_limit_is_refused_before_any_is_submitted(sweeper, cluster):
    known = cluster("squeue", "-h", "-t", "all", "-o", "%i")
    run = sweeper("run", "--tiers", "5,200", "--existing", "--yes", env=cluster.env).exits(2)
    assert "job limit" in run.stderr and cluster("squeue", "-h", "-t", "all", "-o", "%i") == known


def test_each_task_of_a_pending_array_takes_room(sweeper, cluster):
    array = cluster("sbatch", "--parsable", "-H", "--array=1-120", "-o", "/dev/null", "--wrap", "true").strip()
    run = sweeper("run", "--tiers", "100", "--existing", "--yes", env=cluster.env).exits(0, 2, 3)
    cluster("scancel", array)
    assert run.process.returncode == 2 and "job limit" in run.stderr


def test_doctor_asks_whether_the_cluster_would_take_the_jobs(sweeper, cluster):
    for option, reason in (("--partition=none", "invalid partition"), ("--tiers=200", "job limit")):
        assert reason in sweeper("doctor", "--existing", option, env=cluster.env).exits(3).stdout.lower()


def test_a_script_sees_slurms_usual_dates(sweeper, cluster, tmp_path):
    (tmp_path / "dates.sh").write_text("squeue -h -n theirs -o submitted=%V")
    run = sweeper("run", "--tiers", "1", "--existing", "--yes", "--script", "dates.sh", env=cluster.env).exits(3)
    assert re.search(r"submitted=\d{4}-\d\d-\d\dT", run.file("output.log").read_text())


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_its_jobs_are_cancelled_on_any_exit(sweeper, cluster, remote_dir, number, code):
    options = ("--tiers", "10", "--sleep", "300", "--existing", "--yes")
    sweeper("run", *options, env=cluster.env).until("waiting").signal(number).exits(code)
    program.wait_until(lambda: not program.leftovers(remote_dir))
    assert queue(cluster) == ["theirs"]


@pytest.mark.extended
def test_clean_cancels_the_jobs_of_a_killed_agent_whatever_its_folder(sweeper, cluster, tmp_path):
    folder = ("--remote-dir", tmp_path / "a name with spaces")
    run = sweeper("run", "--tiers", "10", "--sleep", "300", "--existing", "--yes", *folder, env=cluster.env)
    (agent,) = run.until("waiting") and program.mentioning("remote/boot.py")
    run.signal(signal.SIGSTOP)
    os.kill(agent, signal.SIGKILL)
    run.signal(signal.SIGKILL).exits(-9)
    assert len(queue(cluster)) == 11
    sweeper("clean", *folder).exits(0)
    assert queue(cluster) == ["theirs"] and not program.leftovers(folder[1])


@pytest.mark.extended
def test_jobs_that_could_not_be_cancelled_stay_on_the_record_until_clean_has(sweeper, cluster, remote_dir, tmp_path):
    (tmp_path / "bin").mkdir()
    (scancel := tmp_path / "bin/scancel").write_text("#!/bin/sh\necho the controller is down; exit 1")
    scancel.chmod(0o755)
    env = cluster.env | {"PATH": f"{tmp_path}/bin:{cluster.env['PATH']}"}
    run = sweeper("run", "--tiers", "3", "--sleep", "300", "--existing", "--yes", env=env)
    assert "`sweeper clean` tries again" in run.until("waiting").signal(signal.SIGINT).exits(130).stderr
    assert "still in the queue" in sweeper("clean").exits(3).stderr and len(queue(cluster)) == 4
    scancel.unlink()
    sweeper("clean").exits(0)
    assert queue(cluster) == ["theirs"] and not program.leftovers(remote_dir)
