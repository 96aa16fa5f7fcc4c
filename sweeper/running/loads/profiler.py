"""Samples a profiled trial on every host, and gathers the stacks."""

import json
import re
from collections import Counter

from ...base import interrupts
from ...hosts.host import Host
from ...remote import protocol
from ...results import stacks
from ...results.metrics import path_name
from ...results.model import Focus
from ..clusters import commands
from ..clusters.cluster import Cluster
from ..clusters.commands import Command
from .driver import STEP_TIMEOUT_S, Driver

# Unwinding by DWARF needs no frame pointers, but copies a piece of the stack at every sample.
MOST_JOBS_FOR_DWARF = 2000
NAME = "profile"


class Profiler:
    def __init__(self, cluster: Cluster, driver: Driver, focus: Focus, period_us: int) -> None:
        self._cluster, self._driver, self._focus, self._period_us = cluster, driver, focus, period_us
        self._command = Command(NAME, [], driver.folder, STEP_TIMEOUT_S, everywhere=True, title="the profiler")
        self._is_from_outside, self._is_sampling = cluster.plan.scheduler.needs_perf, False
        paths = [path.name for path in driver.workload.paths]
        self._stage = 1 + paths.index(path_name(focus.path)) if focus.path else 0

    def before_turn(self, stage: int | None) -> None:
        if self._is_from_outside and stage == self._stage and not self._is_sampling:
            self._is_sampling = True
            self._cluster.each(self._start_on)

    def finish(self, clock_offsets: list[float]) -> stacks.Sampled:
        window = protocol.Window(*json.loads(self._driver.read(protocol.DRIVERS_WINDOW)))
        if self._is_sampling:
            self._cluster.progress.show("reading the profile")
            self._cluster.each(lambda host: self._stop_on(host, window, clock_offsets[host.index]))
            commands.wait(self._cluster, self._command)
        wanted = [protocol.CPU_STACKS, protocol.WAIT_STACKS, protocol.WAIT_SAMPLE_S, f"{NAME}.log"]
        fetched = self._cluster.each(lambda host: host.fetch(self._driver.path(host), wanted, whole=True))
        for files in fetched:
            for warning in re.findall(rb"^WARNING: (.*)", files.get(f"{NAME}.log", b""), re.MULTILINE):
                self._cluster.progress.warn(warning.decode(errors="replace"))
        kept = {stacks.cpu_file(self._focus): protocol.CPU_STACKS} if self._focus.role else {}
        kept |= {stacks.WAITS_FILE: protocol.WAIT_STACKS} if self._focus.waits else {}
        parts = {name: [files[made] for files in fetched if made in files] for name, made in kept.items()}
        return stacks.Sampled(
            files={name: self._merged(each) for name, each in parts.items() if each},
            wall_s=window.ended - window.began,
            wait_sample_s=max(float(files.get(protocol.WAIT_SAMPLE_S, 0)) for files in fetched),
        )

    def _start_on(self, host: Host) -> None:
        cluster, workload, role = self._cluster, self._driver.workload, self._focus.role
        restarts = bool(self._stage) and workload.paths[self._stage - 1].action == "restart"
        programs = host.agent.programs(cluster.folder, role, restarts) if role else {}
        by_dwarf = bool(self._stage) or workload.jobs <= MOST_JOBS_FOR_DWARF
        build, scheduler = cluster.path(host, "build"), cluster.plan.scheduler.name
        sampling = protocol.Sampling(programs, self._period_us, by_dwarf, build, scheduler)
        argv = host.module_argv("remote.profiling", json.dumps(sampling))
        env = host.machine.base_environment() | {"PYTHONPATH": host.short_path}
        host.agent.start(cluster.folder, f"task/{NAME}", argv, env, self._driver.path(host), "task")
        began = self._driver.path(host, protocol.IS_SAMPLING)
        while not host.agent.is_up(cluster.folder, f"task/{NAME}", began, "", None):
            interrupts.check()
            if status := host.agent.poll(cluster.folder, 0, self._driver.path(host), []).exited.get(f"task/{NAME}"):
                raise commands.failure(cluster, host, self._command, status)
        if self._focus.waits:
            host.agent.sample_waits(cluster.folder, self._driver.path(host))

    def _stop_on(self, host: Host, window: protocol.Window, offset_s: float) -> None:
        host.agent.sample_waits(self._cluster.folder, None)
        own = protocol.Window(window.began + offset_s, window.ended + offset_s, [] if host.index else window.observers)
        host.agent.write({self._driver.path(host, protocol.PROFILED_WINDOW): json.dumps(own).encode()}, [], {})

    def _merged(self, files: list[bytes]) -> bytes:
        """What the scheduler did to answer sweeper's own polls is left out, so that it is never a suspect."""
        polls = [name.encode() for name in self._cluster.plan.scheduler.serves_polls]
        merged: Counter[bytes] = Counter()
        for line in (line for data in files for line in data.splitlines()):
            stack, _, microseconds = line.rpartition(b" ")
            if not any(name in stack for name in polls):
                merged[stack] += int(microseconds)
        return b"".join(b"%s %d\n" % each for each in sorted(merged.items()))
