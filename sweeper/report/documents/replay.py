"""Says how near a replay came to its log, and how the waits fell by partition and by job size."""

import statistics
from collections.abc import Iterator

from ...analysis import replays
from ...results import metrics, model
from ...results.model import Results
from ..document import Block, Code, Paragraph, Section, Strong, Table, Text
from ..numbers import number, percent

NEGLIGIBLE_MINUTES = 1  # Two waits that differ by less than this are alike, whatever their ratio.
OF_EACH_SIDE = {"MEAN_WAIT_MINUTES": "Mean wait", "TAIL_WAIT_MINUTES": "95th percentile", "SLOWDOWN": "Slowdown"}


def nearness(sides: list[Results]) -> Iterator[Block]:
    """This comes first, since it says how far the rest can be trusted."""
    if not (tier := _largest_tier(sides)):
        return
    replayed, logged, order = (
        _means(sides, tier, f"REPLAY_{name}")[0]
        for name in ("MEAN_WAIT_MINUTES", "LOGGED_WAIT_MINUTES", "ORDER_CORRELATION")
    )
    text = f" the mean wait was {number(replayed)} minutes with "
    against = f", and {number(logged)} in the log" if logged else ", and the log records no wait"
    if logged and replayed is not None:
        against += f" ({percent(100 * (replayed / logged - 1))})"
    ordered = "" if order is None else f" The two orders in which jobs started have a rank correlation of {order:.2f}."
    doubt = _far_from_the_log(sides, tier) if logged else ""
    yield Paragraph([Strong("Against the log:"), text, Code(model.label_of(sides[0])), f"{against}.{ordered}{doubt}"])
    if replays.fell_behind(tier, *sides):
        lags = [(", and ", f"{replays.lag_pct(side, tier):.0f}% with ", Code(model.label_of(side))) for side in sides]
        delays = [" its own delays lengthened the jobs by ", *[word for lag in lags for word in lag][1:]]
        yield Paragraph([Strong("The host fell behind:"), *delays, ". These waits are not the site's."])


def _far_from_the_log(sides: list[Results], tier: int) -> str:
    """The errors of two groups can cancel out in the mean of all jobs."""
    groups = _groups(sides, tier)
    far = 0
    for group in groups:
        waits = [_means(sides, tier, group + each)[0] or 0 for each in ("MEAN_WAIT_MINUTES", "LOGGED_WAIT_MINUTES")]
        far += max(waits) > max(2 * min(waits), min(waits) + NEGLIGIBLE_MINUTES)
    if not far:
        return ""
    return (
        f" In {far} of the {len(groups)} groups of jobs below, the mean wait is over twice or under half the log's,"
        " and over a minute from it. The verdict says little about how those would fare at the site."
    )


def _groups(sides: list[Results], tier: int) -> list[str]:
    """Returns what the names of each group's metrics begin with."""
    names = metrics.select(model.metric_names(model.by_tier(sides[0])[tier]), "GROUP", "JOBS")
    return [name.removesuffix("JOBS") for name in names]


def by_group(sides: list[Results]) -> Iterator[Section]:
    if not (tier := _largest_tier(sides)):
        return
    rows: list[list[Text]] = []
    for prefix in _groups(sides, tier):
        kind, _, which = metrics.parse(f"{prefix}JOBS").subject.lower().partition("_")
        title: Text = ["Partition ", Code(which)] if kind == "partition" else f"CPUs: {which.replace('_', ' ')}"
        jobs, logged = (_means(sides, tier, prefix + each)[0] for each in ("JOBS", "LOGGED_WAIT_MINUTES"))
        played = (" → ".join(map(number, _means(sides, tier, prefix + each))) for each in OF_EACH_SIDE)
        rows.append([title, f"{jobs or 0:,.0f}", number(logged), *played])
    if rows:
        labels = [word for side in sides for word in (" → ", Code(model.label_of(side)))][1:]
        note = Paragraph(
            [
                f"Waits are in the site's minutes, at tier {tier:,}. Each is a mean over the trials, for ",
                *labels,
                ".",
            ]
        )
        table = Table(["", "Jobs", "Mean wait in the log", *OF_EACH_SIDE.values()], rows, "l")
        yield Section("By partition and by job size", [table, note], importance=3)


def _largest_tier(sides: list[Results]) -> int | None:
    return max((each.tier for each in model.ok_trials(sides[0]) if replays.MEAN_WAIT in each.metrics), default=None)


def _means(sides: list[Results], tier: int, metric: str) -> list[float | None]:
    """Each side's mean is of the kind that the table of gates has: geometric, unless a value is not positive."""
    values = [model.values(side, tier, metric) for side in sides]
    mean = statistics.geometric_mean if all(value > 0 for each in values for value in each) else statistics.fmean
    return [mean(each) if each else None for each in values]
