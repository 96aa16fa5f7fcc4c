"""What would stop a run, doctor names first."""

from ..rigs import slurm
from ..rigs.network import sh


def test_a_library_check_that_cannot_run_is_said(network, tmp_path):
    host = network.add()
    sh(f"nsenter --mount --target {host.sshd.pid} mount --bind /dev/null /usr/bin/ldd")
    assert "libraries were not checked" in network.sweeper(tmp_path, "doctor").exits(0).stdout


def test_a_controller_that_cannot_start_is_a_problem(sweeper, slurm_build, tmp_path):
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", slurmctld="ulimit -c 0; kill -ILL $$")
    assert "slurmctld does not run there" in sweeper("doctor", "--build", build).exits(3).stdout
