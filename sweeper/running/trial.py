import contextlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..base.errors import ConnectionLost, SweeperError, UsageError
from ..hosts.host import Host
from ..remote import protocol
from ..results import stacks
from ..results.model import Trial
from ..scenarios.sizing import Workload
from .checks.in_force import SettingsCheck
from .clusters import commands
from .clusters.cluster import Cluster, TrialFailure
from .clusters.commands import Command
from .loads.driver import STEP_TIMEOUT_S, Driver
from .loads.load import Load
from .loads.profiler import Profiler
from .schedule import Slot

KEPT = ["*.log", "jobs.csv", "series.csv", f"{protocol.PROBE_FILES}/*"]
OUTCOME = ("status", "reason", "host_fault")


class Assignment(NamedTuple):
    slot: Slot
    workloads: Mapping[int, Workload]  # These are of all of the sweep's tiers.
    version: str
    is_first: bool
    settings_check: SettingsCheck
    may_rerun: bool  # If so, a lost connection is raised, and not recorded as a failure.


class LiveTrial:
    def __init__(self, task: Assignment, cluster: Cluster, load_kind: type[Load]) -> None:
        self.files: dict[str, bytes] = {}  # These are kept, each under its path in the trial's folder.
        self.stage: int | None = 0  # The load has come this far, and None means to its end.
        self._task, self._slot, self._cluster = task, task.slot, cluster
        self._plan, self._fleet, self._progress = cluster.plan, cluster.fleet, cluster.progress
        self._driver = Driver(cluster, task.slot.tier, task.workloads[task.slot.tier].with_only(task.slot.paths))
        self._load = load_kind(cluster, self._driver)
        self._profiler = None
        if profiled := task.slot.profiled:
            self._profiler = Profiler(cluster, self._driver, profiled.focus, profiled.period_us)
        self._sampled = stacks.Sampled({})
        self._clock_offsets: list[float] = []
        self._hook_timeout_s = self._plan.load.timeout or STEP_TIMEOUT_S
        self._fields: dict[str, Any] = {"status": "ok", "started": datetime.now(UTC)}
        self._fields["all_paths"] = self._driver.workload.paths == task.workloads[task.slot.tier].paths

    @property
    def is_ok(self) -> bool:
        return bool(self._fields["status"] == "ok")

    def stop_if_hosts_failed(self, other: "LiveTrial") -> None:
        """An interrupt or a host's fault in the other trial ends this one too, unless it has been measured."""
        ends_all = other._fields["status"] == "interrupted" or other._fields.get("host_fault")
        if ends_all and self.is_ok and "metrics" not in self._fields:
            self._fields |= {key: other._fields[key] for key in other._fields.keys() & OUTCOME}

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
        task, cluster = self._task, self._cluster
        try:
            if not cluster.is_up:
                cluster.is_profiled = bool(self._profiler)
                cluster.start(self._slot.tier, task.workloads, task.version)
                cluster.is_up = True
        finally:
            self._fleet.each(self._arrange_after_commands)
        task.settings_check.note(cluster)
        focus = self._slot.profiled.focus if self._slot.profiled else None
        self._driver.instruct(self._slot.in_turns, focus)
        self._clock_offsets = self._fleet.clock_offsets()
        cluster.admit(self._driver, task.is_first)
        for command in self._plan.scenario.before:
            self._progress.show(f"running the before command `{command}`")
            self._run_everywhere("before", command, self._hook_timeout_s, f"the before command `{command}`")

    def settle(self) -> None:
        if seconds := self._cluster.settle_s:
            self._progress.show("flushing the disk and settling")
            self._run_everywhere("settle", f"sync -f .; sleep {seconds:f}", STEP_TIMEOUT_S + seconds)

    def launch(self) -> None:
        """A scenario gets ready and waits for its first turn. A script runs to its end."""
        self._command = self._load.prepare()
        commands.launch(self._cluster, self._command)

    def await_end_of_turn(self) -> None:
        try:
            self.stage = commands.wait(self._cluster, self._command)
        finally:
            if self._slot.in_turns:
                with contextlib.suppress(ConnectionLost):
                    self._cluster.pause()

    def take_turn(self) -> None:
        if self._profiler:
            self._profiler.before_turn(self.stage)
        self._cluster.resume(self._driver.folder)
        self.await_end_of_turn()

    def collect(self) -> None:
        if self._slot.in_turns:
            self._cluster.resume(self._driver.folder)
        if self._profiler:
            self._sampled = self._profiler.finish(self._clock_offsets)
        self._fields |= self._load.collect(self._clock_offsets)
        self._fields["clock_offsets_s"] = [round(offset, 4) for offset in self._clock_offsets]

    def end(self) -> Trial:
        """Fetches the logs, whatever became of the trial."""
        if self._fields["status"] == "failed" and self._clock_offsets:
            self._load.salvage(self._clock_offsets)
        self.files = {name: data for each in self._fleet.each(self._files_of) for name, data in each.items()}
        self.files |= self._sampled.files
        trial = Trial(build=self._cluster.variant.label, tier=self._slot.tier, round=self._slot.round, **self._fields)
        if not self._slot.profiled or not self.is_ok:
            return trial
        profile = stacks.summarize(self._sampled, trial, self._slot.profiled.focus)
        return trial.model_copy(update={"profile": profile})

    def clean_up(self) -> dict[str, bytes]:
        """Returns the files that the scenario keeps. The trial is saved first, since the after commands may be slow."""
        status, minutes = self._fields["status"], self._plan.on_failure.keep_cluster
        if status == "failed" and minutes and not self._slot.profiled and self._fleet.is_whole:
            self._cluster.keep(minutes * 60)
            return self._kept_files()
        stays_warm = status == "ok" and self._cluster.outlives_a_trial
        if stays_warm or self._plan.scenario.keep:
            self._cluster.end_trial()
        files = self._kept_files()
        if not stays_warm:
            self._cluster.end()
        return files

    def _kept_files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        if not (patterns := self._plan.scenario.keep):
            return files
        for host in self._fleet.hosts:
            with contextlib.suppress(SweeperError):
                fetched = self._cluster.logs.masked(host.fetch(self._driver.path(host), patterns))
                files |= {f"host-{host.index + 1}/{name}": data for name, data in fetched.items()}
        if self.is_ok and not files:
            self._progress.warn(f"no file matched the scenario's keep: {', '.join(patterns)}")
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

    def _files_of(self, host: Host) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        with contextlib.suppress(SweeperError):
            own = self._cluster.logs.masked(host.fetch(self._driver.path(host), KEPT))
            own = {name: data for name, data in own.items() if data}
            if host.index == 0:
                steps = [own.pop(f"{step}.log", b"") for step in ("ready", "room", "measure", "summarize", "script")]
                made = [name for name in own if "/" in name or name.endswith(".csv")]
                tables = {name.removeprefix(f"{protocol.PROBE_FILES}/"): own.pop(name) for name in made}
                files = {"output.log": b"".join(steps)} | tables
            files |= {
                f"host-{host.index + 1}/{name}": data for name, data in (own | self._cluster.logs.files(host)).items()
            }
        return files
