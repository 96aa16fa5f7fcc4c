"""These types say what a line of a job log can be."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

# These are the reasons why a line is left out, in the words of the report.
STEP = "job steps"
NEVER_RAN = "jobs that never ran"
UNKNOWN_LENGTH = "jobs of unknown length"
COPY = "copies of a job"
FREE_TEXT = "further lines of free text"
UNREADABLE = "unreadable lines"
# This number is about three centuries in seconds, and more CPUs than any machine has.
LARGEST = 10**10


class LoggedJob(NamedTuple):
    id: str
    submit_s: float  # This is when the job became eligible, if that was later.
    wait_s: float
    run_s: float
    cpus: int
    nodes: int | None
    limit_s: float | None
    user: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    memory_mb: int = 0  # The memory and the GPUs are those of the whole job.
    gpus: int = 0

    @property
    def start_s(self) -> float:
        return self.submit_s + self.wait_s

    @property
    def end_s(self) -> float:
        return self.submit_s + self.wait_s + self.run_s

    @property
    def array(self) -> str | None:
        return self.id.partition("_")[0] if "_" in self.id else None

    @property
    def identity(self) -> tuple[str, float, float]:
        """An id comes again when a job is requeued or the ids wrap around, but not with the same times."""
        return self.id, self.submit_s, self.wait_s


class Machine(NamedTuple):
    cpus: int
    nodes: int


class Unreadable(ValueError):
    """A line cannot be read, and the message says why."""


# An entry is a job, the reason why a line is left out, or what is wrong with the line.
Entry: TypeAlias = LoggedJob | str | Unreadable
NumberedLines: TypeAlias = Iterator[tuple[int, str]]
NumberedEntries: TypeAlias = Iterator[tuple[int, Entry]]
