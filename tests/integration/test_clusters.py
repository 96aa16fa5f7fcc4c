"""Several clusters on one host, and several sweeps under one lease."""

import contextlib
import re
from pathlib import Path

import pytest

from sweeper.base.options import HostOptions
from sweeper.planning.settings import gather
from sweeper.running import entry
from sweeper.running.checks import preflight
from sweeper.running.clusters import commands
from sweeper.running.clusters.commands import Command
from sweeper.running.clusters.deployed import Fresh
from sweeper.running.output.outdir import OutDir
from sweeper.running.progress import Progress
from sweeper.running.sweep import Sweep
from sweeper.schedulers.deployment import Daemon, Service
from sweeper.schedulers.slurm import Slurm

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
    host, workloads = fleet.hosts[0], preflight.workloads(plan, fleet)

    def telling():
        return {pid for pid, name in program.started_by_sweeper().items() if name in ("slurmctld", "munged", "sleep")}

    @contextlib.contextmanager
    def running():
        before = telling()
        cluster = Fresh(plan, plan.variants[0], fleet, progress)
        with contextlib.ExitStack() as stack:
            stack.callback(cluster.end)
            cluster.install()
            cluster.start(2, workloads, version)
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


def test_a_new_service_gets_its_port_files_and_settings_and_is_watched(held, monkeypatch):
    def daemon(place):
        argv = [place.host.machine.python, "-u", "-m", "http.server", "-b", place.host.address, str(place.ports[0])]
        return Daemon(place, argv, port=place.ports[0], files={"ledger.conf": "plain"})

    def settings(cluster):
        return {"AccountingStoragePort": str(cluster.ports_of("ledger")[0])}

    plan, fleet, progress = held
    service = Service("ledger", "accounting", daemon, ports=1, configs=["ledger.conf"], settings=settings)
    monkeypatch.setattr(Slurm, "services", (service, *Slurm.services))
    out = OutDir(Path("out"), False, progress.redactor)
    Sweep(plan, fleet, out, progress).run()
    (folder,) = Path("out/trials").iterdir()
    port = re.search(r"port (\d+)", (folder / "host-1/ledger.log").read_text())[1]
    assert f"AccountingStoragePort={port}\n" in (folder / "host-1/slurm.conf").read_text()
    assert (folder / "host-1/ledger.conf").read_text() == "plain"
    assert out.results.trials[0].status == "ok" and "ledger" in (folder / "series.csv").read_text().splitlines()[0]
