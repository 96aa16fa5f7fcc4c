"""The Python API. `sweeper.__all__` lists its public names, which are all found here."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

from .analysis import judging, stored
from .analysis.comparing import pooling
from .analysis.comparing.comparison import Comparison
from .analysis.rules import Rules
from .analysis.searches.bisection import Bisection
from .analysis.searches.capacity import Capacity
from .analysis.trends.findings import History
from .base.errors import SweeperError as SweeperError
from .base.errors import UsageError
from .base.options import ignored_by
from .planning.settings import Settings, gather
from .report import formats
from .results import model, store
from .results.model import Results
from .results.model import Trial as Trial

Place = str | os.PathLike[str]
Threshold = float | Mapping[str, float] | None


def run(*, tiers: Sequence[int] | str, quiet: bool = False, **settings: object) -> Results:
    """Runs a sweep. Every key of sweeper.toml is an argument, and beats the file and SWEEPER_* variables.

    A failed trial is in the results, with its reason. SweeperError is for a sweep that could not run.
    """
    from .running import entry

    chosen = _settings({"tiers": tiers, **settings})
    with entry.progress_for(chosen, quiet) as progress:
        finished = entry.run(chosen, progress)
        if finished.stopped_by:
            raise finished.stopped_by
    return store.load_deciding(finished.folder)


def bisect(
    *,
    tiers: Sequence[int] | str,
    good: str | None = None,
    bad: str | None = None,
    builds: Sequence[Place] = (),
    faster: bool = False,
    quiet: bool = False,
    **settings: object,
) -> Bisection:
    """Searches the commits from `good` to `bad`, or `builds`, oldest first. It takes settings as `run` does.

    It looks for a slowdown, or with `faster` for an improvement.
    """
    from .running import entry
    from .searching import bisect as search

    chosen = _settings({"tiers": tiers, **settings}, refused=ignored_by("bisect"))
    lineup = search.lineup_of(good, bad, [os.fspath(each) for each in builds], faster)
    with entry.progress_for(chosen, quiet) as progress:
        return search.run(lineup, chosen, progress).found_or_raise()


def capacity(*, max_wait: float | None = None, quiet: bool = False, **settings: object) -> Capacity:
    """Searches for the highest rate of arrivals that each variant sustains. It takes settings as `run` does."""
    from .running import entry
    from .searching import capacity as search

    chosen = _settings(settings, refused=ignored_by("capacity"))
    with entry.progress_for(chosen, quiet) as progress:
        return search.run(chosen, max_wait, progress).found_or_raise()


def load(path: str | os.PathLike[str]) -> Results:
    """Reads a result folder, a results.json, a log of KEY=VALUE blocks, or Spur's suite file."""
    return store.load(Path(path))


def compare(
    baseline: Results,
    candidate: Results | None = None,
    *,
    threshold: Threshold = None,
    gate: Sequence[str] | None = None,
) -> Comparison:
    """Compares two sweeps, or the variants of one. `threshold` is in percent, for all metrics or by metric."""
    if candidate is None and not model.has_two_sides(baseline):
        raise UsageError("these results are of one build; pass a candidate to compare it with")
    sides = (
        pooling.pool({"baseline": baseline}, "baseline"),
        pooling.pool_candidates({"candidate": candidate or baseline}),
    )
    comparison = judging.of_sides(*sides, _rules(threshold, gate)).comparison
    assert comparison is not None
    return comparison


def history(
    *folders: Place, since: date | str | None = None, threshold: Threshold = None, gate: Sequence[str] | None = None
) -> History:
    """Finds what changed over the runs that are stored below the folders."""
    try:
        day = date.fromisoformat(str(since)[:10]) if since else None
    except ValueError:
        raise UsageError(f"since: '{since}' should be a date, as in 2026-03-01") from None
    return stored.over_time(list(map(Path, folders)), day, _rules(threshold, gate))


def render(what: Results | Comparison | Bisection | Capacity | History, format: str = "markdown") -> str:
    """Returns the report on anything that this API returns, in one of the formats that its command has."""
    known = formats.OF_SWEEPS if isinstance(what, Results | Comparison) else formats.OF_FINDINGS
    if format not in known:
        raise UsageError(f"format: '{format}' should be one of {', '.join(known)}")
    if isinstance(what, Results):
        return formats.render(judging.of_results(what, Rules()), format)[0]
    if isinstance(what, Comparison):
        return formats.render(judging.of_comparison(what), format)[0]
    return formats.render_found(what, format)[0]


def _settings(given: Mapping[str, object], refused: Sequence[str] = ()) -> Settings:
    for name in refused:
        if given.get(name) is not None:
            raise UsageError(f"{name} is for sweeper.run, and a search does not take it")

    def plain(value: object) -> object:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return gather({name: plain(value) for name, value in given.items()}, written=str)


def _rules(threshold: Threshold, gate: Sequence[str] | None) -> Rules:
    """The rules come from the arguments alone, and not from sweeper.toml or variables."""
    flags = {"threshold": dict(threshold) if isinstance(threshold, Mapping) else threshold, "gate": gate}
    return gather(flags | {"config": os.devnull}, environment={}, written=str)
