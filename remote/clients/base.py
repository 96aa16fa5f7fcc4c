"""What the driver needs from a scheduler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple, Union

from ..profiling import Profiler
from ..protocol import Survey
from ..spec import JobClass, Spec

PENDING, RUNNING, COMPLETED, CANCELLED, FAILED = "pending", "running", "completed", "cancelled", "failed"
ENDED = (COMPLETED, CANCELLED, FAILED)


class CallFailed(Exception):
    """A call gave no usable answer. It may have taken effect all the same."""


Outcome = Union[str, CallFailed]


class Counts(NamedTuple):
    """Jobs since the scheduler started, or since any fixed moment."""

    started: int
    ended: int


class Timer(NamedTuple):
    calls: int
    total_us: float


class Backfill(NamedTuple):
    jobs: int
    cycle: Timer
    total_depth: int  # The jobs that its cycles have looked at.


class Counters(NamedTuple):
    rpcs: dict[str, Timer]
    submit: Timer | None
    cycle: Timer | None
    backfill: Backfill | None = None


class Record(NamedTuple):
    """A job as the scheduler knows it. The three times are whole seconds."""

    job_class: str
    state: str
    native_state: str
    submitted: float | None
    started: float | None
    ended: float | None
    node: str
    # Exact times, where the client sees them. "start" and "end" stand in for the job's own stamps.
    events: dict[str, float] | None = None
    requeues: int | None = None
    leaving: bool = False  # Its work is over, but it is still in the queue.
    cpus: int | None = None  # What it was given, if it ran.


class Client(ABC):
    """Calls raise CallFailed rather than guess. `submit` and `release` run on many threads at once."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @abstractmethod
    def not_ready(self) -> str | None:
        """What the cluster still lacks, if anything."""

    def prepare(self) -> None:  # noqa: B027
        """Set-up between readiness and the start of the clock."""

    @abstractmethod
    def submit(self, job_class: JobClass, index: int, held: bool) -> str:
        """One call, never repeated. Returns the id of the job, or of its array."""

    def task_ids(self, array_id: str, count: int) -> list[str] | None:
        """None if only a listing tells them."""
        return None

    def confirm_held(self, job_ids: list[str]) -> None:  # noqa: B027
        """Comes before their release. Raises TrialFailed unless all are this trial's own, where it will be sent."""

    @abstractmethod
    def release(self, job_id: str) -> None: ...

    @abstractmethod
    def cancel(self, job_classes: list[JobClass]) -> None: ...

    @abstractmethod
    def counts(self) -> Counts:
        """Cheap enough to call while the clock runs."""

    @abstractmethod
    def records(self) -> dict[str, Record]:
        """Every job of this trial, found by name, by id."""

    @abstractmethod
    def query(self, kind: str, job_id: str) -> None:
        """Asks what a user would: for the "queue", the "nodes", or that one "job"."""

    @abstractmethod
    def counters(self) -> Counters: ...

    def cycle(self) -> Timer | None:
        """Asked between phases, while the clock runs."""
        return self.counters().cycle

    def profiler(self) -> Profiler:
        """Starts sampling the controller."""
        from ..profiling.perf import Perf  # Only a profiled trial pays for the import.

        return Perf(self.spec)

    def trouble(self) -> str | None:
        """Asked when nothing moves: is there a reason why nothing ever will?"""
        return None

    def room(self) -> int | None:
        """How many more jobs the cluster accepts, if it has a limit."""
        return None

    def survey(self) -> Survey:
        """Raises if the running cluster would take no job from us."""
        raise NotImplementedError


class CommandClient(Client):
    """One whose calls are programs, which the driver can run side by side without a thread each."""

    @abstractmethod
    def submit_command(self, job_class: JobClass, index: int, held: bool) -> list[str]: ...

    @abstractmethod
    def job_id(self, output: str) -> str: ...

    @abstractmethod
    def release_command(self, job_id: str) -> list[str]: ...
