"""The ledger holds all that was seen while the clock ran. Nothing in it is a metric yet."""

from __future__ import annotations

import pickle
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Optional

from ..clients.base import CANCELLED, COMPLETED, Record, Timer
from ..clock import Gap
from ..spec import JobClass, Phase

if TYPE_CHECKING:
    from .probes.base import Probe

Columns = dict[str, Optional[float]]


class Job:
    """A job's times are by the driver's clock. Slots keep a million jobs small."""

    __slots__ = (
        "accepted",
        "cancelled",
        "end",
        "id",
        "index",
        "job_class",
        "planned",
        "record",
        "release_returned",
        "released",
        "start",
        "starts",
        "submitted",
    )

    def __init__(self, job_class: JobClass, index: int) -> None:
        self.job_class = job_class
        self.index = index
        self.id = ""
        self.planned: float | None = None
        self.submitted = 0.0
        self.accepted = 0.0
        self.released: float | None = None
        self.release_returned = 0.0
        self.cancelled: float | None = None
        self.record: Record | None = None
        self.start: float | None = None
        self.end: float | None = None
        self.starts = 0

    @property
    def submits(self) -> int:
        return self.job_class.submitted_with(self.index)

    @property
    def eligible(self) -> float:
        """A job's wait begins at this moment."""
        return self.released or self.planned or self.submitted

    @property
    def units(self) -> int:
        """A submit argument or a scheduler's setting can give a job more CPUs than its class asked for."""
        given = self.record.cpus if self.record and not self.job_class.devices and self.job_class.nodes == 1 else None
        return given or self.job_class.units

    def event(self, name: str) -> float | None:
        return self.record.events.get(name) if self.record and self.record.events else None

    @property
    def ended_as_intended(self) -> bool:
        state = self.record.state if self.record else None
        return state == COMPLETED or (state == CANCELLED and self.cancelled is not None)


@dataclass
class Reached:
    """A milestone was reached at some moment between two polls."""

    name: str
    until: str
    after: float
    by: float
    jobs: int  # The milestone took this many of the phase's jobs.
    noticed_late: bool = False  # The counters missed the milestone, so the two polls are far apart.


@dataclass
class PlayedPhase:
    name: str
    classes: list[str]
    began: float
    acted: float
    milestones: list[Reached]


@dataclass
class PathCost:
    path: Phase
    first_turn: int
    last_turn: int = 0
    units: int = 0
    wall_s: float = 0
    controller_cpu_s: float = 0
    client_cpu_s: float = 0  # This is of the clients on the driver's own host.
    memory_kb: float = 0
    passes: dict[str, Timer] = field(default_factory=dict)  # The kinds of pass are "main" and "backfill".


@dataclass
class Sample:
    time: float
    pending: int
    running: int
    finished: int
    waiting: int  # A waiting job is pending and not held.
    columns: Columns
    slow_columns: Columns = field(default_factory=dict)


class Query(NamedTuple):
    kind: str
    latency_s: float  # Latency counts from the planned time.
    failure: str | None


@dataclass
class Ledger:
    jobs: list[Job]
    phases: list[PlayedPhase] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)
    held_classes: dict[str, bool] = field(default_factory=dict)
    costs: list[PathCost] = field(default_factory=list)
    of_paths: Ledger | None = None
    tick_s: float = 0  # The scheduler may leave a job waiting this long for a timer.
    accounting_lag_s: float | None = None
    counters_were_reset: bool = False
    reconciled: int = 0
    peak_in_queue: int = 0
    busiest_share: float = 0.0  # The driver took at most this share of one CPU during an action.
    obstacle: str | None = None  # This says why each submit started a program, and is None if none did.

    def save(self, path: str) -> None:
        with open(path, "wb") as file:
            pickle.dump(self, file)

    @staticmethod
    def load(path: str) -> Ledger:
        with open(path, "rb") as file:
            ledger: Ledger = pickle.load(file)
        return ledger
