"""Finds the steps between a line's levels that matter, and what else changed when they came."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from ...results import metrics
from .. import setups
from .history import Line, Run
from .levels import LONE_DEVIATION, Level


class Step(NamedTuple):
    kind: Literal["shift", "drift", "latest"]
    before: Level
    after: Level
    is_current: bool
    remaining_pct: float | None = None
    came_with: str | None = None  # This text says what changed besides the build.


def steps_of(line: Line) -> list[Step]:
    """A step that came with a change of the host is neither the build's loss, nor the mending of one."""
    levels = list(line.levels.held)
    if line.levels.latest_stands_out:
        levels.append(Level(len(line.values) - 1, len(line.values), line.values[-1]))
    changes = {after.start: text for before, after in pairwise(levels) if (text := _came_with(line, before, after))}
    seen = [
        step if step.kind == "drift" else step._replace(came_with=changes.get(step.after.start))
        for step in _steps(line, levels)
    ]
    if not changes or line.runs[0].reference:
        return seen
    measured = {level.start: level.value for level in levels}
    found = [_scaled(step, measured[step.before.start]) for step in _steps(line, _on_one_host(levels, changes))]
    found += [step for step in seen if step.came_with]
    if not any(step.is_current for step in found):
        # Steps that are each too small to report may add up to a loss only with those of the host.
        everything = "; ".join(changes.values())
        found += [step._replace(came_with=everything) for step in seen if step.is_current]
    return found


def changes_between(runs: list[Run]) -> str:
    """Says what changed from each run to the next in their machines, or in sweeper itself."""
    changes = (
        f"{fact}: {before[fact]} to {after[fact]}"
        for old, new in pairwise(runs)
        for before, after in zip(setups.machines(old.results), setups.machines(new.results), strict=False)
        for fact in before
        if before[fact] and after[fact] and before[fact] != after[fact]
    )
    return "; ".join(dict.fromkeys(changes))


def _came_with(line: Line, before: Level, after: Level) -> str:
    """A step may be found one run early or late, if that run would fit either level."""

    def fits(position: int, level: Level) -> bool:
        return abs(line.values[position] - level.value) < LONE_DEVIATION * line.levels.noise * abs(level.value)

    first, last = after.start - 1, after.start
    if first > before.start and fits(first, after):
        first -= 1
    if last < after.end - 1 and fits(last, before):
        last += 1
    runs = line.runs[first : last + 1]
    changes = [changes_between(runs)]
    known = {each for run in line.runs[: first + 1] for each in (run.build_hash, run.reference_hash)}
    if runs[-1].reference and runs[-1].reference_hash not in known:
        changes.append("a new reference")
    return "; ".join(filter(None, changes))


def _on_one_host(levels: list[Level], changes: dict[int, str]) -> list[Level]:
    """Returns the levels without the steps that came with these changes."""
    factor, adjusted = 1.0, levels[:1]
    for before, after in pairwise(levels):
        if after.start in changes:
            adjusted.append(after._replace(value=adjusted[-1].value))
            factor *= before.value / after.value if before.value and after.value else 1
        else:
            adjusted.append(after._replace(value=after.value * factor))
    return adjusted


def _scaled(step: Step, measured: float) -> Step:
    """Scales a step so that it starts from the value that was measured before it."""
    factor = measured / step.before.value if step.before.value else 1
    return step._replace(
        before=step.before._replace(value=measured), after=step.after._replace(value=step.after.value * factor)
    )


def _steps(line: Line, levels: list[Level]) -> Iterator[Step]:
    """`levels` end with the latest run alone, if that stands out."""
    sign, now = metrics.worse_sign(line.metric.better), levels[-1]
    held = levels[:-1] if line.levels.latest_stands_out else levels

    def loss(before: Level, after: Level) -> float:
        return sign * (after.value - before.value)

    def threshold(level: Level) -> float:
        return max(line.tick, abs(level.value) * line.threshold_pct / 100)

    def is_worse(before: Level, after: Level) -> bool:
        return loss(before, after) > threshold(before)

    def unmended_shifts(levels: list[Level], now: Level) -> list[tuple[Level, Level]]:
        return [
            (before, after)
            for before, after in pairwise(levels)
            if all(is_worse(before, later) for later in (*levels, now) if later.start >= after.start)
        ]

    def best_of(levels: list[Level]) -> Level:
        return min(levels, key=lambda level: sign * level.value)

    def drift(levels: list[Level], now: Level, is_current: bool) -> Iterator[Step]:
        """A line has drifted if it is worse than at its best, by half a threshold more than any one shift."""
        best, last = best_of(levels), levels[-1]
        explained = loss(best, last) - threshold(best) / 2
        is_one_shift = any(loss(*shift) > explained for shift in unmended_shifts(levels, now))
        if is_worse(best, last) and is_worse(best, now) and not is_one_shift:
            latest_loss = [after for before, after in pairwise(levels) if loss(before, after) > 0][-1]
            yield Step("drift", best, latest_loss._replace(value=last.value), is_current)

    unmended, mended_at = unmended_shifts(held, now), 0
    for count, (before, after) in enumerate(pairwise(held), 1):
        if abs(loss(before, after)) > threshold(before):
            is_current = (before, after) in unmended
            is_partly_mended = is_current and before.value and loss(held[-1], after) > threshold(before) / 2
            remaining_pct = 100 * (held[-1].value / before.value - 1) if is_partly_mended else None
            yield Step("shift", before, after, is_current, remaining_pct)
        best = best_of(held[:count])
        if is_worse(best, before) and not is_worse(best, after):
            worst = max(held[max(mended_at, held.index(best)) : count], key=lambda level: sign * level.value)
            mended_at = count
            yield from drift(held[: held.index(worst) + 1], worst, is_current=False)
    yield from drift(held, now, is_current=True)
    if is_worse(held[-1], now):
        yield Step("latest", held[-1], now, is_worse(best_of(held), now))
