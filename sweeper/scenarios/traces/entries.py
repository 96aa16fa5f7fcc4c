"""What a line of a job log can be. Nothing here can hold a user's, a job's or an account's name."""

from typing import NamedTuple

# Why a line is left out, in the words of the report.
STEP, NEVER_RAN, UNKNOWN_LENGTH, UNREADABLE = (
    "job steps",
    "jobs that never ran",
    "jobs of unknown length",
    "unreadable lines",
)
# About three centuries, and more CPUs than any machine has.
LARGEST = 10**10


class LoggedJob(NamedTuple):
    submit_s: float
    wait_s: float
    run_s: float
    cpus: int
    nodes: int | None
    limit_s: float | None


class Machine(NamedTuple):
    cpus: int
    nodes: int


class Unreadable(ValueError):
    """The message says what is wrong with the line."""
