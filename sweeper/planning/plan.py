"""Settings become a Plan: this checks everything that can be checked without a host."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import scenarios, schedulers
from ..analysis import limits
from ..analysis.rules import gating_of, metric_kinds
from ..analysis.slots import FEWEST_SLOTS
from ..base import Say
from ..base.errors import UsageError, suggestion
from ..base.options import DeploymentOptions, FailureOptions, LoadOptions, SourceOptions
from ..base.textfile import read_text
from ..builds.contents import Build
from ..builds.sources import Sources
from ..results.model import Gating, MetricKind, Mode, Role
from ..scenarios import sizing
from ..scenarios.model import Resource, Scenario
from ..scenarios.replay import Replay
from ..schedulers.base import Scheduler
from ..schedulers.described import Described
from ..schedulers.options import SchedulerOptions
from . import adapting, fingerprint, paths, refusals, rounds, variants
from .rounds import Rounds
from .settings import Settings
from .variants import Variant

# This matches a byte order mark, UTF-16 without one, or a first line that ends in CRLF.
FROM_WINDOWS = re.compile(rb"\xef\xbb\xbf|\xff\xfe|\xfe\xff|.?\0|[^\0\n]*\r\n")
NO_PART_OF_THE_LOAD: dict[str, Any] = {"description": True, "keep": True, "paths": {"__all__": {"unit"}}}


@dataclass(frozen=True)
class Plan:
    scheduler: Scheduler
    variants: list[Variant]
    tiers: list[int]
    rounds: Rounds
    mode: Mode
    in_turns: bool  # The trials still run apart if the hosts lack room for two clusters.
    profile: bool | None  # None means that only a regression is profiled.
    scenario_name: str
    scenario: Scenario
    scenario_sha256: str  # This leaves out the paths, which change none of the totals.
    paths_sha256: str | None
    replay: Replay | None
    resource: Resource
    script: bytes | None
    load: LoadOptions
    on_failure: FailureOptions
    fingerprint: dict[str, str]
    roles: dict[str, Role]  # The keys are the variants' labels.
    gating: Gating
    metric_kinds: dict[str, MetricKind]
    notes: list[str]  # These say how the user's config and log were adapted.
    most_wait_s: float | None = None  # A capacity probe's arrivals stop once its jobs clearly wait longer.
    kept_open: bool = False  # Submits start no program, where that can work.
    only_paths: frozenset[str] | None = None  # A search that follows one metric needs no other path's.

    @property
    def deploys(self) -> bool:
        return self.mode != "existing"

    @property
    def builds(self) -> list[Build]:
        return list({each.build.sha256: each.build for each in self.variants if each.build}.values())


def make(settings: Settings, scratch: Path, say: Say) -> Plan:
    """`scratch` holds downloaded and unpacked builds for as long as the plan is in use."""
    try:
        return _make(settings, scratch, say)
    except UsageError as error:
        # A refusal speaks of flags, which the user may have set in a file or a variable.
        if not settings.not_given_as_flags:
            raise
        raise UsageError(f"{error} (also set: {'; '.join(settings.not_given_as_flags)})") from None


def _make(settings: Settings, scratch: Path, say: Say) -> Plan:
    requested = variants.requested(settings)
    refusals.check_combinations(settings, len(requested))
    if settings.trace and "scenario" not in settings.model_fields_set:
        settings = settings.model_copy(update={"scenario": "replay"})
    scenario_name, scenario = scenarios.load(settings.scenario)
    if settings.limits:
        limits.load(settings.limits)  # A bad file is refused now, and not when the sweep is over.
    figures = {
        f"WORKLOAD_{name.upper()}": MetricKind(unit=each.unit, better=each.better)
        for name, each in scenario.figures.items()
    }
    kinds, chosen_rounds = figures | metric_kinds(settings), rounds.chosen(settings, len(requested) > 1)
    gating = chosen_rounds.applied_to(gating_of(settings, kinds, Gating(candidates=max(1, len(requested) - 1))))
    known = schedulers.available(_scheduler_options(settings, scenario))
    references = [each.reference for each in requested]
    sources = Sources(references, known.values(), settings.only(SourceOptions), scratch, say)
    scheduler = schedulers.choose(known, settings.scheduler, sources.file_names)
    for key, names in scenario.named_schedulers.items():
        for name in sorted(names - known.keys()):
            raise UsageError(f"{settings.scenario}: {key}.{name}: unknown scheduler{suggestion(name, known)}")
    resource = scheduler.resource_for(scenario)
    node_count = settings.nodes or len(settings.hosts[: scheduler.most_hosts]) or 1
    least_cpus = settings.slots or (1 if settings.hosts and scenario.runs_commands else FEWEST_SLOTS)
    sizing.refuse_too_many_jobs(scenario, max(settings.tiers, default=1), node_count, least_cpus, resource)
    script_file = settings.script or (scheduler.script if isinstance(scheduler, Described) else None)
    scheduler.options = scheduler.options.model_copy(update={"has_script": bool(script_file)})
    is_default = "scenario" not in settings.model_fields_set
    if is_default and len(requested) > 1 and not script_file and not settings.existing:
        scenario_name, scenario = scenarios.load("checkup")  # Its phases are those of burst.
    refusals.check_load(settings, scheduler, scenario_name, scenario)
    for warning in refusals.without_effect(settings, scheduler, scenario_name, scenario):
        say(f"warning: {warning}")
    script_text = read_text(script_file) if script_file else None
    adapted = adapting.adapt(settings, scheduler, scenario, requested, say)
    replay, scenario = adapted.replay, adapted.scenario
    made = variants.make(adapted.requested, sources, scheduler, scenario, resource)
    roles = {variant.label: each.role for each, variant in zip(requested, made, strict=True) if each.role}
    layouts = [each.build.layout for each in made if each.build]
    scenario, left_out = paths.playable(scenario, scheduler, layouts, settings.warm)
    written = scenario.model_dump(exclude=NO_PART_OF_THE_LOAD, exclude_defaults=True)
    paths_sha256 = fingerprint.sha256([written.pop("paths"), scenario.seed]) if scenario.paths else None
    scenario_sha256 = fingerprint.sha256([written, resource, script_text] + ([replay.columns] if replay else []))
    contents: dict[str, object] = {
        "templates": [read_text(settings.config.parent / file) for file in scheduler.template_files],
        "scenario": scenario_sha256,
    }
    if paths_sha256:
        contents["paths"] = paths_sha256
    contents |= adapted.contents
    for at, each in enumerate(made):
        role = roles.get(each.label, "build")
        contents[f"{role} {at}" if at > 1 else role] = [each.label, each.build and each.build.sha256]
    obstacle = _obstacle_to_turns(settings, bool(script_file))
    if obstacle and len(made) > 1 and not settings.apart:
        say(f"The trials run apart, not in turns: {obstacle}")
    return Plan(
        scheduler=scheduler,
        variants=made,
        tiers=settings.tiers,
        rounds=chosen_rounds,
        mode="existing" if settings.existing else "warm" if settings.warm else "fresh",
        in_turns=len(made) > 1 and not settings.apart and not obstacle,
        profile=False if script_file else settings.profile,
        scenario_name=f"script {script_file.name}" if script_file else scenario_name,
        scenario=scenario,
        scenario_sha256=scenario_sha256,
        paths_sha256=paths_sha256,
        replay=replay,
        kept_open=bool(replay),  # Starting a program for each job would make a log's bursts arrive late.
        resource=resource,
        script=_runnable(script_file) if script_file else None,
        load=settings.only(LoadOptions),
        on_failure=settings.only(FailureOptions),
        fingerprint=fingerprint.of(settings, contents),
        roles=roles,
        gating=gating,
        metric_kinds=kinds,
        notes=adapted.notes + left_out,
    )


def _obstacle_to_turns(settings: Settings, has_script: bool) -> str | None:
    obstacles = {
        "a script cannot give way to another": has_script,
        "--warm keeps the clusters, so rounds are not independent pairs": settings.warm,
        "--limits are for a cluster that has its hosts to itself": settings.limits,
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _scheduler_options(settings: Settings, scenario: Scenario) -> SchedulerOptions:
    return SchedulerOptions(
        **dict(settings.only(DeploymentOptions)),
        config=settings.config,
        descriptions=settings.schedulers,
        is_local=not settings.hosts,
        has_submit_hosts=bool(settings.submit_hosts),
        runs_commands=scenario.runs_commands,
        plain_sleep_s=settings.sleep if scenario.has_only_plain_jobs else None,
    )


def _runnable(script: Path) -> bytes:
    """A script may carry binary data, so its bytes are kept, unless it is in a form that no interpreter takes."""
    data = script.read_bytes()
    return read_text(script).encode() if FROM_WINDOWS.match(data) else data
