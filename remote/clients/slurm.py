from __future__ import annotations

import os
import re
import shutil

from .. import procfs
from ..clock import now
from ..protocol import Survey
from ..spec import JobClass
from ..stamps import Variables
from .base import Backfill, CallFailed, Counters, Counts, Recorder, Timer
from .batch import JOB_ID, LISTING_FORMAT, BatchClient, is_number, locate, number, required_number, shape_arguments

RPC_LINE = re.compile(
    r"^[ \t]*([A-Z][A-Z_]+)\s*\(\s*\d+\)\s*count:(\d{1,20})\s+ave_time:\d+\s+total_time:(\d{1,20})\b", re.M
)
# Each submission lowers the basic priority by one, so ranks must lie further apart than a tier is long.
NICE_PER_RANK = 10_000_000
FIRST_CYCLE_PATIENCE_S = 5
TASK_ID = "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED", "REQUEUED")
# Only our own listings use this format. Scripts and jobs see Slurm's usual dates.
EPOCH_TIMES = {b"SLURM_TIME_FORMAT": b"%s"}
# This file in the trial's folder lists the clusters to which sbatch sent jobs unasked, for the step that cancels.
ELSEWHERE = "elsewhere"


class SlurmClient(BatchClient):
    variables = Variables("$SLURM_JOB_ID", "$SLURMD_NODENAME", TASK_ID, "${SLURM_ARRAY_TASK_ID:-0}")
    job_variable = b"SLURM_JOB_ID"
    tick_s = 1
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
        """Only the differences between a fast clock's times mean anything."""
        return float(text) / self.spec.clock_speed if is_number(text) else None

    def owner_arguments(self, job_class: JobClass) -> list[str]:
        """Each user of an account has an account of its own there, which stands in for it."""
        if not self.spec.client.get("accounting"):
            return []
        wanted = {"--account=": job_class.user and f"{job_class.account}_{job_class.user}", "--qos=": job_class.qos}
        return [flag + value for flag, value in wanted.items() if value]

    def accounted_jobs(self) -> int | None:
        """A fast clock's times lie in the future, and the tasks of an array that never ran share a line."""
        if not self.spec.client.get("accounting"):
            return None
        selection = "--starttime=now-1days", "--endtime=now+3650days", "--name=" + ",".join(self.job_names.values())
        listed = self.ask("sacct", "-anXP", *selection, "-o", "JobID,State", env={b"SLURM_BITSTR_LEN": b"0"})
        rows = (line.partition("|") for line in listed.splitlines())
        return sum(_tasks_in(job_id) for job_id, bar, state in rows if bar and state not in UNFINISHED)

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

    def recorder(self) -> Recorder:
        try:
            from .slurm_wire import SlurmRecorder  # A host's Python may have been built without ctypes.
        except ImportError as error:
            raise CallFailed(f"this host's Python is incomplete: {error}") from error
        return SlurmRecorder(self.ask("scontrol", "show", "config"), self.command("sbatch"), self.spec.call_timeout_s)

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
        speed = self.spec.clock_speed
        rpcs = {name: Timer(int(calls), int(total) / speed) for name, calls, total in RPC_LINE.findall(by_type)}
        main_loop, _, backfill = sdiag.partition("Backfilling stats")
        submits = rpcs.get("REQUEST_SUBMIT_BATCH_JOB", Timer(0, 0))
        return Counters(rpcs, submits, _cycle(main_loop, speed), _backfill(backfill, speed))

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

    def try_placing(self, job_class: JobClass, on_added_nodes: bool) -> None:
        """Slurm prefers a node that is powered up, so the real ones are kept out of a choice among the added ones."""
        real = ["--exclude=" + ",".join(node.name for node in self.spec.nodes)] if on_added_nodes else []
        arguments = [*shape_arguments(job_class), *real, *self.spec.client["submit_arguments"], *job_class.submit_args]
        # A job that names no number of nodes may spread over any, and Slurm then takes another way than for one.
        self.use("sbatch", "--test-only", f"--nodes={job_class.nodes}", "-D", "/tmp", *arguments, "--wrap=true")

    def kinds_of_pass(self) -> list[str]:
        config = self.ask("scontrol", "show", "config")
        is_frequent = "bf_interval=1" in setting(config, "SchedulerParameters").split(",")
        return ["main", "backfill"] if is_frequent and "backfill" in setting(config, "SchedulerType") else ["main"]

    def reconfigure(self, path: str) -> None:
        config = os.environ["SLURM_CONF"]
        shutil.copyfile(f"{config}.{path}", config)

    def _own_account(self) -> list[str]:
        """Anyone can copy a job's name, and an operator's scancel reaches everyone's jobs."""
        return ["-u", str(os.getuid())] if self.spec.shared else []


def _tasks_in(job_id: str) -> int:
    ranges = re.findall(r"(\d+)(?:-(\d+))?", job_id.partition("[")[2])
    return sum(int(last or first) - int(first) + 1 for first, last in ranges) or 1


def _cycle(section: str, speed: float) -> Timer | None:
    cycles = number(section, "Total cycles")
    return None if cycles is None else Timer(cycles, cycles * (number(section, "Mean cycle") or 0) / speed)


def _backfill(section: str, speed: float) -> Backfill | None:
    jobs, cycle = number(section, "Total backfilled jobs (since last slurm start)"), _cycle(section, speed)
    if jobs is None or cycle is None:
        return None
    return Backfill(jobs, cycle, cycle.calls * (number(section, "Depth Mean") or 0))


def setting(config: str, key: str) -> str:
    found = re.search(rf"^{key} *= *(\S+)", config, re.MULTILINE)
    return found[1] if found else ""


CLIENT = SlurmClient
