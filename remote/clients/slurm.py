from __future__ import annotations

import os
import re

from .. import procfs
from ..clock import now
from ..protocol import Survey
from ..spec import JobClass
from ..stamps import Variables
from .base import Backfill, CallFailed, Counters, Counts, Timer
from .batch import JOB_ID, LISTING_FORMAT, BatchClient, is_number, locate, number, required_number

RPC_LINE = re.compile(
    r"^[ \t]*([A-Z][A-Z_]+)\s*\(\s*\d+\)\s*count:(\d{1,20})\s+ave_time:\d+\s+total_time:(\d{1,20})\b", re.M
)
# Each submission lowers the basic priority by one, so ranks must lie further apart than a tier is long.
NICE_PER_RANK = 10_000_000
FIRST_CYCLE_PATIENCE_S = 5
# Only our own listings use this format. Scripts and jobs see Slurm's usual dates.
EPOCH_TIMES = {b"SLURM_TIME_FORMAT": b"%s"}
# This file in the trial's folder lists the clusters to which sbatch sent jobs unasked, for the step that cancels.
ELSEWHERE = "elsewhere"


class SlurmClient(BatchClient):
    variables = Variables("$SLURM_JOB_ID", "$SLURMD_NODENAME", "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID")
    _first_seen_up: float | None = None
    _cluster: str | None = None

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
        return float(text) if is_number(text) else None

    def listing(self) -> str:
        names = ",".join(self.job_names.values())
        selection = ("--all", "--array", "-t", "all", "-n", names, *self._own_account())
        return self.ask("squeue", "--noheader", *selection, "-o", LISTING_FORMAT, env=EPOCH_TIMES)

    def cluster_name(self) -> str:
        self._cluster = self._cluster or setting(self.ask("scontrol", "show", "config"), "ClusterName")
        return self._cluster

    def survey(self) -> Survey:
        found = super().survey()
        self.ask("sbatch", "--test-only", "-D", "/tmp", "--wrap=true", *self.spec.client["submit_arguments"])
        return found

    def prepare(self) -> None:
        super().prepare()
        if self.spec.shared:
            self.cluster_name()  # The name is read now, and not while submits are timed.

    def job_id(self, output: str) -> str:
        """A site's wrapper or filter may choose a cluster, which sbatch then prints after the id."""
        for _, cluster in JOB_ID.findall(output):
            if cluster and cluster != self.cluster_name():
                with open(self.spec.path(ELSEWHERE), "a", encoding="utf-8") as file:
                    print(cluster, file=file)
                raise CallFailed(
                    f"sbatch sent jobs to the cluster {cluster}, while the other tools address {self.cluster_name()}; "
                    f"name it with --submit-arg=--clusters={cluster}"
                )
        return super().job_id(output)

    def task_ids(self, array_id: str, count: int) -> list[str]:
        return [f"{array_id}_{task}" for task in range(count)]

    def selections(self, job_class: JobClass) -> list[list[str]]:
        own = ["-n", self.job_names[job_class.name], *self._own_account()]
        others = sorted(set(procfs.read(self.spec.path(ELSEWHERE)).split()))
        return [own, *([*own, f"--clusters={cluster}"] for cluster in others)]

    def counts(self) -> Counts:
        sdiag = self.ask("sdiag")
        ended = sum(required_number(sdiag, f"Jobs {outcome}") for outcome in ("completed", "canceled", "failed"))
        return Counts(required_number(sdiag, "Jobs started"), ended)

    def counters(self) -> Counters:
        sdiag = self.ask("sdiag")
        required_number(sdiag, "Jobs submitted")
        by_type = sdiag.partition("statistics by user")[0]
        rpcs = {name: Timer(int(calls), int(total)) for name, calls, total in RPC_LINE.findall(by_type)}
        main_loop, _, backfill = sdiag.partition("Backfilling stats")
        return Counters(rpcs, rpcs.get("REQUEST_SUBMIT_BATCH_JOB", Timer(0, 0)), _cycle(main_loop), _backfill(backfill))

    def room(self) -> int | None:
        config = self.ask("scontrol", "show", "config")
        # Each task of an array counts against the limit, though pending ones share a line.
        listed = self.ask("squeue", "--noheader", "--all", "--array", "-t", "all", "-o", "%i")
        known = sum(line[:1].isdigit() for line in listed.splitlines())
        if "jobs" in setting(config, "PrivateData"):  # Other people's jobs are then only in the totals.
            sdiag = self.ask("sdiag")
            known = max(known, sum(number(sdiag, f"Jobs {state}") or 0 for state in ("pending", "running")))
        limit = setting(config, "MaxJobCount")
        return int(limit) - 1 - known if limit.isdigit() else None  # MaxJobCount=N holds N-1 jobs.

    def _own_account(self) -> list[str]:
        """Anyone can copy a job's name, and an operator's scancel reaches everyone's jobs."""
        return ["-u", str(os.getuid())] if self.spec.shared else []


def _cycle(section: str) -> Timer | None:
    cycles = number(section, "Total cycles")
    return None if cycles is None else Timer(cycles, cycles * (number(section, "Mean cycle") or 0))


def _backfill(section: str) -> Backfill | None:
    jobs, cycle = number(section, "Total backfilled jobs (since last slurm start)"), _cycle(section)
    if jobs is None or cycle is None:
        return None
    return Backfill(jobs, cycle, cycle.calls * (number(section, "Depth Mean") or 0))


def setting(config: str, key: str) -> str:
    found = re.search(rf"^{key} *= *(\S+)", config, re.MULTILINE)
    return found[1] if found else ""


CLIENT = SlurmClient
