from __future__ import annotations

import functools
import math
import os
import re
import shutil
import sys
from abc import abstractmethod

from .. import stamps
from ..calls import persist
from ..protocol import Survey
from ..spec import JobClass, Spec, TrialFailed
from . import spawn
from .base import CANCELLED, COMPLETED, FAILED, PENDING, RUNNING, CallFailed, CommandClient, Record

LISTING_FORMAT = "%i|%j|%T|%V|%S|%e|%N|%C"
JOB_ID = re.compile(r"^(\d+)(?:;(\S+))?$", re.MULTILINE)
# Slurm puts these marks on a node that is powered down, booting, or about to power down. It is started for a job.
SLEEPING = ("~", "#", "%", "!")
USABLE_NODE = re.compile(r"(idle|alloc|allocated|mix|mixed|comp|completing|planned)[-+~#%!]?")
UNLAUNCHABLE = re.compile(r"^.*(launch ?fail|Partition(Time|Node)Limit).*$", re.IGNORECASE | re.MULTILINE)
# Any other state is an end that no scenario intends.
STATES = {
    **dict.fromkeys(["PENDING", "REQUEUED", "REQUEUE_HOLD"], PENDING),
    **dict.fromkeys(["RUNNING", "CONFIGURING", "COMPLETING", "SUSPENDED", "SIGNALING", "STAGE_OUT"], RUNNING),
    "COMPLETED": COMPLETED,
    "CANCELLED": CANCELLED,
}
# A logged run time includes the job's launch and its end, which take about this much real time in a replay.
LAUNCH_S = 0.03
# A replayed job may meet the ends that jobs meet at its site.
AS_AT_THE_SITE = ("TIMEOUT", "PREEMPTED")


class BatchClient(CommandClient):
    variables: stamps.Variables
    job_variable: bytes  # srun starts its step in the job that this names.

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        several = len(spec.classes) > 1
        self.job_names = {
            each.name: f"{spec.job_name}-{each.name}" if several else spec.job_name for each in spec.classes
        }
        self._submit_argv: dict[str, list[str]] = {}
        self._release_argv = [*self.command("scontrol"), "release"]
        self._varying_in_length = {each.name for each in spec.classes if "run_s" in each.varied}
        self._replays = spec.replays
        self._confirmed: set[str] = set()

    @abstractmethod
    def command(self, name: str) -> list[str]:
        """The result calls the tool that has this name in Slurm."""

    @abstractmethod
    def priority_arguments(self, rank: int) -> list[str]: ...

    @abstractmethod
    def timestamp(self, text: str) -> float | None: ...

    @abstractmethod
    def listing(self) -> str:
        """A listing has this trial's jobs, in LISTING_FORMAT."""

    @abstractmethod
    def cluster_name(self) -> str: ...

    def ask(self, name: str, *arguments: str, env: dict[bytes, bytes] | None = None) -> str:
        return spawn.call([*self.command(name), *arguments], self.spec.call_timeout_s, observing=True, env=env)

    def survey(self) -> Survey:
        states = [state for state in self._node_states().values() if USABLE_NODE.fullmatch(state)]
        if not states:
            raise TrialFailed("no node takes jobs")
        return Survey(self.cluster_name(), sum(state.endswith(SLEEPING) for state in states), self.room())

    def not_ready(self) -> str | None:
        states = self._node_states()
        if self.spec.shared:
            return None if any(map(USABLE_NODE.fullmatch, states.values())) else "no node takes jobs"
        return self._unusable(states)

    def trouble(self) -> str | None:
        for name in self.job_names.values():
            reasons = self.ask("squeue", "--noheader", "-t", "pending", "-n", name, "-o", "%r")
            if found := UNLAUNCHABLE.search(reasons):
                return f"jobs cannot be launched: {found[0]}"
        return None if self.spec.shared else self._unusable(self._node_states())

    def prepare(self) -> None:
        ranked = any(job_class.priority for job_class in self.spec.classes)
        for job_class in self.spec.classes:
            script = self.spec.path(f"{job_class.name}.sh")
            with open(script, "w", encoding="utf-8") as file:
                file.write(stamps.job_script(self.spec, job_class, self.variables))
            self._submit_argv[job_class.name] = [
                *self.command("sbatch"),
                *("--parsable", "-J", self.job_names[job_class.name]),
                *("-o", os.devnull, "-e", os.devnull, "-D", "/tmp"),
                *(self.priority_arguments(job_class.priority) if ranked else []),
                script,
            ]

    def submit_command(self, job_class: JobClass, index: int, held: bool) -> list[str]:
        *argv, script = self._submit_argv[job_class.name]
        argv += shape_arguments(job_class)
        argv += self.owner_arguments(job_class)
        if job_class.is_an_array:
            argv.append(f"--array=0-{job_class.submitted_with(index) - 1}")
        if held:
            argv.append("-H")
        if job_class.per_node:
            argv += ["-w", self.spec.nodes[index].name]
        # The user's arguments come last, so that one that lacks its value cannot take the name or the hold for it.
        argv += [*self.spec.client["submit_arguments"], *job_class.submit_args, script]
        if job_class.name in self._varying_in_length:
            launch_s = LAUNCH_S if self._replays else 0
            argv += [f"{max(0, run_s - launch_s):f}" for run_s in job_class.task_runs_s or [job_class.run_s]]
        return argv

    def owner_arguments(self, job_class: JobClass) -> list[str]:
        return []

    def job_id(self, output: str) -> str:
        found: list[tuple[str, str]] = JOB_ID.findall(output)
        if len(found) != 1:  # A site's wrapper may print numbers of its own.
            raise CallFailed(f"sbatch printed no job id, or several: {output.strip()[-400:] or 'no output'}")
        return found[0][0]

    def confirm_held(self, job_ids: list[str]) -> None:
        """An id is only a number, which on another cluster is someone else's job. A private cluster has only ours."""
        if not self.spec.shared:
            return
        records = persist(lambda: self._records_of(job_ids))
        for job_id in job_ids:
            if records[job_id].state != PENDING:
                raise TrialFailed(f"job {job_id} was submitted held, but is {records[job_id].native_state}")
        self._confirmed.update(job_ids)

    def release_command(self, job_id: str) -> list[str]:
        if self.spec.shared and job_id not in self._confirmed:
            raise TrialFailed(f"job {job_id} is not known to be sweeper's own, so it was not released")
        return [*self._release_argv, job_id]

    def submit(self, job_class: JobClass, index: int, held: bool) -> str:
        return self.job_id(spawn.call(self.submit_command(job_class, index, held), self.spec.call_timeout_s))

    def release(self, job_id: str) -> None:
        spawn.call(self.release_command(job_id), self.spec.call_timeout_s)

    def cancel(self, job_classes: list[JobClass]) -> None:
        for job_class in job_classes:
            for selection in self.selections(job_class):
                spawn.call([*self.command("scancel"), *selection], self.spec.call_timeout_s + job_class.count / 20)

    def selections(self, job_class: JobClass) -> list[list[str]]:
        """A selection is the arguments of one call to scancel. Together they select the class's jobs and no others."""
        return [["-n", self.job_names[job_class.name]]]

    def query(self, kind: str, job_id: str) -> None:
        commands = {"queue": ["squeue"], "nodes": ["sinfo", "-N"], "job": ["scontrol", "show", "job", job_id]}
        commands["accounting"] = ["sacct", "--allusers", "--allocations"]
        self.use(*commands[kind])

    def summarize_nodes(self) -> None:
        """With a line for each of thousands of nodes, nearly all of the time would go into printing."""
        self.use("sinfo")

    def update(self, job_id: str, mark: str) -> None:
        self.use("scontrol", "update", f"JobId={job_id}", f"Comment={mark}")

    def run_step(self, job_id: str) -> None:
        argv = [*self.command("srun"), "-N", "1", "-n", "1", "/bin/true"]
        spawn.call(argv, self.spec.call_timeout_s, env={self.job_variable: job_id.encode()})

    def use(self, name: str, *arguments: str) -> None:
        """Unlike `ask`, this is a call that a user would make, so its cost is the scheduler's."""
        spawn.call([*self.command(name), *arguments], self.spec.call_timeout_s)

    def records(self) -> dict[str, Record]:
        classes = {job_name: class_name for class_name, job_name in self.job_names.items()}
        records = {}
        # A deep queue has many equal words and times, and its records share them to save memory.
        timestamp = functools.cache(self.timestamp)
        for line in re.finditer(".+", self.listing()):
            fields = line[0].strip().split("|")
            if len(fields) != 8 or fields[1] not in classes:
                continue
            job_id, name, native, submitted, started, ended, node, cpus = fields
            state = STATES.get(native, COMPLETED if native in AS_AT_THE_SITE and self._replays else FAILED)
            # Until they have happened, start and end are the scheduler's forecasts.
            began = timestamp(started) if state != PENDING and (node or state == COMPLETED) else None
            over = timestamp(ended) if state not in (PENDING, RUNNING) else None
            records[job_id] = Record(
                classes[name],
                state,
                sys.intern(native),
                timestamp(submitted),
                began,
                over,
                sys.intern(node),
                leaving=native == "COMPLETING",
                cpus=int(cpus) if began and is_number(cpus) else None,
            )
        return records

    def _records_of(self, job_ids: list[str]) -> dict[str, Record]:
        records = self.records()
        if strangers := [job_id for job_id in job_ids if job_id not in records]:
            raise CallFailed(
                f"sbatch answered with job {strangers[0]}, but {self.cluster_name()} has no such job named "
                f"{self.spec.job_name}, so none was released. If sbatch submits elsewhere, cancel that name there"
            )
        return records

    def _node_states(self) -> dict[str, str]:
        rows = (line.split() for line in self.ask("sinfo", "--noheader", "-N", "-o", "%N %T").splitlines())
        return {row[0]: row[1].lower() for row in rows if len(row) == 2}

    def _unusable(self, states: dict[str, str]) -> str | None:
        for node in self.spec.nodes:
            state = states.get(node.name, "not registered")
            if not USABLE_NODE.fullmatch(state):
                return f"node {node.name} is {state}"
        return None


def shape_arguments(job_class: JobClass) -> list[str]:
    limit_minutes = job_class.time_limit_s and math.ceil(job_class.time_limit_s / 60)
    wanted = {
        "--nodes=": job_class.nodes if job_class.nodes > 1 else None,
        "--gres=dev:": job_class.devices,
        "--gres=gpu:": job_class.gpus,
        "--partition=": job_class.partition,
        "--mem=": job_class.memory_mb,
        "--time=": limit_minutes,
    }
    return ["-c", str(job_class.cpus), *(f"{flag}{value}" for flag, value in wanted.items() if value)]


@functools.cache
def locate(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise TrialFailed(f"{program} is not on this host's PATH")
    return path


def is_number(text: str) -> bool:
    """A scheduler's numbers have at most 64 bits."""
    return text.isdecimal() and len(text) <= 20


def number(text: str, label: str) -> int | None:
    """The number is taken from the first line of the form `label: 123`."""
    found = re.search(rf"^[ \t]*{re.escape(label)}\s*:\s*(\d{{1,20}})\b", text, re.MULTILINE)
    return int(found[1]) if found else None


def required_number(text: str, label: str) -> int:
    value = number(text, label)
    if value is None:
        raise CallFailed(f"sdiag printed no '{label}': {text.strip()[-400:] or 'no output'}")
    return value
