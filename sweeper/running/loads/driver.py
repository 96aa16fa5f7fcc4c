"""The driver as sweeper sees it: what it is told, its steps, and the block that it or a script prints."""

import contextlib
import json
import re
import secrets
from dataclasses import asdict, replace

from ...base import concurrency
from ...base.errors import SweeperError, UsageError
from ...hosts.fleet import Fleet
from ...hosts.host import Host
from ...planning.plan import Plan
from ...remote import protocol, spec
from ...results import block, checks
from ...results.model import Phase
from ...scenarios.sizing import Workload
from ..clusters import commands
from ..clusters.cluster import Cluster, TrialFailure
from ..clusters.commands import Command

STEP_TIMEOUT_S = 600
CALLS_BETWEEN_REPORTS = 10  # The most that a driver which is still at work could be waiting for.
SAVING_S, SALVAGE_S = 10, 60
GATHERED = ["stamps.*", "job.*.log", protocol.USAGE_FILE]


class Driver:
    """It runs on the first host, in a folder of the trial's own within the cluster's."""

    def __init__(self, cluster: Cluster, fleet: Fleet, tier: int) -> None:
        self.job_name = f"sweeper_{secrets.token_hex(5)}"
        self.folder = self.job_name.replace("sweeper_", "trial-")
        self._cluster, self._fleet, self._tier = cluster, fleet, tier
        self._step_timeout_s: float = STEP_TIMEOUT_S

    @property
    def _first(self) -> Host:
        return self._fleet.hosts[0]

    @property
    def _env(self) -> dict[str, str]:
        return {"PYTHONPATH": self._first.short_path}

    def path(self, host: Host, name: str = "") -> str:
        return self._cluster.path(host, f"{self.folder}/{name}")

    def real_path(self, host: Host) -> str:
        """The short name means nothing in a job's PID namespace, or once the agent is dead."""
        return f"{host.directory}/{self._cluster.folder}/{self.folder}"

    def write(self, files: dict[str, bytes]) -> None:
        self._first.agent.write({self.path(self._first, name): data for name, data in files.items()}, [], {})

    def instruct(self, plan: Plan, workload: Workload, in_turns: bool, profiled: bool) -> None:
        cluster, deployment, load = self._cluster, self._cluster.deployment, plan.load
        self._step_timeout_s = max(STEP_TIMEOUT_S, CALLS_BETWEEN_REPORTS * load.call_timeout)
        controllers = {daemon.name for stage in deployment.stages for daemon in stage if daemon.controller}

        def directory(at: int | None) -> str:
            return "" if at is None else self.real_path(self._fleet.hosts[at])

        submit_hosts, meeting = self._fleet.submit_hosts, None
        if names := [host.name for host in submit_hosts]:
            meeting = spec.Meeting(self._first.address, cluster.meeting_port, secrets.token_hex(16), names)
        nodes = zip(cluster.nodes, workload.node_units, strict=True)
        made = spec.Spec(
            directory=directory(0),
            client=deployment.client or {},
            job_name=self.job_name,
            tier=self._tier,
            sleep_s=load.sleep,
            parallel=load.parallel,
            interval_s=load.interval,
            call_timeout_s=load.call_timeout,
            shared=cluster.variant.build is None,
            nodes=[spec.Node(node.name, directory(node.host), units, node.cpus) for node, units in nodes],
            daemons=[spec.Daemon(name, pid, name in controllers) for name, pid in cluster.pids.items()],
            classes=workload.classes,
            phases=workload.phases,
            figures={name: figure.pattern for name, figure in plan.scenario.figures.items()},
            prometheus_url=load.prometheus_url or deployment.prometheus_url,
            prometheus_series=load.prometheus_series,
            in_turns=in_turns,
            profiled=profiled,
            most_wait_s=plan.most_wait_s,
            meeting=meeting,
            speedup=workload.speedup,
        )
        self.write({"spec.json": json.dumps(asdict(made)).encode()})
        concurrency.each(
            lambda host: self._start_submitter(host, replace(made, directory=directory(host.index))), submit_hosts
        )

    def _start_submitter(self, host: Host, made: spec.Spec) -> None:
        cluster, path = self._cluster, self.path(host, "submitter.json")
        host.agent.write({path: json.dumps(asdict(made)).encode()}, [], {})
        argv = host.module_argv("remote.driver.submitter", path, str(self._fleet.submit_hosts.index(host)))
        env = cluster.env(host) | {"PYTHONPATH": host.short_path}
        host.agent.start(cluster.folder, "task/submitter", argv, env, self.path(host), "task")

    def run(self, step: str) -> None:
        commands.run(self._cluster, self._command(step))

    def measuring_in_turns(self) -> Command:
        return self._command("measure")._replace(kind="task in turns")

    def room(self) -> int | None:
        """How many more jobs the cluster takes, if it has a limit."""
        self.run("room")
        room = self._cluster.logs.tail(self._first, f"{self.folder}/room.log").rpartition("ROOM=")[2]
        return max(0, int(room)) if room.lstrip("-").isdigit() else None

    def cancel_after_trial(self) -> None:
        first = self._first
        argv = first.module_argv("remote.driver", "cancel", f"{self.real_path(first)}/spec.json")
        first.agent.run_after_trial(
            self._cluster.folder, "cancelling the jobs", argv, self._cluster.env(first), first.directory
        )

    def summarize(self, clock_offsets: list[float]) -> tuple[dict[str, float], list[Phase]]:
        self._gather(clock_offsets)
        self.run("summarize")
        return self.parse("summarize.log"), [Phase(**phase) for phase in json.loads(self._read("timeline.json"))]

    def salvage(self, clock_offsets: list[float]) -> None:
        """Writes the tables of a failed trial, if it can. The driver saves what it saw when it is told to end."""
        with contextlib.suppress(SweeperError):
            self._first.agent.stop_tasks(self._cluster.folder, SAVING_S)
        with contextlib.suppress(SweeperError):
            self._gather(clock_offsets)
        with contextlib.suppress(SweeperError):
            env = self._cluster.env(self._first) | self._env
            self._first.agent.run(self._cluster.folder, self._argv("salvage"), env, SALVAGE_S)

    def _gather(self, clock_offsets: list[float]) -> None:
        if others := self._fleet.hosts[1:]:
            fetched = self._cluster.each(
                lambda host: host.fetch(self.path(host), GATHERED, whole=True) if host.index else {}
            )
            files = {f"gathered/{at}/{name}": data for at, each in enumerate(fetched) for name, data in each.items()}
            offsets = json.dumps({host.index: clock_offsets[host.index] for host in others})
            self.write(files | {"gathered/offsets.json": offsets.encode()})

    def warnings(self) -> list[str]:
        """Those of the summary."""
        return re.findall(r"^WARNING: (.*)", self._read("summarize.log"), re.MULTILINE)

    def parse(self, log: str) -> dict[str, float]:
        try:
            blocks = block.parse_log(self._read(log), "output.log")
            if len(blocks) != 1:
                raise UsageError(
                    f"the script printed {len(blocks) or 'no'} KEY=VALUE blocks that start at TIER_N=; one is needed"
                )
            if blocks[0]["TIER_N"] != self._tier:
                raise UsageError(f"the script's block is for tier {blocks[0]['TIER_N']:g}, not {self._tier}")
            if reason := checks.shortfall(blocks[0], from_script=log == "script.log"):
                raise UsageError(reason)
        except UsageError as error:
            raise TrialFailure(str(error), self._cluster.logs.tail(self._first, f"{self.folder}/{log}")) from None
        return blocks[0]

    def _read(self, name: str) -> str:
        return self._first.fetch(self.path(self._first), [name], whole=True).get(name, b"").decode(errors="replace")

    def _command(self, step: str) -> Command:
        title = f"the driver's {step} step"
        return Command(step, self._argv(step), self.folder, self._step_timeout_s, self._env, title=title)

    def _argv(self, step: str) -> list[str]:
        return self._first.module_argv("remote.driver", step, self.path(self._first, "spec.json"))
