"""Adapts a real site's scheduler config, accounts and job log for a plan, and notes what was not honoured."""

from pathlib import Path
from typing import NamedTuple

from ..base import Say
from ..base.errors import SweeperError, UsageError
from ..base.options import flag_of
from ..base.textfile import read_text
from ..builds import packages
from ..scenarios import replay, traces
from ..scenarios.aliases import Aliases
from ..scenarios.machines import DEFAULT_PARTITION
from ..scenarios.model import Queries, Scenario
from ..scenarios.replay import Replay
from ..schedulers.abilities import HasTimers, HostsSites, ReadsSiteConfig, Site, SiteConfig, SiteSurvey
from ..schedulers.base import Scheduler
from . import timers
from .settings import Settings
from .variants import Requested

SLOW_TO_READ_BYTES = 5 << 20
# Each job of a site that allocates whole nodes takes one, so one node would run one job at a time.
WHOLE_NODES = 32


class Adapted(NamedTuple):
    scenario: Scenario
    requested: list[Requested]  # Where times are divided, each has its whole settings, with the timers scaled.
    replay: Replay | None
    notes: list[str]
    contents: dict[str, object]  # A resumed sweep must have the same.


def adapt(
    settings: Settings, scheduler: Scheduler, scenario: Scenario, requested: list[Requested], say: Say
) -> Adapted:
    """The scheduler is told of the site, and of the nodes that it then needs."""
    _refuse_the_unusable(settings, scheduler, scenario)
    paths = [
        (settings.candidate_config if each.side else settings.baseline_config) or settings.scheduler_config
        for each in requested
    ]
    survey, aliases = _survey(scheduler, paths, scenario.replays and not settings.slots), Aliases()
    fitted, notes = _replay(settings, scheduler, scenario, survey, aliases, say) if scenario.replays else (None, [])
    if fitted:
        size = {"nodes": len(fitted.nodes), "slots": max(node.cpus for node in fitted.nodes)}
        scheduler.options = scheduler.options.model_copy(update=size)
    elif (settings.partition or DEFAULT_PARTITION) in survey.with_whole_nodes:
        scenario = _in_whole_nodes(scenario)
        nodes = settings.nodes or max(WHOLE_NODES, len(settings.hosts))
        scheduler.options = scheduler.options.model_copy(update={"nodes": nodes})
        notes.append(f"The partition allocates whole nodes, so each job takes one of {nodes:,}.")
    has_accounting = _has_accounting(settings, survey)
    files = {path.name: read_text(path) for path in settings.site_file}
    if isinstance(scheduler, HostsSites):
        site = Site(
            list(dict.fromkeys(filter(None, paths))), fitted, has_accounting, settings.associations, aliases, files
        )
        notes += scheduler.adopt(site)
    by_path = {path: _config(scheduler, path) for path in dict.fromkeys(paths)}
    configs = [by_path[path] for path in paths]
    differ_otherwise = settings.baseline or settings.baseline_set or settings.candidate_set or settings.vary
    if settings.candidate_config and not differ_otherwise and configs[0].settings == configs[-1].settings:
        raise UsageError("the two configs differ in nothing that is honoured, so there is nothing to compare")
    notes = [*_note_on_configs(configs), *notes]
    requested = [each._replace(of_site=config.settings) for each, config in zip(requested, configs, strict=True)]
    if fitted and fitted.division != 1:
        requested, note = _with_scaled_timers(requested, scheduler, scenario, fitted)
        notes.append(note)
    contents: dict[str, object] = {
        "scheduler_config": [config.settings for path, config in by_path.items() if path],
        "site_nodes": survey.nodes and _hardware(survey),
        "site_files": files,
        "associations": settings.associations and read_text(settings.associations),
    }
    scenario = _with_accounting_queries(scenario, has_accounting)
    return Adapted(scenario, requested, fitted, notes, {name: value for name, value in contents.items() if value})


def _has_accounting(settings: Settings, survey: SiteSurvey) -> bool:
    return bool(settings.associations or survey.uses_accounting) if settings.accounting is None else settings.accounting


def _refuse_the_unusable(settings: Settings, scheduler: Scheduler, scenario: Scenario) -> None:
    def given(*names: str) -> str | None:
        return next((flag_of(name) for name in names if getattr(settings, name) not in (None, False, [])), None)

    if (flag := given("scheduler_config", "baseline_config", "candidate_config")) and not isinstance(
        scheduler, ReadsSiteConfig
    ):
        raise UsageError(f"{flag} cannot be used with {scheduler.name}; give its settings with --set")
    if (flag := given("accounting", "associations", "site_file")) and not isinstance(scheduler, HostsSites):
        raise UsageError(f"{flag} cannot be used with {scheduler.name}")
    if bool(settings.baseline_config) != bool(settings.candidate_config) and not settings.scheduler_config:
        raise UsageError("--baseline-config and --candidate-config go together; name a file for each")
    if settings.associations and settings.accounting is False:
        raise UsageError("--associations needs accounting; leave out --no-accounting")
    if len({path.name for path in settings.site_file}) < len(settings.site_file):
        raise UsageError("--site-file: two of the files have one name, and they are shipped into one folder")
    if not scenario.replays and (flag := given("trace", "speedup", "from_")):
        raise UsageError(f"{flag} is for a job log, which '{settings.scenario}' does not replay; see --trace")
    if scenario.replays:
        scheduler.check(scenario, {})  # A refusal should come before a long log is read.
        if not settings.trace:
            raise UsageError(f"the scenario '{settings.scenario}' needs a job log; name one with --trace")


def _survey(scheduler: Scheduler, paths: list[Path | None], with_nodes: bool) -> SiteSurvey:
    """All variants get the same nodes, and accounting if any of them uses it."""
    if not isinstance(scheduler, HostsSites) or not any(paths):
        return SiteSurvey()
    surveys = {path: scheduler.survey_site(path, with_nodes) for path in dict.fromkeys(paths) if path}
    (first_path, first), *others = surveys.items()
    for path, other in others:
        if _hardware(other) != _hardware(first):
            raise UsageError(
                f"{first_path} and {path} describe different nodes or switches, and a comparison runs on one cluster"
            )
        if lacking := sorted(
            set()
            .union(*(node.partitions for node in first.nodes))
            .difference(*(node.partitions for node in other.nodes))
        ):
            raise UsageError(f"{path} lacks the partition {lacking[0]}, to which the log's jobs may go")
    return first._replace(uses_accounting=any(each.uses_accounting for each in surveys.values()))


def _hardware(survey: SiteSurvey) -> list[object]:
    return [[(*node[:4], node.described) for node in survey.nodes], survey.switches]


def _replay(
    settings: Settings, scheduler: Scheduler, scenario: Scenario, survey: SiteSurvey, aliases: Aliases, say: Say
) -> tuple[Replay, list[str]]:
    assert settings.trace
    if settings.trace.stat().st_size > SLOW_TO_READ_BYTES:
        say(f"reading {settings.trace}")
    trace = traces.read(settings.trace, max(settings.tiers, default=1), settings.from_)
    for problem in trace.problems:
        say(f"warning: {problem}; the line is left out")
    if settings.partition:
        trace.jobs, trace.carried = (
            [job._replace(partition=settings.partition) for job in each] for each in (trace.jobs, trace.carried)
        )
    hosts, notes, fastest_clock = len(settings.hosts) or 1, [], 1.0
    unused = list(trace.unused_columns)
    if isinstance(scheduler, HostsSites):
        try:
            packages.obtain(scheduler.fast_clock, say)
            fastest_clock = scheduler.fastest_clock
        except SweeperError as error:
            notes.append(f"The scheduler keeps the real clock, since {error}.")
        owners = {(job.user, job.account, job.qos) for job in trace.jobs}
        if len(owners) > 1 and not _has_accounting(settings, survey):
            unused.append("its users, accounts and QOS, which need --accounting")
    else:
        details = {"partitions": "partition", "QOS": "qos", "memory": "memory_mb", "GPUs": "gpus", "arrays": "array"}
        unused += [name for name, key in details.items() if any(getattr(job, key) for job in trace.jobs)]
    choices = replay.Choices(
        settings.nodes,
        settings.slots,
        settings.speedup,
        range(hosts, hosts * scheduler.footprint.usual_nodes_per_host + 1),
        survey.nodes,
        fastest_clock,
        keeps_details=isinstance(scheduler, HostsSites),
        given_partitions=survey.partitions or None,
        with_whole_nodes=survey.with_whole_nodes,
        longest_s=survey.longest_s,
        runs_to_the_end=not any(phase.action == "cancel" for phase in scenario.phases),
    )
    fitted = replay.fit(trace, choices, aliases)
    return fitted, [*fitted.notes, *notes, *([f"Not honoured of the log: {', '.join(unused)}."] if unused else [])]


def _config(scheduler: Scheduler, path: Path | None) -> SiteConfig:
    return (
        scheduler.read_site_config(path) if path and isinstance(scheduler, ReadsSiteConfig) else SiteConfig({}, [], [])
    )


def _note_on_configs(configs: list[SiteConfig]) -> list[str]:
    keys = dict.fromkeys(key for config in configs for key in config.not_honoured)
    return [f"Not honoured of the site's config: {', '.join(keys)}."] if keys else []


def _with_scaled_timers(
    requested: list[Requested], scheduler: Scheduler, scenario: Scenario, fitted: Replay
) -> tuple[list[Requested], str]:
    whole = [
        scheduler.combined([each.of_site, scenario.settings.get(scheduler.name, {}), each.settings])
        for each in requested
    ]
    if not isinstance(scheduler, HasTimers):
        return requested, "No time in the scheduler's config is divided."
    written, note = timers.scaled(list(map(scheduler.timers, whole)), fitted, scheduler.unit_of_timer_s)
    return [
        each._replace(settings=scheduler.combined([own, own_timers]))
        for each, own, own_timers in zip(requested, whole, written, strict=True)
    ], note


def _in_whole_nodes(scenario: Scenario) -> Scenario:
    """Only a class that is sized by the cluster needs to be told that its jobs take a node each."""
    classes = {
        name: each.model_copy(update={"node_share": 1}) if each.capacity_share else each
        for name, each in scenario.classes.items()
    }
    return scenario.model_copy(update={"classes": classes})


def _with_accounting_queries(scenario: Scenario, has_accounting: bool) -> Scenario:
    """Where people ask about the queue, they ask accounting too, once a second."""
    asked = [each for each in (scenario.queries, *(phase.queries for phase in scenario.phases)) if each]
    if not has_accounting and any(each.accounting for each in asked):
        raise UsageError("queries: accounting needs a cluster that has it; pass --accounting")
    if not has_accounting or scenario.queries == Queries() or "accounting" in scenario.queries.model_fields_set:
        return scenario
    return scenario.model_copy(update={"queries": scenario.queries.model_copy(update={"accounting": 1})})
