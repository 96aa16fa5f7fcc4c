from typing import Literal

from pydantic import Field

from ...results.model import Record
from ..causes.cause import Cause
from ..causes.profiles import Cost
from ..comparing.comparison import Comparison
from ..comparing.verdicts import Change


class Measured(Record):
    """A searched build has its change from the good one, which is null if it was not measured."""

    label: str
    subject: str | None = None
    rounds: int = 0
    change_pct: float | None = None
    low_pct: float | None = None
    high_pct: float | None = None
    skipped: str | None = None
    """This text says why the build could not be measured."""


class Bisection(Record):
    """`bisect --format json` prints this record."""

    outcome: Literal[
        "found", "range", "not one commit", "slow base", "no regression", "fast base", "no improvement", "inconclusive"
    ]
    faster: bool = False
    """The search was for an improvement, whose "fast base" and "no improvement" take the place of a slowdown's two."""
    culprit: str | None = None
    """The culprit is a commit, or a build's label."""
    confidence: float | None = None
    """This is the chance, from 0 to 1, that the change came with the culprit, or else with one of the suspects."""
    suspects: list[str] = []
    good: str | None = None
    """This labels the good build. If `builds` starts with another, that is the merge base of the good and the bad."""
    base: Change | None = None
    """The followed metric changed by this much from the good commit to the merge base."""
    overall: Change | None = None
    """The followed metric changed by this much between the two ends."""
    step: Change | None = None
    """The followed metric changed by this much from the build before the suspects to the last of them."""
    unfollowed: list[Change] = []
    """These gates moved the same way between the two ends, and may have done so with other commits."""
    causes: list[Cause] = []
    """The step has these causes. For an improvement, they say what the older build spent more on."""
    functions: list[Cost] = []
    """The cost of these functions rose at the step, or fell if the search was for an improvement."""
    stray: str | None = None
    """One step does not account for this build."""
    builds: list[Measured]
    warnings: list[str] = []
    evidence: Comparison | None = Field(default=None, exclude=True, repr=False)
    """The evidence is the comparison of the step, or else of the two ends."""
