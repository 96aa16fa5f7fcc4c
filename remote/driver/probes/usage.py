import bisect
import json
import os

from ... import procfs
from ...clock import from_wall
from ...protocol import USAGE_FILE
from ...spec import Daemon
from ..ledger import Columns, Ledger
from ..summary import gathered
from ..summary.block import Block, key_part
from .base import Probe


class DaemonUsage(Probe):
    """This probe reads the CPU time and memory of the daemons. Those on other hosts are sampled by their agents."""

    def start(self) -> None:
        self.before = _usage(self.spec.daemons)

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
        used = {}
        for daemon in self.spec.controllers:
            first, last = self.before.get(daemon.name), self.after.get(daemon.name)
            if first and last:
                used[daemon.name] = (last.cpu_s - first.cpu_s, last.peak_memory_mb)
        if used:
            total_s = sum(cpu_s for cpu_s, _ in used.values())
            block.add("CONTROLLER_CPU_S", total_s)
            block.add_ratio("CONTROLLER_CPU_PER_JOB_US", total_s * 1e6, len(ledger.jobs))
            block.add("CONTROLLER_PEAK_RSS_MB", sum(memory for _, memory in used.values()))
        if len(used) > 1:
            for name, (cpu_s, memory) in used.items():
                block.add(f"DAEMON_{key_part(name)}_CPU_S", cpu_s)
                block.add(f"DAEMON_{key_part(name)}_PEAK_RSS_MB", memory)


def _usage(daemons: list[Daemon]) -> dict[str, procfs.Usage]:
    return {daemon.name: usage for daemon in daemons if (usage := procfs.usage(daemon.pid))}
