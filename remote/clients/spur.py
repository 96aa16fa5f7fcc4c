from __future__ import annotations

import calendar
import functools
import os
import re
import time

from ..spec import JobClass, Spec
from ..stamps import Variables
from .base import ENDED, Counters, Counts, Timer
from .batch import LISTING_FORMAT, BatchClient, locate, number, required_number

RPC_LINE = re.compile(r"^[ \t]*(\w+)\s+count:\s*(\d{1,20})\s*ave_time_us:\s*\d+\s*total_time_us:\s*(\d{1,20})\b", re.M)
# Replies are capped at 32 MiB and there is no paging, so a long queue is listed by id.
LONGEST_LISTING = 50_000
IDS_PER_CALL = 10_000


class SpurClient(BatchClient):
    variables = Variables("$SPUR_JOB_ID", "${SPURD_NODENAME:-$SPUR_JOB_NODELIST}", rank="${SPUR_NODE_RANK:-0}")
    job_variable = b"SPUR_JOB_ID"
    tick_s = 3  # The agents look for ended jobs every 2 s, and the scheduler ticks every second.

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._ids: list[str] = []

    def command(self, name: str) -> list[str]:
        return [locate("spur"), name]

    def priority_arguments(self, rank: int) -> list[str]:
        # Spur's sbatch takes no priority, so the deployment has a partition for each rank.
        return ["-p", f"rank{rank}"]

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def timestamp(text: str) -> float | None:
        try:
            return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%S"))
        except ValueError:
            return None

    def job_id(self, output: str) -> str:
        job_id = super().job_id(output)
        self._ids.append(job_id)
        return job_id

    def listing(self) -> str:
        if len(self._ids) > LONGEST_LISTING:
            starts = range(0, len(self._ids), IDS_PER_CALL)
            filters = [("-j", ",".join(self._ids[start : start + IDS_PER_CALL])) for start in starts]
        else:
            filters = [("-n", name) for name in self.job_names.values()]
        return "\n".join(self.ask("squeue", "--noheader", "-t", "all", *each, "-o", LISTING_FORMAT) for each in filters)

    def cluster_name(self) -> str:
        return os.environ.get("SPUR_CONTROLLER_ADDR", "the default controller")

    def selections(self, job_class: JobClass) -> list[list[str]]:
        """Spur's scancel leaves its filters to the controller, so among other people's jobs it is given ids."""
        if not self.spec.shared:
            return super().selections(job_class)
        records = self.records().items()
        ids = [job_id for job_id, each in records if each.job_class == job_class.name and each.state not in ENDED]
        return [ids[start : start + IDS_PER_CALL] for start in range(0, len(ids), IDS_PER_CALL)]

    def counts(self) -> Counts:
        sdiag = self.ask("sdiag")
        scheduler = sdiag.partition("Scheduler Statistics")[2] or sdiag
        return Counts(required_number(scheduler, "Jobs started"), required_number(scheduler, "Jobs finalized"))

    def counters(self) -> Counters:
        sdiag = self.ask("sdiag")
        cycles, total_us = required_number(sdiag, "Cycles"), number(sdiag, "Cycle total (us)")
        rpcs = {name: Timer(int(calls), int(total)) for name, calls, total in RPC_LINE.findall(sdiag)}
        cycle = None if total_us is None else Timer(cycles, total_us)
        return Counters(rpcs, rpcs.get("SubmitJob", Timer(0, 0)), cycle)


CLIENT = SpurClient
