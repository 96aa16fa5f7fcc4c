"""Settings become a Plan: everything that can be checked without a host has been."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .. import scenarios, schedulers
from ..analysis import limits
from ..analysis.rules import gating_of, metric_kinds
from ..base.errors import UsageError, suggestion
from ..base.textfile import read_text
from ..builds import archives, contents, packages, sources
from ..results.model import Gating, MetricKind, Role
from ..scenarios.model import Requirements, Resource, Scenario
from ..schedulers.base import Scheduler
from .settings import Settings, is_remote, without_secrets

COMPARISON_REPEATS = 5
# A sweep may be resumed with other values for these only.
NOT_MEASURED_BY = {
    *("out", "resume", "wait", "keep_going", "keep_cluster", "yes", "timeout", "call_timeout", "limits", "comment_on"),
    *(
        "fail_on_regression",
        "strict",
        "ssh_config",
        "identity",
        "accept_new_host_keys",
        "allow_unauthenticated",
        "ports",
    ),
    *("build", "baseline", "candidate", "scenario", "script", "repo", "workflow", "artifact", "asset"),  # By content.
}


@dataclass(frozen=True)
class Side:
    """A build with its settings. A sweep has one, or a baseline and a candidate."""

    label: str
    role: Role | None
    source: str | None
    build: contents.Build | None  # None if the cluster is already there.
    settings: dict[str, str]


@dataclass(frozen=True)
class Plan:
    settings: Settings
    scheduler: Scheduler
    sides: list[Side]
    scenario_name: str
    scenario: Scenario
    resource: Resource
    script: str | None
    templates: list[str]
    checkpoints: list[int]  # The numbers of rounds after which a tier is judged.
    gating: Gating
    metric_kinds: dict[str, MetricKind]

    @property
    def builds(self) -> list[contents.Build]:
        return list({side.build.sha256: side.build for side in self.sides if side.build}.values())

    @property
    def scenario_sha256(self) -> str:
        played = self.scenario.model_dump(exclude={"description"}, exclude_defaults=True)
        return _sha256([played, self.resource, self.script])

    def fingerprint(self) -> dict[str, str]:
        parts = self.settings.model_dump(mode="json", exclude=NOT_MEASURED_BY, exclude_defaults=True)
        parts["templates"] = self.templates
        parts["scenario"] = self.scenario_sha256
        parts |= {side.role or "build": [side.label, side.build and side.build.sha256] for side in self.sides}
        return {name: _sha256(value)[:12] for name, value in parts.items()}


def make(settings: Settings, scratch: Path, say: packages.Say) -> Plan:
    """`scratch` holds downloaded and unpacked builds for as long as the plan is in use."""
    _check_combinations(settings)
    scenario_name, scenario = scenarios.load(settings.scenario)
    if settings.limits:
        limits.load(settings.limits)  # Now, and not when the sweep is over.
    figures = {
        f"WORKLOAD_{name.upper()}": MetricKind(unit=each.unit, better=each.better)
        for name, each in scenario.figures.items()
    }
    kinds, checkpoints = figures | metric_kinds(settings), _checkpoints(settings)
    gating = gating_of(settings, kinds).model_copy(update={"looks": len(checkpoints)})
    named = {role: sources.identify(text, settings, say) for role, text in _references(settings).items()}
    distinct = list(dict.fromkeys(source for _, source in named.values()))
    trees = {
        each: sources.read(each, settings, scratch / f"build-{at}", say) for at, each in enumerate(distinct) if each
    }
    scheduler = schedulers.choose(settings, contents.file_names(next(iter(trees.values()))) if trees else None)
    fills = any(each.capacity_share for each in scenario.classes.values())
    resource = settings.capacity or scenario.capacity or (scheduler.fill_resource if fills else "cpus")
    chosen = {role: _scheduler_settings(settings, scheduler, scenario, role) for role in named}
    script = settings.script or scheduler.script
    if script and scenario_name != "burst":
        raise UsageError(f"a script takes the place of the scenario, so it cannot be used with '{scenario_name}'")
    made = {}
    if settings.existing:
        _check_existing(settings, scheduler, scenario, any(chosen.values()), resource)
    else:
        made = {
            each: sources.complete(trees.get(each or ""), each, scheduler, resource, scratch, say) for each in distinct
        }
    labels = _labels(named, "existing" if settings.existing else scheduler.name)
    return Plan(
        settings=settings,
        scheduler=scheduler,
        sides=[
            Side(labels[role], role, source and without_secrets(source), made.get(source), chosen[role])
            for role, (_, source) in named.items()
        ],
        scenario_name=f"script {script.name}" if script else scenario_name,
        scenario=scenario,
        resource=resource,
        script=read_text(script) if script else None,
        templates=[read_text(settings.config.parent / file) for file in scheduler.template_files],
        checkpoints=checkpoints,
        gating=gating,
        metric_kinds=kinds,
    )


def checkpoints_between(first: int, most: int) -> list[int]:
    """Each checkpoint spends some of the false-alarm rate, so they are few: half as many rounds again each time."""
    rounds = [first]
    while rounds[-1] < most:
        rounds.append(min(most, math.ceil(rounds[-1] * 1.5)))
    return rounds


def _checkpoints(settings: Settings) -> list[int]:
    compares = len(_references(settings)) == 2
    repeat = settings.repeat or (COMPARISON_REPEATS if compares else 1)
    if settings.max_repeat and (not compares or settings.max_repeat < repeat):
        raise UsageError(f"--max-repeat needs a baseline and a candidate, and at least the {repeat} of --repeat")
    return checkpoints_between(repeat, settings.max_repeat or repeat)


def _scheduler_settings(
    settings: Settings, scheduler: Scheduler, scenario: Scenario, role: Role | None
) -> dict[str, str]:
    known = schedulers.available(settings)
    for name in scenario.settings.keys() - known.keys():
        raise UsageError(f"{settings.scenario}: settings.{name}: unknown scheduler{suggestion(name, known)}")
    own = {"baseline": settings.baseline_set, "candidate": settings.candidate_set, None: {}}[role]
    chosen = scenario.settings.get(scheduler.name, {}) | settings.set | own
    scheduler.check(scenario, chosen)
    return chosen


def _check_combinations(settings: Settings) -> None:
    if bool(settings.baseline) != bool(settings.candidate):
        raise UsageError("--baseline and --candidate go together; name both builds")
    if settings.baseline and settings.build:
        raise UsageError("name one build with --build, or two with --baseline and --candidate, but not both")
    if (settings.fail_on_regression or settings.strict) and len(_references(settings)) == 1:
        raise UsageError("--fail-on-regression and --strict need something to compare: a baseline and a candidate")
    if not settings.hosts and (settings.ssh_config or settings.identity):
        raise UsageError("--ssh-config and --identity are for --hosts; name the hosts, or leave them out to run here")


def _check_existing(
    settings: Settings, scheduler: Scheduler, scenario: Scenario, configured: bool, resource: Resource
) -> None:
    deploying = ("build", "baseline", "baseline_set", "candidate_set", "slots", "nodes", "warm", "keep_cluster")
    for name in (name for name in deploying if getattr(settings, name)):
        raise UsageError(f"--existing deploys nothing, so it takes no --{name.replace('_', '-')}")
    if not scheduler.can_attach:
        raise UsageError(f"--existing cannot measure {scheduler.name}")
    if configured:
        raise UsageError("--existing changes no scheduler settings, from --set or from a scenario")
    if len(settings.hosts) > 1:
        raise UsageError("--existing takes one host: a login node of the cluster")
    if scenario.is_sized_by_cluster or scenario.requires != Requirements() or resource == "devices":
        raise UsageError(
            f"--existing cannot run '{settings.scenario}', which needs the whole cluster's capacity to itself"
        )


def _references(settings: Settings) -> dict[Role | None, str | None]:
    if settings.baseline or settings.baseline_set or settings.candidate_set:
        return {"baseline": settings.baseline or settings.build, "candidate": settings.candidate or settings.build}
    return {None: settings.build}


def _labels(named: Mapping[Role | None, tuple[str | None, str | None]], fallback: str) -> dict[Role | None, str]:
    def natural(source: str | None) -> str:
        if source and re.match(r"pr:|release:", source):
            return re.sub(r"^pr:(\d+)@.*", r"pr-\1", source).removeprefix("release:")
        name = Path(re.split(r"[?#]", source)[0] if is_remote(source) else source).absolute().name if source else ""
        return re.sub("(" + "|".join(map(re.escape, archives.SUFFIXES)) + ")$", "", name) or fallback

    labels = {role: label or natural(source) for role, (label, source) in named.items()}
    if len(set(labels.values())) < len(labels):
        given = [label for label, _ in named.values() if label]
        return {role: f"{label} ({role})" if given else str(role) for role, label in labels.items()}
    return labels


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
