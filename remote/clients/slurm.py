"""Slurm's client tools."""

from __future__ import annotations

import re

from ..clock import now
from .base import Counters, Counts, Timer
from .batch import LISTING_FORMAT, BatchClient, locate, number, required_number

RPC_LINE = re.compile(r"^\s*([A-Z][A-Z_]+)\s*\(\s*\d+\)\s*count:(\d+)\s+ave_time:\d+\s+total_time:(\d+)", re.M)
# Each submission lowers the basic priority by one, so ranks must lie further apart than a tier is long.
NICE_PER_RANK = 10_000_000
FIRST_CYCLE_PATIENCE_S = 5


class SlurmClient(BatchClient):
    id_variable = "SLURM_JOB_ID"
    node_variable = "SLURMD_NODENAME"
    _first_seen_up: float | None = None

    def command(self, name: str) -> list[str]:
        return [locate(name)]

    def not_ready(self) -> str | None:
        """slurmctld reads SchedulerParameters in its first cycle, and until then holds jobs back for 3 s."""
        lacking = super().not_ready()
        if lacking or self.spec.shared or self.cycle() != Timer(0, 0):
            return lacking
        self._first_seen_up = self._first_seen_up or now()
        return "the scheduler has not run yet" if now() - self._first_seen_up < FIRST_CYCLE_PATIENCE_S else None

    def priority_arguments(self, rank: int) -> list[str]:
        # Anyone may lower a job's priority; only operators may raise one.
        highest = max(job_class.priority for job_class in self.spec.classes)
        return [f"--nice={(highest - rank) * NICE_PER_RANK}"]

    def timestamp(self, text: str) -> float | None:
        return float(text) if text.isdigit() else None

    def listing(self) -> str:
        names = ",".join(self.job_names.values())
        return self.ask("squeue", "--noheader", "--all", "-t", "all", "-n", names, "-o", LISTING_FORMAT)

    def counts(self) -> Counts:
        sdiag = self.ask("sdiag")
        ended = sum(required_number(sdiag, f"Jobs {outcome}") for outcome in ("completed", "canceled", "failed"))
        return Counts(required_number(sdiag, "Jobs started"), ended)

    def counters(self) -> Counters:
        sdiag = self.ask("sdiag")
        required_number(sdiag, "Jobs submitted")
        by_type = sdiag.partition("statistics by user")[0]
        rpcs = {name: Timer(int(calls), int(total)) for name, calls, total in RPC_LINE.findall(by_type)}
        main_loop = sdiag.partition("Backfilling stats")[0]
        cycles = number(main_loop, "Total cycles")
        cycle = None if cycles is None else Timer(cycles, cycles * (number(main_loop, "Mean cycle") or 0))
        return Counters(rpcs, rpcs.get("REQUEST_SUBMIT_BATCH_JOB", Timer(0, 0)), cycle)

    def room(self) -> int | None:
        limit = re.search(r"^MaxJobCount\s*=\s*(\d+)", self.ask("scontrol", "show", "config"), re.MULTILINE)
        known = self.ask("squeue", "--noheader", "--all", "-t", "all", "-o", "%i").split()
        return int(limit[1]) - 1 - len(known) if limit else None  # MaxJobCount=N holds N-1 jobs.


CLIENT = SlurmClient
