from __future__ import annotations

import bisect
import json
import os

from ... import procfs
from ...clock import from_wall
from ...protocol import USAGE_FILE
from ...spec import Daemon, Phase
from ..ledger import Columns, Ledger
from ..summary import gathered
from ..summary.block import Block, key_part
from .base import Probe


class DaemonUsage(Probe):
    """This probe reads the CPU time and memory of the daemons. Those on other hosts are sampled by their agents."""

    queued_job_kb: float | None = None
    kept_kb: float | None = None

    def start(self) -> None:
        self.before = _usage(self.spec.daemons)
        self.readings = [self._reading()]  # Each phase lies between two of these.

    def sample(self) -> Columns:
        columns: Columns = {}
        usages = _usage(self.spec.daemons)
        if controllers := [usages[daemon.name] for daemon in self.spec.controllers if daemon.name in usages]:
            columns["controller_cpu_s"] = sum(usage.cpu_s for usage in controllers)
            columns["controller_rss_mb"] = sum(usage.memory_mb for usage in controllers)
        for name, usage in usages.items():
            columns[f"{name}_cpu_s"], columns[f"{name}_rss_mb"] = usage.cpu_s, usage.memory_mb
        return columns

    def stop(self) -> None:
        self.after = _usage(self.spec.daemons)
        self.kept_kb = self._growth_kb(self._private_kb())

    def phase_ended(self, phase: Phase) -> None:
        cpu_s, memory_kb = self._reading()
        self.readings.append((cpu_s, memory_kb))
        if phase.action == "submit" and phase.held and phase is self.spec.phases[0]:
            jobs = sum(each.count for each in self.spec.classes if each.name in phase.classes)
            self.queued_job_kb = self._growth_kb(memory_kb) / jobs

    def add_phase_metrics(self, block: Block, ledger: Ledger, position: int, prefix: str) -> None:
        if self.spec.controllers:
            cpu_s, memory_kb = (new - old for old, new in zip(*self.readings[position : position + 2]))
            block.add_ratio(prefix + "CONTROLLER_CPU_US", 1e6 * max(0, cpu_s), len(ledger.jobs))
            block.add_ratio(prefix + "MEMORY_KB", max(0, memory_kb), len(ledger.jobs))

    def _reading(self) -> tuple[float, float]:
        return sum(procfs.cpu_s(daemon.pid) or 0 for daemon in self.spec.controllers), self._private_kb()

    def _growth_kb(self, memory_kb: float) -> float:
        _, began_kb = self.readings[0]
        return max(0, memory_kb - began_kb)

    def _private_kb(self) -> int:
        return sum(procfs.private_memory_kb(daemon.pid) for daemon in self.spec.controllers)

    def add_columns(self, ledger: Ledger) -> None:
        elsewhere: dict[str, list[tuple[float, ...]]] = {}  # A reading is a time, CPU seconds and memory.
        for path, offset in gathered.files(self.spec, USAGE_FILE):
            for line in procfs.read(path).split("\n")[:-1]:
                moment, daemons = json.loads(line)
                for name, usage in daemons.items():
                    if usage:
                        label = f"{name}_host{int(os.path.basename(os.path.dirname(path))) + 1}"
                        elsewhere.setdefault(label, []).append((from_wall(moment - offset, ledger.gaps), *usage[:2]))
        for name, readings in elsewhere.items():
            for sample in ledger.samples:
                if earlier := bisect.bisect(readings, (sample.time,)):
                    _, sample.columns[f"{name}_cpu_s"], sample.columns[f"{name}_rss_mb"] = readings[earlier - 1]

    def add_metrics(self, block: Block, ledger: Ledger, wall_s: float) -> None:
        if used := self._used_by("controller"):
            total_s = sum(cpu_s for cpu_s, _ in used.values())
            block.add("CONTROLLER_CPU_S", total_s)
            block.add_ratio("CONTROLLER_CPU_PER_JOB_US", total_s * 1e6, len(ledger.jobs))
            block.add("CONTROLLER_PEAK_RSS_MB", sum(memory for _, memory in used.values()))
            block.add("CONTROLLER_MEMORY_PER_JOB_KB", self.queued_job_kb)
            block.add_ratio("CONTROLLER_KEPT_PER_JOB_KB", self.kept_kb, len(ledger.jobs))
        if accounting := self._used_by("accounting"):
            total_s = sum(cpu_s for cpu_s, _ in accounting.values())
            block.add_ratio("ACCOUNTING_CPU_PER_JOB_US", total_s * 1e6, len(ledger.jobs))
            block.add("ACCOUNTING_LAG_S", ledger.accounting_lag_s)
        for name, (cpu_s, memory) in ((used if len(used) > 1 else {}) | accounting).items():
            block.add(f"DAEMON_{key_part(name)}_CPU_S", cpu_s)
            block.add(f"DAEMON_{key_part(name)}_PEAK_RSS_MB", memory)

    def _used_by(self, role: str) -> dict[str, tuple[float, float]]:
        """Each daemon has its CPU time and its peak memory."""
        used = {}
        for daemon in self.spec.daemons:
            first, last = self.before.get(daemon.name), self.after.get(daemon.name)
            if daemon.role == role and first and last:
                used[daemon.name] = (last.cpu_s - first.cpu_s, last.peak_memory_mb)
        return used


def _usage(daemons: list[Daemon]) -> dict[str, procfs.Usage]:
    return {daemon.name: usage for daemon in daemons if (usage := procfs.usage(daemon.pid))}
