from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from typing import NamedTuple, Protocol, Union

from ..protocol import Survey
from ..spec import JobClass, Spec

PENDING, RUNNING, COMPLETED, CANCELLED, FAILED = "pending", "running", "completed", "cancelled", "failed"
ENDED = (COMPLETED, CANCELLED, FAILED)


class CallFailed(Exception):
    """A call gave no usable answer. It may have taken effect all the same."""


Outcome = Union[str, CallFailed]


class Counts(NamedTuple):
    """Jobs are counted since the scheduler started, or since any fixed moment."""

    started: int
    ended: int


class Timer(NamedTuple):
    calls: int
    total_us: float


class Backfill(NamedTuple):
    jobs: int
    cycle: Timer
    total_depth: int  # The depth counts the jobs that the cycles have looked at.


class Counters(NamedTuple):
    rpcs: dict[str, Timer]
    submit: Timer | None
    cycle: Timer | None
    backfill: Backfill | None = None


class Record(NamedTuple):
    """A record is a job as the scheduler knows it. Its three times are whole seconds."""

    job_class: str
    state: str
    native_state: str
    submitted: float | None
    started: float | None
    ended: float | None
    node: str
    # Events are exact times, where the client sees them. "start" and "end" stand in for the job's own stamps.
    events: dict[str, float] | None = None
    requeues: int | None = None
    leaving: bool = False  # The job's work is over, but it is still in the queue.
    cpus: int | None = None  # A job that ran was given this many.


class Profiler(Protocol):
    """A profiler samples from when it is made. Making it and stopping it raise OSError with the reason."""

    def stop(self) -> dict[str, Counter[tuple[str, ...]]]:
        """The result has the stacks for each of a profiled trial's files."""


class Request(Protocol):
    """A request is a recorded submit. Each copy that is sent makes one more job, or one more array."""

    def message(self) -> bytes: ...

    def job_id(self, reply: bytes) -> str | None:
        """The result is None until the reply is whole."""


class Recorder(Protocol):
    address: tuple[str, int]  # The controller listens here.

    def record(self, command: list[str]) -> Request:
        """The command is run, and submits nothing."""


class Client(ABC):
    """Calls raise CallFailed rather than guess. `submit` and `release` run on many threads at once."""

    tick_s = 0.0  # A job that could start, or has ended, may wait this long for the scheduler's timers.

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @abstractmethod
    def not_ready(self) -> str | None:
        """The result says what the cluster still lacks, if anything."""

    def prepare(self) -> None:  # noqa: B027
        """The driver calls this once the cluster is ready, before the clock starts."""

    @abstractmethod
    def submit(self, job_class: JobClass, index: int, held: bool) -> str:
        """A submit is one call, and is never repeated. The result is the id of the job, or of its array."""

    def task_ids(self, array_id: str, count: int) -> list[str] | None:
        """The result is None if only a listing tells the ids."""
        return None

    def confirm_held(self, job_ids: list[str]) -> None:  # noqa: B027
        """Before a release, this raises TrialFailed unless all are the trial's own on the cluster that will get it."""

    @abstractmethod
    def release(self, job_id: str) -> None: ...

    @abstractmethod
    def cancel(self, job_classes: list[JobClass]) -> None: ...

    @abstractmethod
    def counts(self) -> Counts:
        """Counting must be cheap enough to do while the clock runs."""

    @abstractmethod
    def records(self) -> dict[str, Record]:
        """The trial's jobs are found by their name, and keyed by id."""

    @abstractmethod
    def query(self, kind: str, job_id: str) -> None:
        """A query asks what a user would: for the "queue", the "nodes", the "accounting", or that one "job"."""

    @abstractmethod
    def counters(self) -> Counters: ...

    def cycle(self) -> Timer | None:
        """The cycle is read between phases, while the clock runs."""
        return self.counters().cycle

    def profiler(self) -> Profiler | None:
        """A scheduler that cannot profile itself is sampled from outside."""
        return None

    def accounted_jobs(self) -> int | None:
        """Accounting knows the end of so many of the trial's jobs. The result is None if there is no accounting."""
        return None

    def trouble(self) -> str | None:
        """When nothing moves, the driver asks whether there is a reason why nothing ever will."""
        return None

    def room(self) -> int | None:
        """Room is the number of further jobs that the cluster accepts, if it has a limit."""
        return None

    def survey(self) -> Survey:
        """A survey raises if the running cluster would take no job from us."""
        raise NotImplementedError

    # The remaining methods are for paths. A scheduler says in its `obstacle_to` which of them its client lacks.

    def summarize_nodes(self) -> None:
        self.query("nodes", "")

    def update(self, job_id: str, mark: str) -> None:
        """The job is labelled with the mark, which changes nothing in how it is scheduled."""
        raise NotImplementedError

    def run_step(self, job_id: str) -> None:
        """A step that does nothing is run to its end in the job."""
        raise NotImplementedError

    def try_placing(self, job_class: JobClass, on_added_nodes: bool) -> None:
        """The scheduler is asked where and when such a job would run."""
        raise NotImplementedError

    def kinds_of_pass(self) -> list[str]:
        """The result is the kinds of pass that soon follow a change in the queue: "main", and perhaps "backfill"."""
        return ["main"]

    def reconfigure(self, path: str) -> None:  # noqa: B027
        """The config for the path of this name is put where the controller reads it when it starts."""


class CommandClient(Client):
    """This client's calls are programs, which the driver can run side by side without a thread each."""

    @abstractmethod
    def submit_command(self, job_class: JobClass, index: int, held: bool) -> list[str]: ...

    @abstractmethod
    def job_id(self, output: str) -> str: ...

    @abstractmethod
    def release_command(self, job_id: str) -> list[str]: ...

    def recorder(self) -> Recorder:
        raise CallFailed("sweeper has no kept-open client for this scheduler")
