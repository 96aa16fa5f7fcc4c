from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ...clients.base import CallFailed, Client, CommandClient, Outcome
from ...clock import now
from ..ledger import Job


class Calls(NamedTuple):
    """A batch has one call for each job. A transport reports when each began and was answered, from any thread."""

    action: Literal["submit", "release"]
    jobs: Iterator[Job]  # The iterator decides when the batch ends, so a job is taken only when it can be sent.
    make: Callable[[Job], str]  # This makes one call with the client's own method.
    began: Callable[[Job, float], None]
    answered: Callable[[Job, Outcome, float], None]  # A submit's outcome is the id of its job or array.
    held: bool = False
    is_scheduled: bool = False  # Each call is then due at its job's planned time.

    def make_and_report(self, job: Job) -> None:
        self.began(job, now())
        try:
            outcome: Outcome = self.make(job)
        except CallFailed as error:
            outcome = error
        self.answered(job, outcome, now())

    def outcome_of(self, output: Outcome, client: CommandClient) -> Outcome:
        """A submit program's outcome is the job id that it printed."""
        try:
            return client.job_id(output) if self.action == "submit" and isinstance(output, str) else output
        except CallFailed as error:
            return error


class Transport(ABC):
    """A transport carries calls to the scheduler. It opens before the clock starts, and closes after the last phase."""

    def __init__(self, client: Client) -> None:
        self.client, self.spec = client, client.spec

    @abstractmethod
    def suits(self, is_scheduled: bool) -> bool: ...

    def open(self) -> None: ...  # noqa: B027

    @abstractmethod
    def send(self, calls: Calls) -> None:
        """Sending ends when every call has been answered. A submit is never repeated."""

    def query(self, kind: str, job_id: str) -> None:
        self.client.query(kind, job_id)

    def close(self) -> None: ...  # noqa: B027
