"""What a plan takes from a real site, which is its scheduler's config and its job log, and how each was adapted."""

from typing import NamedTuple

from ..base import Say
from ..base.errors import UsageError
from ..scenarios import replay, traces
from ..scenarios.model import Scenario
from ..schedulers.base import Scheduler, SiteConfig
from .settings import Settings

SLOW_TO_READ_BYTES = 5 << 20


class Site(NamedTuple):
    layers: list[dict[str, str]]  # Of scheduler settings, under the scenario's and the user's.
    replay: replay.Replay | None
    notes: list[str]
    scaled: dict[str, tuple[int, int]] = {}  # Each timer's value before and after.

    def notes_for(self, scheduler: Scheduler, settings: list[dict[str, str]]) -> list[str]:
        """`settings` are the variants' own, which may have replaced a timer that was scaled."""
        listed = [
            f"{key.rpartition('.')[2]} from {old} to {new} s"
            for key, (old, new) in self.scaled.items()
            if all(scheduler.timers(each).get(key) == new for each in settings)
        ]
        timers = f"These timers are scaled too, to no less than 1 s: {', '.join(listed)}. " * bool(listed)
        is_compressed = self.replay and self.replay.speedup != 1
        return self.notes + [f"{timers}No other time in the scheduler's config is scaled."] * bool(is_compressed)


def adapt(settings: Settings, scheduler: Scheduler, scenario: Scenario, say: Say) -> Site:
    path = settings.scheduler_config
    config = scheduler.read_site_config(path) if path else SiteConfig({}, [], [])
    fates = {"replaced by sweeper's own": config.replaced, "dropped": config.dropped}
    notes = [f"Of the site's config, {fate}: {', '.join(dict.fromkeys(keys))}." for fate, keys in fates.items() if keys]
    if not scenario.replays:
        for name in (name for name in ("trace", "speedup") if getattr(settings, name)):
            raise UsageError(f"--{name} is for a job log, which '{settings.scenario}' does not replay; see --trace")
        return Site([config.settings], None, notes)
    scheduler.check(scenario, {})  # Before a long log is read.
    if not settings.trace:
        raise UsageError(f"the scenario '{settings.scenario}' needs a job log; name one with --trace")
    if settings.trace.stat().st_size > SLOW_TO_READ_BYTES:
        say(f"reading {settings.trace}")
    trace, hosts = traces.read(settings.trace, max(settings.tiers, default=1)), len(settings.hosts) or 1
    for problem in trace.problems:
        say(f"warning: {problem}; the line is left out")
    node_range = range(hosts, hosts * scheduler.usual_nodes_per_host + 1)
    fitted = replay.fit(trace, settings.nodes, settings.slots, settings.speedup, node_range)
    timers = {key: (old, max(1, round(old / fitted.speedup))) for key, old in scheduler.timers(config.settings).items()}
    scaled = {key: (old, new) for key, (old, new) in timers.items() if old and new != old}
    layers = [config.settings, {key: str(new) for key, (_, new) in scaled.items()}]
    return Site(layers, fitted, notes + fitted.notes, scaled)
