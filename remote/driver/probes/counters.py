from __future__ import annotations

from collections.abc import Callable

from ...calls import T, persist
from ...clients.base import Backfill, CallFailed, Timer
from ...spec import Phase
from ..ledger import Ledger
from ..summary.block import Block, key_part
from .base import Probe


class SchedulerCounters(Probe):
    def prepare(self) -> None:
        self.before = _read(self._client.counters)
        self.cycles = [self.before.cycle if self.before else None]  # Each phase lies between two of these.

    def phase_ended(self, phase: Phase) -> None:
        self.cycles.append(_read(self._client.cycle))

    def finish(self) -> dict[str, bytes]:
        self.after = _read(self._client.counters)
        return {}

    def add_metrics(self, block: Block, ledger: Ledger, wall_s: float) -> None:
        before, after = self.before, self.after
        if not before or not after:
            return
        submits = _gain(before.submit, after.submit)
        if submits and (submits.calls == sum(bool(job.submits) for job in ledger.jobs) or not self.spec.shared):
            block.add("SUBMITJOB_RPC_COUNT_DELTA", submits.calls)
            block.add("SUBMITJOB_RPC_TOTAL_US_DELTA", submits.total_us)
            block.add_ratio("SUBMITJOB_RPC_AVG_US", submits.total_us, submits.calls)
        if self.spec.shared:
            return
        if not ledger.counters_were_reset:
            _add_cycle(block, "", before.cycle, after.cycle)
            _add_backfill(block, before.backfill, after.backfill)
        for name, timer in sorted(after.rpcs.items()):
            if gain := _gain(before.rpcs.get(name, Timer(0, 0)), timer):
                block.add(f"RPC_{key_part(name)}_COUNT", gain.calls)
                block.add(f"RPC_{key_part(name)}_TOTAL_US", gain.total_us)

    def add_phase_metrics(self, block: Block, ledger: Ledger, position: int, prefix: str) -> None:
        if not ledger.counters_were_reset:
            _add_cycle(block, prefix, self.cycles[position], self.cycles[position + 1])


def _read(counters: Callable[[], T]) -> T | None:
    try:
        return persist(counters)
    except CallFailed as error:
        print(f"the scheduler's counters could not be read: {error}", flush=True)
        return None


def _gain(before: Timer | None, after: Timer | None) -> Timer | None:
    if before is None or after is None or after.calls <= before.calls or after.total_us < before.total_us:
        return None
    return Timer(after.calls - before.calls, after.total_us - before.total_us)


def _add_cycle(block: Block, prefix: str, before: Timer | None, after: Timer | None) -> None:
    if cycles := _gain(before, after):
        block.add(f"{prefix}SCHED_CYCLES", cycles.calls)
        # Slurm gives a mean in whole microseconds, so each earlier cycle may put the total out by one.
        if before and before.calls <= 0.05 * cycles.total_us:
            block.add_ratio(f"{prefix}SCHED_CYCLE_AVG_US", cycles.total_us, cycles.calls)


def _add_backfill(block: Block, before: Backfill | None, after: Backfill | None) -> None:
    if before and after:
        block.add("BACKFILLED_JOBS", after.jobs - before.jobs)
        if cycles := _gain(before.cycle, after.cycle):
            block.add("BACKFILL_CYCLES", cycles.calls)
            block.add_ratio("BACKFILL_CYCLE_AVG_US", cycles.total_us, cycles.calls)
            block.add_ratio("BACKFILL_DEPTH_AVG", max(0, after.total_depth - before.total_depth), cycles.calls)
