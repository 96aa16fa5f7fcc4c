"""The bare loads. Each starts a cluster of one build, and returns what a unit of its work cost.

The first line of a load's docstring is shown as what was measured.
"""

import re
import time
from pathlib import Path

from tests.rigs.program import wait_until

from . import clusters

JOB = ("--chdir=/tmp", "--output=/dev/null", "--wrap=true")


def cpu_ms_a_call(cluster: clusters.Cluster, calls: int, *argv: str) -> float:
    cluster.run(*argv)
    before = cluster.controller_cpu_ms()
    for _ in range(calls):
        cluster.run(*argv)
    return (cluster.controller_cpu_ms() - before) / calls


def wall_ms_a_call(cluster: clusters.Cluster, calls: int, *argv: str) -> float:
    cluster.run(*argv)
    began = time.monotonic()
    for _ in range(calls):
        cluster.run(*argv)
    return 1000 * (time.monotonic() - began) / calls


def list_queue(prefix: Path) -> float:
    """Controller CPU ms to list 3,000 held jobs"""
    cluster = clusters.slurm(prefix, nodes=1)
    for _ in range(3000):
        cluster.run("sbatch", "--hold", *JOB)
    return cpu_ms_a_call(cluster, 20, "squeue")


def list_nodes(prefix: Path) -> float:
    """Controller CPU ms to list 5,000 nodes"""
    return cpu_ms_a_call(clusters.slurm(prefix, nodes=5000), 100, "sinfo")


def place_one_node_jobs(prefix: Path) -> float:
    """Controller CPU ms to place a one-node job on 5,000 nodes"""
    return cpu_ms_a_call(clusters.slurm(prefix, nodes=5000), 100, "sbatch", "--test-only", "--nodes=1", *JOB)


def place_many_node_jobs(prefix: Path) -> float:
    """Controller CPU ms to place a four-node job on 5,000 nodes"""
    return cpu_ms_a_call(clusters.slurm(prefix, nodes=5000), 50, "sbatch", "--test-only", "--nodes=4", *JOB)


def show_named_nodes(prefix: Path) -> float:
    """Wall ms for scontrol to show 200 named nodes of 1,000"""
    return wall_ms_a_call(clusters.slurm(prefix, nodes=1000), 10, "scontrol", "show", "nodes", "n[1-200]")


def reconfigure(prefix: Path) -> float:
    """Wall ms from a reconfigure to the controller's next answer"""
    cluster, calls = clusters.slurm(prefix, nodes=1), 4
    began = time.monotonic()
    for _ in range(calls):
        cluster.run("scontrol", "reconfigure")
        cluster.run("sdiag")
    return 1000 * (time.monotonic() - began) / calls


def update_partition(prefix: Path) -> float:
    """Controller MiB after 600 updates of a partition's 500 nodes"""
    cluster = clusters.slurm(prefix, nodes=1000)
    # The partition takes the odd and the even nodes in turn, so that no range can shorten its list.
    halves = [",".join(f"n{number}" for number in range(first, 1001, 2)) for first in (1, 2)]
    Path("updates").write_text("".join(f"update PartitionName=main Nodes={half}\n" for half in halves) * 300)
    cluster.run("sh", "-c", "scontrol < updates")
    return cluster.controller_memory_mib()


def submit_behind_singletons(prefix: Path) -> float:
    """Controller CPU ms to test a job behind a chain of 1,000 singleton jobs"""
    cluster = clusters.slurm(prefix, nodes=1)
    cluster.run("sbatch", "--hold", "--job-name=chain", *JOB)
    for _ in range(1000):
        cluster.run("sbatch", "--dependency=singleton", "--job-name=chain", *JOB)
    # To learn whether a new job comes first, the controller tests the dependencies of each pending job.
    return cpu_ms_a_call(cluster, 50, "sbatch", "--test-only", *JOB)


def submit_to_nodes_listed_singly(prefix: Path) -> float:
    """Controller CPU ms to accept a job on 3,000 like nodes that have a line each in slurm.conf"""
    cluster, conf = clusters.slurm(prefix, nodes=3000), Path("slurm.conf")
    lines = [line for line in conf.read_text().splitlines() if not line.startswith("NodeName=")]
    lines += [f"NodeName=n{number} NodeAddr=127.0.0.1 CPUs=64 State=CLOUD" for number in range(1, 3001)]
    conf.write_text("\n".join(lines) + "\n")
    cluster.run("scontrol", "reconfigure")  # A controller in the foreground keeps its process id.
    cluster.run("sdiag")
    # Neither a held job nor --test-only gets as far as the sets of nodes, but a job that begins later does.
    return cpu_ms_a_call(cluster, 60, "sbatch", "--begin=now+1hour", "--nodes=1", *JOB)


def list_queue_by_user(prefix: Path) -> float:
    """Wall ms for squeue to list 2,000 held jobs in the order of their users"""
    cluster = clusters.slurm(prefix, nodes=1)
    # Slurm never looks up the name of root, so the jobs belong to two of Debian's standard accounts.
    for user in ("daemon", "bin") * 1000:
        cluster.run("sbatch", "--hold", f"--uid={user}", *JOB)
    return wall_ms_a_call(cluster, 10, "squeue", "--sort=u")


def start_spur_jobs(prefix: Path) -> float:
    """Scheduling cycle ms for each of 100 jobs started"""
    cluster, jobs = clusters.spur(prefix, cpus=128), 100

    def counter(name: str) -> int:
        return int(re.findall(rf"{re.escape(name)}\s*:\s*(\d+)", cluster.run("spur", "sdiag"))[0])

    before_us = counter("Cycle total (us)")
    for _ in range(jobs):
        cluster.run("spur", "sbatch", *JOB)
    wait_until(lambda: counter("COMPLETED") == jobs)
    return (counter("Cycle total (us)") - before_us) / 1000 / jobs
