"""One trial on a running cluster: run the script, and turn what it printed into metrics."""

import contextlib
import json
import secrets
import time
from dataclasses import asdict
from typing import Any

from ..base import interrupts
from ..base.errors import ConnectionLost, SweeperError, UsageError
from ..hosts.fleet import Fleet
from ..hosts.host import Host
from ..planning.plan import Plan
from ..results import block, suite
from ..results.model import Phase
from ..scenarios.sizing import Workload
from .cluster import Cluster, TrialFailure
from .progress import Progress

STEP_TIMEOUT_S = 600
ROOM_INTERVAL_S = 5
KEPT = ["*.log", "jobs.csv", "series.csv", "timeline.json"]
GATHERED = ["stamps.*", "job.*.log", "usage"]


class Measurement:
    def __init__(
        self,
        plan: Plan,
        fleet: Fleet,
        cluster: Cluster,
        progress: Progress,
        tier: int,
        workload: Workload,
        is_first: bool,
    ) -> None:
        self.offsets: list[float] = []
        self._plan, self._fleet, self.cluster, self._progress = plan, fleet, cluster, progress
        self._tier, self._workload, self._is_first = tier, workload, is_first
        self._first = fleet.hosts[0]
        self._job_name = f"sweeper_{secrets.token_hex(5)}"
        self._folder = f"trial-{self._job_name[8:]}"

    def promise_after_commands(self) -> None:
        """The agents run these themselves, so that they run even if sweeper is killed."""

        def promise(host: Host) -> None:
            place, env = self._path(host), self.cluster.env(host)
            commands = [
                self._promised(f"the after command `{command}`", ["/bin/sh", "-c", command], env) | {"cwd": place}
                for command in self._plan.scenario.after
            ]
            with contextlib.suppress(ConnectionLost):  # The next request reports it, or already has.
                host.session.call("write", files={}, folders=[place])
                host.session.call("promise", commands=commands, fixed_paths=[])

        if self._plan.scenario.after:
            self._fleet.each(promise)

    def run(self) -> tuple[dict[str, float], list[Phase]]:
        self._prepare()
        for command in self._plan.scenario.before:
            self.cluster.run("before", ["/bin/sh", "-c", command], self._folder, STEP_TIMEOUT_S, {}, everywhere=True)
        self._settle()
        if self._plan.script is not None:
            return self._run_script(), []
        self._drive("measure", None)
        self._progress.show("collecting")
        self._gather()
        self._drive("summarize", STEP_TIMEOUT_S)
        metrics = self._parse("summarize.log")
        timeline = self._first.session.fetch(self._path(self._first), ["timeline.json"])["timeline.json"]
        return metrics, [Phase(**phase) for phase in json.loads(timeline)]

    def files(self) -> dict[str, bytes]:
        """What is kept, by its path in the trial's folder. As much as can still be had."""
        return {name: data for each in self._fleet.each(self._files_of) for name, data in each.items()}

    def _files_of(self, host: Host) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        with contextlib.suppress(SweeperError):
            own = self.cluster.masked(host.session.fetch(self._path(host), KEPT))
            own = {name: data for name, data in own.items() if data and name != "timeline.json"}
            if host.index == 0:
                raw = [own.pop(f"{step}.log", b"") for step in ("ready", "room", "measure", "summarize", "script")]
                files = {"output.log": b"".join(raw)} | {
                    name: own.pop(name) for name in list(own) if name.endswith(".csv")
                }
            files |= {f"host-{host.index + 1}/{name}": data for name, data in (own | self.cluster.files(host)).items()}
        return files

    def _path(self, host: Host, name: str = "") -> str:
        return self.cluster.path(host, f"{self._folder}/{name}")

    def _prepare(self) -> None:
        cluster, first = self.cluster, self._first
        files = {self._path(first, "spec.json"): json.dumps(self._spec())}
        if self._plan.script is not None:
            files[self._path(first, "script")] = self._plan.script
        cluster.each(
            lambda host: host.session.call("write", files=files if host is first else {}, folders=[self._path(host)])
        )
        self.offsets = self._fleet.clock_offsets()
        if self._plan.mode == "existing":
            self._require_room()
            cancel = self._promised(
                "cancelling the jobs", self._driver("cancel"), cluster.env(first) | self._driver_env()
            )
            first.session.call("promise", commands=[cancel], fixed_paths=[])

    def _settle(self) -> None:
        """Of the ways to cut noise that benchmarks/noise.py tries, this is the one that helps."""
        load = self._plan.load
        if load.settle and self._plan.mode != "existing":
            argv = ["/bin/sh", "-c", f"sync -f .; sleep {load.settle:f}"]
            self.cluster.run("settle", argv, self._folder, STEP_TIMEOUT_S + load.settle, {}, everywhere=True)

    def _require_room(self) -> None:
        """The largest tier is refused before a small one loads the cluster. Later, ended jobs may be in the way."""
        needed = max(self._workload.jobs, *self._plan.tiers) if self._is_first else self._workload.jobs
        deadline = time.monotonic() + self._workload.timeout_s
        while True:
            self._drive("room", STEP_TIMEOUT_S)
            room = self.cluster.tail(self._first, f"{self._folder}/room.log").rpartition("ROOM=")[2]
            if not room.lstrip("-").isdigit() or int(room) >= needed:
                return
            problem = (
                f"tier {needed:,} does not fit: the cluster's job limit leaves room for {max(0, int(room)):,} more"
            )
            if self._is_first or time.monotonic() > deadline:
                raise (UsageError if self._is_first else SweeperError)(problem)
            self._progress.show("waiting for the cluster to forget ended jobs")
            interrupts.sleep(ROOM_INTERVAL_S)

    def _spec(self) -> dict[str, Any]:
        load, deployment, hosts = self._plan.load, self.cluster.deployment, self._fleet.hosts
        nodes = [] if self._plan.mode == "existing" else self._plan.scheduler.nodes([host.machine for host in hosts])
        controllers = {daemon.name for stage in deployment.stages for daemon in stage if daemon.controller}

        def directory(at: int | None) -> str:
            # By its real name: a job may run in a PID namespace, where the plain name means nothing.
            return "" if at is None else f"{hosts[at].directory}/{self.cluster.folder}/{self._folder}"

        return {
            "directory": directory(0),
            "client": deployment.client,
            "job_name": self._job_name,
            "tier": self._tier,
            "sleep_s": load.sleep,
            "parallel": load.parallel,
            "interval_s": load.interval,
            "call_timeout_s": load.call_timeout,
            "shared": self._plan.mode == "existing",
            "nodes": [
                {"name": node.name, "directory": directory(node.host), "units": units}
                for node, units in zip(nodes, self._workload.node_units, strict=True)
            ],
            "daemons": [
                {"name": name, "pid": pid, "controller": name in controllers} for name, pid in self.cluster.pids.items()
            ],
            "classes": list(map(asdict, self._workload.classes)),
            "phases": list(map(asdict, self._workload.phases)),
            "figures": {name: figure.pattern for name, figure in self._plan.scenario.figures.items() if figure.pattern},
            "prometheus_url": load.prometheus_url or deployment.prometheus_url,
            "prometheus_series": load.prometheus_series,
        }

    def _driver(self, step: str) -> list[str]:
        return [
            self._first.machine.python,
            "-S",
            "-X",
            "utf8",
            "-m",
            "remote.driver",
            step,
            self._path(self._first, "spec.json"),
        ]

    def _driver_env(self) -> dict[str, str]:
        return {"PYTHONPATH": self._first.short_path}

    def _drive(self, step: str, timeout_s: float | None) -> None:
        self.cluster.run(step, self._driver(step), self._folder, timeout_s, self._driver_env())

    def _promised(self, name: str, argv: list[str], env: dict[str, str]) -> dict[str, object]:
        return {"name": name, "argv": argv, "env": env, "cwd": "/", "timeout": STEP_TIMEOUT_S}

    def _gather(self) -> None:
        others = self._fleet.hosts[1:]
        if not others:
            return
        fetched = self.cluster.each(lambda host: host.session.fetch(self._path(host), GATHERED) if host.index else {})
        files = {
            f"{at}/{name}": data.decode(errors="replace")
            for at, each in enumerate(fetched)
            for name, data in each.items()
        }
        files["offsets.json"] = json.dumps({host.index: self.offsets[host.index] for host in others})
        self._first.session.call(
            "write", files={self._path(self._first, f"gathered/{name}"): text for name, text in files.items()}
        )

    def _run_script(self) -> dict[str, float]:
        load, script = self._plan.load, self._path(self._first, "script")
        if self.cluster.deployment.client:
            self._drive("ready", STEP_TIMEOUT_S)
        self._progress.show("running the script")
        interpreter = [] if str(self._plan.script).startswith("#!") else ["/bin/bash"]
        argv = [
            *interpreter,
            script,
            str(self._tier),
            f"{load.sleep:f}".rstrip("0").rstrip("."),
            str(load.parallel),
        ]
        env = {
            "PERF_JOB_NAME": self._job_name,
            "TMPDIR": self._path(self._first),
            "DRAIN_TIMEOUT": f"{self._workload.timeout_s:.0f}",
        }
        self.cluster.run("script", argv, self._folder, self._workload.timeout_s, env)
        return self._parse("script.log")

    def _parse(self, log: str) -> dict[str, float]:
        output = self._first.session.fetch(self._path(self._first), [log]).get(log, b"").decode(errors="replace")
        try:
            blocks = block.parse_log(output, "output.log")
            if len(blocks) != 1:
                raise UsageError(
                    f"the script printed {len(blocks) or 'no'} KEY=VALUE blocks that start at TIER_N=; one is needed"
                )
            if blocks[0]["TIER_N"] != self._tier:
                raise UsageError(f"the script's block is for tier {blocks[0]['TIER_N']:g}, not {self._tier}")
            if reason := suite.shortfall(blocks[0], from_script=self._plan.script is not None):
                raise UsageError(reason)
        except UsageError as error:
            raise TrialFailure(str(error), self.cluster.tail(self._first, f"{self._folder}/{log}")) from None
        return blocks[0]
