"""What a comparison says of the cause of a regression."""

from typing import Literal

from ...results.model import Record, WaitKind
from .leads import MUCH_PCT


class Cause(Record):
    """A cause's times are in microseconds for one unit of work: a job, or one of a path's units."""

    kind: Literal["cpu", "memory", "timer", "unknown"] | WaitKind
    metric: str
    """The cause explains the loss at this gate."""
    tier: int
    path: str | None = None
    phases: list[str] = []
    role: str | None = None
    """If the cause is unknown, this is the role whose CPU time rose by enough to be a suspect."""
    share_pct: float | None = None
    """The cause explains this much of the loss."""
    loss_us: float | None = None
    loss_in: str | None = None
    """The loss is in this metric. It is the trial's time if the gate is one of the jobs' waits, which overlap."""
    added_us: float | None = None
    """The cause added this much time. With threads that run or wait side by side, that can be more than the loss."""
    program: str | None = None
    function: str | None = None
    """The function is the build's own. One with no symbol is given as a file and an offset."""
    callee: str | None = None
    """The function spent the time in this one of the system's."""
    ends_in: str | None = None
    """The function begins a long chain of new calls, which spends the time in this one."""
    callers: list[str] = []
    victims: list[str] = []
    """More threads queued for a lock in these functions."""
    added_kb: float | None = None
    """The controller's memory grew by this much more for each unit of work."""
    kept_kb: float | None = None
    """The controller still had this much more for each job once all had ended."""
    sampled: list[Literal["cpu", "waits"]] = []
    """The role's CPU time was sampled, or the waits of all roles, or both."""
    is_unsampled: bool = False
    """No cause explains a quarter, and the samples hold little of the loss, though the role's CPU time rose."""
    is_outside_the_program: bool = False
    """The stacks had none of the build's functions, so `function` is the program's name."""

    @property
    def explains_much(self) -> bool:
        return (self.share_pct or 0) >= MUCH_PCT
