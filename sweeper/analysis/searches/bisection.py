"""What a search for a slowdown found."""

from typing import Literal

from pydantic import Field

from ...results.model import Record
from ..causes.profiles import Cost
from ..comparing.comparison import Comparison
from ..comparing.verdicts import Change


class Measured(Record):
    """One of the builds that were searched. Its change is from the good one, and null if it was not measured."""

    label: str
    subject: str | None = None
    rounds: int = 0
    change_pct: float | None = None
    low_pct: float | None = None
    high_pct: float | None = None
    skipped: str | None = None
    """Why it could not be measured."""


class Bisection(Record):
    """What `bisect --format json` prints."""

    outcome: Literal["found", "range", "not one commit", "slow base", "no regression", "inconclusive"]
    culprit: str | None = None
    """A commit, or a build's label."""
    confidence: float | None = None
    """From 0 to 1: that the slowdown came with the culprit, or else with one of the suspects."""
    suspects: list[str] = []
    good: str | None = None
    """The label of the good build. If it is not the first of `builds`, that one is its merge base with the bad one."""
    base: Change | None = None
    """The metric that was followed, from the good commit to the merge base."""
    overall: Change | None = None
    """The metric that was followed, between the two ends."""
    step: Change | None = None
    """The same, from the build before the suspects to the last of them."""
    functions: list[Cost] = []
    stray: str | None = None
    """A build that one step does not account for."""
    builds: list[Measured]
    warnings: list[str] = []
    evidence: Comparison | None = Field(default=None, exclude=True, repr=False)
    """The comparison of the step, or else of the two ends."""
