import json
import secrets
from dataclasses import asdict, replace

from ...base import concurrency
from ...base.errors import UsageError
from ...hosts.host import Host
from ...remote import spec
from ...results import block, checks
from ...results.metrics import path_name
from ...results.model import Focus
from ...scenarios.sizing import Workload
from ..clusters import commands
from ..clusters.cluster import Cluster, TrialFailure
from ..clusters.commands import Command

STEP_TIMEOUT_S = 600
CALLS_BETWEEN_REPORTS = 10  # A driver that is still at work waits for no more than this many.


class Driver:
    """The driver runs on the first host, in a folder of the trial's own within the cluster's."""

    def __init__(self, cluster: Cluster, tier: int, workload: Workload) -> None:
        self.job_name = f"sweeper_{secrets.token_hex(5)}"
        self.folder = self.job_name.replace("sweeper_", "trial-")
        self.tier, self.workload, self._cluster, self._fleet = tier, workload, cluster, cluster.fleet
        self._step_timeout_s = max(STEP_TIMEOUT_S, CALLS_BETWEEN_REPORTS * cluster.plan.load.call_timeout)

    @property
    def _first(self) -> Host:
        return self._fleet.hosts[0]

    def path(self, host: Host, name: str = "") -> str:
        return self._cluster.path(host, f"{self.folder}/{name}")

    def real_path(self, host: Host) -> str:
        """The short path means nothing in a job's PID namespace, or once the agent is dead."""
        return f"{host.directory}/{self._cluster.folder}/{self.folder}"

    def write(self, files: dict[str, bytes]) -> None:
        self._first.agent.write({self.path(self._first, name): data for name, data in files.items()}, [], {})

    def instruct(self, in_turns: bool, focus: Focus | None) -> None:
        cluster, plan, workload = self._cluster, self._cluster.plan, self.workload
        deployment, load = cluster.deployment, plan.load

        def directory(at: int | None) -> str:
            return "" if at is None else self.real_path(self._fleet.hosts[at])

        submit_hosts, endpoint = self._fleet.submit_hosts, None
        if names := [host.name for host in submit_hosts]:
            endpoint = spec.DriverEndpoint(self._first.address, cluster.driver_port, secrets.token_hex(16), names)
        nodes = zip(cluster.nodes, workload.node_units, strict=True)
        made = spec.Spec(
            directory=directory(0),
            client=deployment.client or {},
            job_name=self.job_name,
            tier=self.tier,
            sleep_s=load.sleep,
            parallel=load.parallel,
            interval_s=load.interval,
            call_timeout_s=load.call_timeout,
            shared=not plan.deploys,
            nodes=[spec.Node(node.name, directory(node.host), units, node.cpus) for node, units in nodes],
            daemons=cluster.watched,
            classes=workload.classes,
            phases=workload.phases,
            figures={name: figure.pattern for name, figure in plan.scenario.figures.items()},
            prometheus_url=load.prometheus_url or deployment.prometheus_url,
            prometheus_series=load.prometheus_series,
            in_turns=in_turns,
            profiled_phases=(focus.phases or self._played_phases()) if focus and not focus.path else [],
            profiled_path=path_name(focus.path) if focus and focus.path else None,
            most_wait_s=plan.most_wait_s,
            driver_endpoint=endpoint,
            speedup=workload.speedup,
            clock_speed=plan.replay.clock_speed if plan.replay else 1,
            path_classes=workload.path_classes,
            paths=workload.paths,
            kept_open=plan.kept_open,
        )
        self.write({"spec.json": json.dumps(asdict(made)).encode()})
        concurrency.each(
            lambda host: self._start_submitter(host, replace(made, directory=directory(host.index))), submit_hosts
        )

    def _played_phases(self) -> list[str]:
        with_jobs = {each.name for each in self.workload.classes if each.count}
        return [phase.name for phase in self.workload.phases if with_jobs.intersection(phase.classes)]

    def _start_submitter(self, host: Host, made: spec.Spec) -> None:
        cluster, path = self._cluster, self.path(host, "submitter.json")
        host.agent.write({path: json.dumps(asdict(made)).encode()}, [], {})
        argv = host.module_argv("remote.driver.submitter", path, str(self._fleet.submit_hosts.index(host)))
        env = cluster.env(host) | {"PYTHONPATH": host.short_path}
        host.agent.start(cluster.folder, "task/submitter", argv, env, self.path(host), "task", "client")

    def run(self, step: str) -> None:
        commands.run(self._cluster, self.command(step))

    def room(self) -> int | None:
        """Returns how many more jobs the cluster takes, if it has a limit."""
        self.run("room")
        room = self._cluster.logs.tail(self._first, f"{self.folder}/room.log").rpartition("ROOM=")[2]
        return max(0, int(room)) if room.lstrip("-").isdigit() else None

    def cancel_after_trial(self) -> None:
        first = self._first
        argv = first.module_argv("remote.driver", "cancel", f"{self.real_path(first)}/spec.json")
        first.agent.run_after_trial(
            self._cluster.folder, "cancelling the jobs", argv, self._cluster.env(first), first.directory
        )

    def parse(self, log: str, from_script: bool) -> dict[str, float]:
        try:
            blocks = block.parse_log(self.read(log), "output.log")
            if len(blocks) != 1:
                raise UsageError(
                    f"the script printed {len(blocks) or 'no'} KEY=VALUE blocks that start at TIER_N=; one is needed"
                )
            if blocks[0]["TIER_N"] != self.tier:
                raise UsageError(f"the script's block is for tier {blocks[0]['TIER_N']:g}, not {self.tier}")
            if reason := checks.shortfall(blocks[0], from_script):
                raise UsageError(reason)
        except UsageError as error:
            raise TrialFailure(str(error), self._cluster.logs.tail(self._first, f"{self.folder}/{log}")) from None
        return blocks[0]

    def read(self, name: str) -> str:
        return self._first.fetch(self.path(self._first), [name], whole=True).get(name, b"").decode(errors="replace")

    def command(self, step: str) -> Command:
        argv = self._first.module_argv("remote.driver", step, self.path(self._first, "spec.json"))
        env = {"PYTHONPATH": self._first.short_path}
        return Command(step, argv, self.folder, self._step_timeout_s, env, title=f"the driver's {step} step")
