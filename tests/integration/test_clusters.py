"""Several clusters on one host, and several sweeps under one lease."""

import contextlib
from pathlib import Path

import pytest

from sweeper.base.options import HostOptions
from sweeper.planning.settings import gather
from sweeper.running import entry
from sweeper.running.checks import preflight
from sweeper.running.clusters import commands
from sweeper.running.clusters.cluster import Cluster
from sweeper.running.clusters.commands import Command
from sweeper.running.output.outdir import OutDir
from sweeper.running.progress import Progress
from sweeper.running.sweep import Sweep

from ..rigs import program


@pytest.fixture
def held(remote_dir):
    settings, progress = gather({"tiers": "2", "settle": 0, "remote_dir": str(remote_dir)}), Progress(quiet=True)
    with (
        entry.planned(settings, progress) as plan,
        preflight.leased(plan, settings.only(HostOptions), progress) as fleet,
    ):
        yield plan, fleet, progress
    assert program.leftovers(remote_dir) == []


def test_a_cluster_ends_its_own_processes_and_no_others(held):
    plan, fleet, progress = held
    version = preflight.prepare(plan, fleet, progress, None)[0].builds[0].version
    host, workload = fleet.hosts[0], preflight.workloads(plan, fleet)[2]

    def telling():
        return {pid for pid, name in program.started_by_sweeper().items() if name in ("slurmctld", "munged", "sleep")}

    @contextlib.contextmanager
    def running():
        before = telling()
        with Cluster(plan.scheduler, plan.variants[0], fleet, progress, 1) as cluster:
            cluster.install()
            cluster.start(workload, 2, 60, version)
            commands.run(cluster, Command("detach", ["/bin/sh", "-c", "setsid sleep 300 &"], "", 10))
            program.wait_until(lambda: len(telling() - before) == 3)
            yield cluster, telling() - before

    with running() as (outer, outer_pids):
        with running() as (inner, inner_pids):
            assert telling() == inner_pids | outer_pids
        assert telling() == outer_pids
        assert Path(outer.path(host)).exists() and not Path(inner.path(host)).exists()
        commands.run(outer, Command("ping", ["/bin/sh", "-c", "scontrol ping"], "", 10))
    assert not telling()


def test_one_lease_serves_many_sweeps(held):
    plan, fleet, progress = held
    since = fleet.hosts[0].agent.lease_holder().since
    for name in ("first", "second"):
        out = OutDir(Path(name), False, progress.redactor)
        Sweep(plan, fleet, out, progress).run()
        assert [trial.metrics["COMPLETED"] for trial in out.results.trials] == [2]
    assert fleet.hosts[0].agent.lease_holder().since == since
