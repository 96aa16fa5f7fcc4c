"""These types say what a line of a job log can be. None can hold a user's, a job's or an account's name."""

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
    submit_s: float
    wait_s: float
    run_s: float
    cpus: int
    nodes: int | None
    limit_s: float | None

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
