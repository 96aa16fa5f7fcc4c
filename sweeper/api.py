"""The Python API."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from .analysis import judging, pooling
from .analysis.comparison import Comparison
from .base.errors import SweeperError, UsageError
from .planning.settings import gather
from .results import model, store
from .results.model import Results, Trial

__all__ = ["Comparison", "Results", "SweeperError", "Trial", "compare", "load", "run"]


def run(*, tiers: Sequence[int] | str, quiet: bool = False, **settings: object) -> Results:
    """Runs a sweep. Every key of sweeper.toml is an argument, and beats the file and SWEEPER_* variables.

    A failed trial is in the results, with its reason. SweeperError is for a sweep that could not run.
    """
    from .running import entry

    given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in settings.items()}
    chosen = gather({"tiers": tiers, **given})
    with entry.progress_for(chosen, quiet) as progress:
        finished = entry.run(chosen, progress)
        if finished.stopped_by:
            raise finished.stopped_by
    return store.load(finished.folder)


def load(path: str | os.PathLike[str]) -> Results:
    """Reads a result folder, a results.json, a log of KEY=VALUE blocks, or Spur's suite file."""
    return store.load(Path(path))


def compare(
    baseline: Results,
    candidate: Results | None = None,
    *,
    threshold: float | Mapping[str, float] | None = None,
    gate: Sequence[str] | None = None,
) -> Comparison:
    """Compares two sweeps, or the variants of one. `threshold` is in percent, for all metrics or by metric."""
    if candidate is None and not model.has_two_sides(baseline):
        raise UsageError("these results are of one build; pass a candidate to compare it with")
    flags = {
        "threshold": dict(threshold) if isinstance(threshold, Mapping) else threshold,
        "gate": gate,
        "config": os.devnull,
    }
    sides = (
        pooling.pool({"baseline": baseline}, "baseline"),
        pooling.pool_candidates({"candidate": candidate or baseline}),
    )
    comparison = judging.of_sides(*sides, gather(flags, environment={})).comparison
    assert comparison is not None
    return comparison
