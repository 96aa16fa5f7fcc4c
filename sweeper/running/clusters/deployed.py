import functools
import itertools
import time
from collections.abc import Mapping

from ...base import interrupts
from ...hosts.host import Host
from ...remote import spec
from ...report.numbers import duration
from ...scenarios.sizing import Workload
from ...schedulers.deployment import ClusterHost, ClusterSpec, Daemon
from .. import profiling
from ..loads.driver import Driver
from .cluster import Cluster, TrialFailure

START_TIMEOUT_S, LONG_TASK_TIMEOUT_S = 120, 3600


class Fresh(Cluster):
    _parts: list[ClusterHost] = []

    def env(self, host: Host) -> dict[str, str]:
        if not self._parts:
            return super().env(host)
        first, part = self._parts[0], self._parts[host.index]
        own = {name: text.replace(first.short_path, part.short_path) for name, text in self.deployment.env.items()}
        return part.env | own

    def install(self) -> None:
        self._parts = self.each(self._install_on)

    def start(self, tier: int, workloads: Mapping[int, Workload], version: str) -> None:
        assert self.variant.build
        scheduler, served = self.plan.scheduler, self._served(tier, workloads)
        self.nodes = scheduler.nodes([host.machine for host in self.fleet.node_hosts])
        cluster = ClusterSpec(
            scheduler.services,
            self._parts,
            self.nodes,
            self.variant.build.layout,
            version,
            self.variant.settings,
            workloads[tier],
            jobs=sum(each.jobs_with_paths for each in served),
            lifetime_s=sum(each.timeout_s for each in served),
            is_profiled=self.is_profiled,
        )
        self.deployment, self.settle_s = scheduler.deploy(cluster), self.plan.load.settle
        if self.fleet.submit_hosts:
            self.driver_port = self._parts[0].ports[-1]  # The services take their ports from the start.
        self.each(functools.partial(self._write_files, cluster.daemons))
        for _, of_service in itertools.groupby(cluster.daemons, lambda daemon: daemon.place.service.name):
            interrupts.check()
            self.started += (daemons := list(of_service))
            self.each(functools.partial(self._start_on, daemons))
        if self.deployment.ready_command:
            self._await_ready_command(self.deployment.ready_command)

    def admit(self, driver: Driver, is_first: bool) -> None:
        """A deployed cluster was made with room for its trials, and takes their jobs with it when it ends."""

    def _served(self, tier: int, workloads: Mapping[int, Workload]) -> list[Workload]:
        """Returns the workloads of all the trials that the cluster may run."""
        return [workloads[tier]]

    def _install_on(self, host: Host) -> ClusterHost:
        assert self.variant.build
        env = host.install(self.variant.build, self.folder)
        count = self.plan.scheduler.needs(host.index, len(self.fleet.node_hosts), 0).ports
        ports = host.agent.reserve_ports(self.folder, count, *self.fleet.port_range(host))
        return ClusterHost(host.machine, host.address, ports, f"{host.directory}/{self.folder}", self.path(host), env)

    def _write_files(self, daemons: list[Daemon], host: Host) -> None:
        own = [daemon for daemon in daemons if daemon.place.at == host.index]
        files = {name: text for daemon in own for name, text in daemon.files.items()}
        if self.deployment.files:
            files |= self.deployment.files[host.index]
        self._write(host, files, sorted({name for daemon in own for name in daemon.folders}))
        if self.deployment.fixed_paths:
            host.agent.remove_at_end(list(self.deployment.fixed_paths))

    def _start_on(self, daemons: list[Daemon], host: Host) -> None:
        own = [daemon for daemon in daemons if daemon.place.at == host.index]
        unneeded: list[str] = []
        for daemon in own:
            env, service = self._parts[host.index].env | dict(daemon.env), daemon.place.service
            pid = host.agent.start(self.folder, daemon.name, daemon.argv, env, self.path(host), "daemon", service.role)
            if daemon.leaves:
                unneeded += [pattern.format(pid=pid) for pattern in daemon.leaves]
                host.agent.remove_at_end(unneeded, True)
            if host.index == 0 and not daemon.place.rank and not service.finishes:
                self.watched.append(spec.Daemon(daemon.name, pid, service.role, host.address, daemon.port))
        began = time.monotonic()
        for daemon in own:
            timeout_s = LONG_TASK_TIMEOUT_S if daemon.long_task else START_TIMEOUT_S
            while not self._is_up(host, daemon):
                interrupts.check()
                if daemon.long_task:
                    self.progress.show(daemon.long_task, f"{duration(time.monotonic() - began)} so far")
                if time.monotonic() > began + timeout_s:
                    reason = f"{daemon.name} on {host.name} did not come up within {timeout_s:,} s"
                    raise TrialFailure(reason, self.logs.tail(host, f"{daemon.name}.log"))
        if unneeded:  # They go now, since an agent that is killed later would leave them.
            host.agent.remove(unneeded)

    def _is_up(self, host: Host, daemon: Daemon) -> bool:
        if daemon.place.service.finishes:
            return self._poll_host(host, "", wait=1).exited.get(daemon.name) == 0
        address = "127.0.0.1" if self.plan.scheduler.most_hosts == 1 else host.address
        if host.agent.is_up(self.folder, daemon.name, daemon.up_path, address, daemon.port):
            return True
        self._poll_host(host, "", wait=0)
        return False

    def _await_ready_command(self, argv: list[str]) -> None:
        first, deadline = self.fleet.hosts[0], time.monotonic() + START_TIMEOUT_S
        while True:
            status, output = first.agent.run(self.folder, argv, self.env(first), 10)
            self.poll("", None)
            if status == 0:
                return
            if time.monotonic() > deadline:
                raise TrialFailure(f"the ready command still failed after {START_TIMEOUT_S} s", output[-2000:])
            interrupts.sleep(0.1)


class Warm(Fresh):
    outlives_a_trial = True

    def _served(self, tier: int, workloads: Mapping[int, Workload]) -> list[Workload]:
        return list(workloads.values()) * (self.plan.rounds.most + profiling.MOST_ROUNDS)
