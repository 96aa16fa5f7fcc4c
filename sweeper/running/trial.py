"""One trial, in the five steps of docs/running.md."""

import contextlib
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..base import interrupts
from ..base.errors import ConnectionLost, SweeperError, UsageError
from ..hosts.fleet import Fleet
from ..hosts.host import Host
from ..planning.plan import Plan
from ..results import stacks
from ..results.model import Trial
from ..scenarios.sizing import Workload
from .checks.in_force import SettingsCheck
from .clusters import commands, login
from .clusters.cluster import Cluster, TrialFailure
from .clusters.commands import Command
from .loads.driver import STEP_TIMEOUT_S, Driver
from .progress import Progress

ROOM_INTERVAL_S = 5
KEPT = ["*.log", "jobs.csv", "series.csv", stacks.FILE]


class Assignment(NamedTuple):
    """What sets one of a sweep's trials apart."""

    tier: int
    round: int
    workload: Workload
    served: list[Workload]  # All that its cluster will see.
    version: str
    in_turns: bool
    profiled: bool
    is_first: bool
    settings_check: SettingsCheck
    may_rerun: bool  # If so, a lost connection is raised, and not recorded as a failure.


class LiveTrial:
    def __init__(self, plan: Plan, task: Assignment, cluster: Cluster, fleet: Fleet, progress: Progress) -> None:
        self.files: dict[str, bytes] = {}  # What is kept, by its path in the trial's folder.
        self.has_played = False
        self._plan, self._task, self._cluster, self._fleet, self._progress = plan, task, cluster, fleet, progress
        self._driver = Driver(cluster, fleet, task.tier)
        self._clock_offsets: list[float] = []
        self._hook_timeout_s = plan.load.timeout or STEP_TIMEOUT_S
        self._began = time.monotonic()
        self._fields: dict[str, Any] = {"status": "ok", "started": datetime.now(UTC)}

    @property
    def is_ok(self) -> bool:
        return bool(self._fields["status"] == "ok")

    def share_fate_of(self, other: "LiveTrial") -> None:
        """An interrupt or a host's fault ends every unfinished trial on the hosts."""
        if (
            self.is_ok
            and "metrics" not in self._fields
            and (other._fields["status"] == "interrupted" or other._fields.get("host_fault"))
        ):
            self._fields |= {
                key: other._fields[key] for key in ("status", "reason", "host_fault") if key in other._fields
            }

    def run(self) -> Trial:
        with self.noting_failure():
            self.install()
            self.start()
            self.settle()
            self.play()
            self.collect()
        return self.end()

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._progress.say("interrupted: fetching the logs and removing the cluster")
            self._fields["status"] = "interrupted"
        except TrialFailure as failure:
            self._fields |= {"status": "failed", "reason": str(failure), "host_fault": failure.host_fault}
            self._fields["log_tail"] = failure.log_tail or None
        except SweeperError as error:
            if isinstance(error, UsageError) or (isinstance(error, ConnectionLost) and self._task.may_rerun):
                raise
            self._fields |= {"status": "failed", "reason": str(error), "host_fault": True}

    def install(self) -> None:
        if not self._fleet.is_whole:
            self._fleet.reconnect()
        self._fields["load"] = self._fleet.each(lambda host: round(host.agent.load(), 2))
        if not self._cluster.is_up:
            self._progress.show("starting the cluster")
            self._cluster.install()

    def start(self) -> None:
        plan, task, cluster = self._plan, self._task, self._cluster
        try:
            if not cluster.is_up:
                jobs, lifetime_s = sum(each.jobs for each in task.served), sum(each.timeout_s for each in task.served)
                cluster.start(task.workload, jobs, lifetime_s, task.version)
        finally:
            self._fleet.each(self._arrange_after_commands)
        task.settings_check.note(cluster)
        self._driver.instruct(plan, task.workload, task.in_turns, task.profiled)
        self._clock_offsets = self._fleet.clock_offsets()
        if plan.mode == "existing":
            self._require_room()
            self._driver.cancel_after_trial()
        for command in plan.scenario.before:
            self._progress.show(f"running the before command `{command}`")
            self._run_everywhere("before", command, self._hook_timeout_s, f"the before command `{command}`")

    def settle(self) -> None:
        plan = self._plan
        if plan.load.settle and plan.mode != "existing":
            self._progress.show("flushing the disk and settling")
            self._run_everywhere("settle", f"sync -f .; sleep {plan.load.settle:f}", STEP_TIMEOUT_S + plan.load.settle)

    def play(self) -> None:
        if self._plan.script is None:
            self._driver.run("measure")
        else:
            self._run_script(self._plan.script)

    def get_ready(self) -> None:
        """Starts the driver, which then waits for `take_turn`. A trial taken apart calls `play` instead."""
        commands.launch(self._cluster, self._driver.measuring_in_turns())

    def await_end_of_turn(self) -> None:
        try:
            self.has_played = commands.wait(self._cluster, self._driver.measuring_in_turns())
        finally:
            with contextlib.suppress(ConnectionLost):
                self._cluster.pause()

    def take_turn(self) -> None:
        self._cluster.resume()
        self.await_end_of_turn()

    def collect(self) -> None:
        if self._plan.script is None:
            self._progress.show("collecting")
            if self._task.in_turns:
                self._cluster.resume()
            self._fields["metrics"], self._fields["timeline"] = self._driver.summarize(self._clock_offsets)
            for warning in self._driver.warnings():
                self._progress.warn(warning)
        else:
            self._fields["metrics"] = self._driver.parse("script.log")
        self._fields["clock_offsets_s"] = [round(offset, 4) for offset in self._clock_offsets]

    def end(self) -> Trial:
        """Fetches the logs, whatever became of the trial."""
        if self._fields["status"] == "failed" and self._clock_offsets and self._plan.script is None:
            self._progress.show("saving what is known of the jobs")
            self._driver.salvage(self._clock_offsets)
        self.files = {name: data for each in self._fleet.each(self._files_of) for name, data in each.items()}
        label, duration_s = self._cluster.variant.label, round(time.monotonic() - self._began, 3)
        return Trial(build=label, tier=self._task.tier, round=self._task.round, duration_s=duration_s, **self._fields)

    def clean_up(self) -> dict[str, bytes]:
        """Comes after saving, since the after commands may take long. Returns the files that the scenario keeps."""
        status, minutes = self._fields["status"], self._plan.on_failure.keep_cluster
        if status == "failed" and minutes and not self._task.profiled and self._fleet.is_whole:
            self._cluster.keep(minutes * 60)
            return self._kept_files()
        stays_warm = status == "ok" and self._plan.mode == "warm"
        if stays_warm or self._plan.scenario.keep:
            self._cluster.end_trial()
        files = self._kept_files()
        if not stays_warm:
            self._cluster.end()
        return files

    def _kept_files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for host in self._fleet.hosts if self._plan.scenario.keep else []:
            with contextlib.suppress(SweeperError):
                fetched = self._cluster.logs.masked(host.fetch(self._driver.path(host), self._plan.scenario.keep))
                files |= {f"host-{host.index + 1}/{name}": data for name, data in fetched.items()}
        if self._plan.scenario.keep and self.is_ok and not files:
            self._progress.warn(f"no file matched the scenario's keep: {', '.join(self._plan.scenario.keep)}")
        return files

    def _arrange_after_commands(self, host: Host) -> None:
        place, env = self._driver.real_path(host), self._cluster.env(host)
        with contextlib.suppress(ConnectionLost):  # The next request reports it, or already has.
            host.agent.write({}, [place], {})
            for command in self._plan.scenario.after:
                title = f"the after command `{command}`"
                argv = ["/bin/sh", "-c", command]
                host.agent.run_after_trial(self._cluster.folder, title, argv, env, place, self._hook_timeout_s)

    def _run_everywhere(self, name: str, command: str, timeout_s: float, title: str = "") -> None:
        argv = ["/bin/sh", "-c", command]
        commands.run(self._cluster, Command(name, argv, self._driver.folder, timeout_s, everywhere=True, title=title))

    def _require_room(self) -> None:
        """The largest tier is refused before a small one loads the cluster. Later, ended jobs may be in the way."""
        task = self._task
        needed = max(task.workload.jobs, *self._plan.tiers) if task.is_first else task.workload.jobs
        deadline = time.monotonic() + task.workload.timeout_s
        while (room := self._driver.room()) is not None and room < needed:
            problem = login.does_not_fit(needed, room)
            if task.is_first or time.monotonic() > deadline:
                raise (UsageError if task.is_first else SweeperError)(problem)
            self._progress.show("waiting for the cluster to forget ended jobs")
            interrupts.sleep(ROOM_INTERVAL_S)

    def _run_script(self, script: bytes) -> None:
        load, driver, first = self._plan.load, self._driver, self._fleet.hosts[0]
        timeout_s = self._task.workload.timeout_s
        driver.write({"script": script})
        if self._cluster.deployment.client:
            driver.run("ready")
        self._progress.show("running the script")
        program = [*["/bin/bash"] * (not script.startswith(b"#!")), driver.path(first, "script")]
        arguments = [str(self._task.tier), f"{load.sleep:f}".rstrip("0").rstrip("."), str(load.parallel)]
        env = {"PERF_JOB_NAME": driver.job_name, "TMPDIR": driver.path(first), "DRAIN_TIMEOUT": f"{timeout_s:.0f}"}
        commands.run(self._cluster, Command("script", program + arguments, driver.folder, timeout_s, env))

    def _files_of(self, host: Host) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        with contextlib.suppress(SweeperError):
            own = self._cluster.logs.masked(host.fetch(self._driver.path(host), KEPT))
            own = {name: data for name, data in own.items() if data}
            if host.index == 0:
                steps = [own.pop(f"{step}.log", b"") for step in ("ready", "room", "measure", "summarize", "script")]
                tables = {name: own.pop(name) for name in list(own) if name.endswith((".csv", stacks.FILE))}
                files = {"output.log": b"".join(steps)} | tables
            files |= {
                f"host-{host.index + 1}/{name}": data for name, data in (own | self._cluster.logs.files(host)).items()
            }
        return files
