"""Adapts a real site's scheduler config and job log for a plan, and notes what was changed."""

import itertools
import math
from typing import NamedTuple

from ..base import Say
from ..base.errors import UsageError
from ..scenarios import replay, traces
from ..scenarios.model import Scenario
from ..schedulers.abilities import HasTimers, ReadsSiteConfig, SiteConfig
from ..schedulers.base import Scheduler
from .settings import Settings
from .variants import Requested

SLOW_TO_READ_BYTES = 5 << 20


class Site(NamedTuple):
    layers: list[dict[str, str]]  # These scheduler settings lie under the scenario's and the user's.
    requested: list[Requested]  # In a compressed replay, each has its whole settings, with the timers scaled.
    replay: replay.Replay | None
    notes: list[str]


def adapt(settings: Settings, scheduler: Scheduler, scenario: Scenario, requested: list[Requested], say: Say) -> Site:
    config = SiteConfig({}, [], [])
    if settings.scheduler_config:
        if not isinstance(scheduler, ReadsSiteConfig):
            raise UsageError(f"--scheduler-config cannot be used with {scheduler.name}; give its settings with --set")
        config = scheduler.read_site_config(settings.scheduler_config)
    fates = {"replaced by sweeper's own": config.replaced, "dropped": config.dropped}
    notes = [f"Of the site's config, {fate}: {', '.join(dict.fromkeys(keys))}." for fate, keys in fates.items() if keys]
    if not scenario.replays:
        if settings.trace or settings.speedup:
            flag = "--trace" if settings.trace else "--speedup"
            raise UsageError(f"{flag} is for a job log, which '{settings.scenario}' does not replay; see --trace")
        return Site([config.settings], requested, None, notes)
    scheduler.check(scenario, {})  # A refusal should come before a long log is read.
    if not settings.trace:
        raise UsageError(f"the scenario '{settings.scenario}' needs a job log; name one with --trace")
    if settings.trace.stat().st_size > SLOW_TO_READ_BYTES:
        say(f"reading {settings.trace}")
    trace, hosts = traces.read(settings.trace, max(settings.tiers, default=1)), len(settings.hosts) or 1
    for problem in trace.problems:
        say(f"warning: {problem}; the line is left out")
    node_range = range(hosts, hosts * scheduler.footprint.usual_nodes_per_host + 1)
    fitted = replay.fit(trace, settings.nodes, settings.slots, settings.speedup, node_range)
    notes += fitted.notes
    if fitted.speedup != 1:
        underneath = [config.settings, scenario.settings.get(scheduler.name, {})]
        whole = [scheduler.combined([*underneath, each.settings]) for each in requested]
        timers = [scheduler.timers(each) if isinstance(scheduler, HasTimers) else {} for each in whole]
        _require_differences_to_last(timers, fitted.speedup)
        notes.append(_note_on_timers(timers, fitted.speedup))
        scaled = [{key: str(_scaled(seconds, fitted.speedup)) for key, seconds in each.items()} for each in timers]
        requested = [
            each._replace(settings=scheduler.combined([own, own_timers]))
            for each, own, own_timers in zip(requested, whole, scaled, strict=True)
        ]
    return Site([config.settings], requested, fitted, notes)


def _scaled(seconds: int, speedup: float) -> int:
    return max(1, round(seconds / speedup))


def _require_differences_to_last(timers: list[dict[str, int]], speedup: float) -> None:
    """Two variants whose timers were rounded to the same second would be compared in nothing, and pass."""
    differences = [
        (key, one[key], other[key])
        for one, other in itertools.combinations(timers, 2)
        for key in one
        if key in other and one[key] != other[key]
    ]
    for key, one_s, other_s in differences:
        if _scaled(one_s, speedup) == _scaled(other_s, speedup):
            exact = math.gcd(*(seconds for _, *pair in differences for seconds in pair))
            raise UsageError(
                f"the replay divides times by {speedup:,g}, so a {key.rpartition('.')[2]} of {one_s} s and one of "
                f"{other_s} s would both run as {_scaled(one_s, speedup)} s; give --speedup {exact}, which keeps them "
                "in proportion, and a smaller tier if that takes too long"
            )


def _note_on_timers(timers: list[dict[str, int]], speedup: float) -> str:
    changes = dict.fromkeys(
        f"{key.rpartition('.')[2]} from {seconds} to {_scaled(seconds, speedup)} s"
        for each in timers
        for key, seconds in each.items()
    )
    if not changes:
        return "No time in the scheduler's config is scaled."
    return (
        f"These timers are scaled too, to no less than 1 s: {', '.join(changes)}. "
        "No other time in the scheduler's config is scaled."
    )
