"""--existing at a site with two real clusters. On each, the account holds jobs that are not sweeper's."""

import re
import shutil
import subprocess

import pytest

from ..rigs import site, slurm
from ..rigs.network import Network
from ..rigs.program import wait_until

RUN = ("run", "--existing", "--yes", "--tiers", "3")


@pytest.fixture(scope="module")
def clusters(slurm_build, tmp_path_factory):
    with (
        Network(tmp_path_factory.mktemp("network")) as network,
        network.entered(),
        site.running(slurm_build, tmp_path_factory.mktemp("site")) as both,
    ):
        # Every number that beta gives out in these tests is a held job on alpha.
        for cluster, count in zip(both, (60, 1), strict=True):
            for _ in range(count):
                cluster("sbatch", "-H", "-J", "theirs", "-o", "/dev/null", "--wrap", "true")
        yield both


def queues(clusters):
    return [cluster("squeue", "-h", "-o", "%j %r").splitlines() for cluster in clusters]


UNTOUCHED = [["theirs JobHeldUser"] * 60, ["theirs JobHeldUser"]]


def with_sbatch(cluster, folder, script):
    """The cluster's environment, with a site's own sbatch before the real one."""
    (folder / "sbatch").write_text(f"#!/bin/bash\nreal={shutil.which('sbatch', path=cluster.env['PATH'])}\n{script}\n")
    (folder / "sbatch").chmod(0o700)
    return cluster.env | {"PATH": f"{folder}:{cluster.env['PATH']}"}


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        (["--submit-arg=--clusters=beta"], {"SLURM_CLUSTERS": "alpha"}),
        ([], {"SBATCH_CLUSTERS": "beta"}),
        ([], {"SBATCH_CLUSTERS": "alpha", "SLURM_CLUSTERS": "beta"}),
    ],
)
def test_every_call_goes_where_the_accounts_own_sbatch_would(sweeper, clusters, options, variables):
    alpha = clusters[0]
    own = ["env", *map("=".join, variables.items()), "sbatch", *(each.partition("=")[2] for each in options)]
    assert alpha(*own, "--parsable", "-o", "/dev/null", "--wrap", "true").strip().endswith(";beta")
    run = sweeper(*RUN, *options, env=alpha.env | variables).exits(0)
    assert run.metrics["COMPLETED"] == 3 and run.results["setup"]["cluster"] == "beta" and "beta" in run.stdout
    assert run.metrics["SUBMITJOB_RPC_COUNT_DELTA"] == 3
    assert queues(clusters) == UNTOUCHED and "sweeper" not in alpha("squeue", "-t", "all", "-o", "%j")


def test_jobs_that_a_wrapper_sends_to_another_cluster_are_cancelled_there(sweeper, clusters, tmp_path):
    run = sweeper(*RUN, env=with_sbatch(clusters[0], tmp_path, 'exec $real -M beta "$@"')).exits(3)
    assert "--submit-arg=--clusters=beta" in run.trials[0]["reason"] and queues(clusters) == UNTOUCHED


def test_ids_from_a_cluster_that_sbatch_does_not_name_are_never_released(sweeper, clusters, tmp_path):
    alpha, beta = clusters
    run = sweeper(*RUN, env=with_sbatch(alpha, tmp_path, f'SLURM_CONF={beta.env["SLURM_CONF"]} $real "$@"')).exits(3)
    (name,) = {line.split()[0] for line in queues(clusters)[1]} - {"theirs"}
    beta("scancel", "-n", name)
    assert f"alpha has no such job named {name}" in run.trials[0]["reason"] and queues(clusters) == UNTOUCHED


def test_tools_that_only_a_login_shell_finds_are_used(clusters, slurm_build, network, tmp_path):
    host = network.add(user="root", shell="/bin/bash")
    assert "sbatch is not on the account's PATH" in network.sweeper(tmp_path, "doctor", "--existing").exits(3).stdout
    with host.entered(), slurm.running(slurm_build) as cluster:
        exports = "".join(f"export {name}={cluster.env[name]}\n" for name in ("PATH", "LD_LIBRARY_PATH", "SLURM_CONF"))
        host.path("/etc/profile.d/slurm.sh").write_text(f"echo Welcome\n{exports}")
        network.sweeper(tmp_path, "doctor", "--existing").exits(0)
        assert network.sweeper(tmp_path, *RUN).exits(0).metrics["COMPLETED"] == 3


def test_a_node_that_is_powered_down_takes_jobs_and_its_boot_is_warned_of(clusters, sweeper, slurm_build):
    saving = {"SuspendProgram": "/bin/true", "ResumeProgram": "/bin/true", "SuspendTime": "600", "SuspendTimeout": "1"}
    with slurm.running(slurm_build, **saving) as cluster:

        def await_state(pattern):
            wait_until(lambda: re.fullmatch(pattern, cluster("sinfo", "-h", "-o", "%T").strip()))

        slurmd = cluster.daemons.pop()
        slurmd.terminate()
        slurmd.wait()
        cluster("scontrol", "update", "nodename=n1", "state=power_down")
        await_state("idle~")
        run = sweeper(*RUN, env=cluster.env)
        await_state(r"\w+#")
        cluster.daemons.append(subprocess.Popen([*slurmd.args, "-b"], env=cluster.env, stderr=subprocess.DEVNULL))
        assert run.exits(0).metrics["COMPLETED"] == 3 and "their boot is in the figures" in " ".join(run.stdout.split())
