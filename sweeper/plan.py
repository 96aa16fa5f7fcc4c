"""Settings become a Plan: everything that can be checked without a host has been."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import scenarios, schedulers
from .analysis import limits
from .cluster import archives, builds, packages
from .config.settings import Settings, is_remote, split_label, without_secrets
from .config.values import local_path
from .errors import UsageError, suggestion
from .gating import gating_of, metric_kinds
from .results.model import Gating, MetricKind, Role
from .scenarios.model import Resource, Scenario
from .schedule import look_sizes
from .schedulers.base import Scheduler
from .textfile import read_text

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
    build: builds.Build | None  # None if the cluster is already there.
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
    looks: list[int]  # The numbers of rounds after which a tier is judged.
    gating: Gating
    metric_kinds: dict[str, MetricKind]

    @property
    def builds(self) -> list[builds.Build]:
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
    kinds = metric_kinds(settings, scenario)
    references = _references(settings)
    repeat = settings.repeat or (COMPARISON_REPEATS if len(references) == 2 else 1)
    if settings.max_repeat and (len(references) == 1 or settings.max_repeat < repeat):
        raise UsageError(f"--max-repeat needs a baseline and a candidate, and at least the {repeat} of --repeat")
    looks = look_sizes(repeat, settings.max_repeat or repeat)
    gating = gating_of(settings, kinds).model_copy(update={"looks": len(looks)})
    sources = {role: split_label(reference) if reference else (None, None) for role, reference in references.items()}
    distinct = dict.fromkeys(source for _, source in sources.values() if source)
    trees = {source: _read_build(source, settings, scratch / f"build-{at}", say) for at, source in enumerate(distinct)}
    scheduler = schedulers.choose(settings, builds.file_names(next(iter(trees.values()))) if trees else None)
    for name in scenario.settings.keys() - (known := schedulers.available(settings)).keys():
        raise UsageError(f"{settings.scenario}: settings.{name}: unknown scheduler{suggestion(name, known)}")
    fills = any(each.capacity_share for each in scenario.classes.values())
    resource = settings.capacity or scenario.capacity or (scheduler.fill_resource if fills else "cpus")
    common = scenario.settings.get(scheduler.name, {}) | settings.set
    chosen = {None: common, "baseline": common | settings.baseline_set, "candidate": common | settings.candidate_set}
    for role in sources:
        scheduler.check(scenario, chosen[role])
    script = settings.script or scheduler.script
    if script and scenario_name != "burst":
        raise UsageError(f"a script takes the place of the scenario, so it cannot be used with '{scenario_name}'")
    if settings.existing:
        _check_existing(settings, scheduler, scenario, bool(common), resource)
    made = {
        source: None
        if settings.existing
        else _complete(trees.get(source or ""), source, scheduler, resource, scratch, say)
        for source in {source for _, source in sources.values()}
    }
    labels = _labels(sources, "existing" if settings.existing else scheduler.name)
    sides = [
        Side(labels[role], role, source and without_secrets(source), made[source], chosen[role])
        for role, (_, source) in sources.items()
    ]
    templates = [read_text(settings.config.parent / file) for file in scheduler.template_files]
    script_text = read_text(script) if script else None
    name = f"script {script.name}" if script else scenario_name
    return Plan(settings, scheduler, sides, name, scenario, resource, script_text, templates, looks, gating, kinds)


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
    if scenario.is_sized_by_cluster or resource == "devices":
        raise UsageError(
            f"--existing cannot run '{settings.scenario}', which needs the whole cluster's capacity to itself"
        )


def _references(settings: Settings) -> dict[Role | None, str | None]:
    if settings.baseline or settings.baseline_set or settings.candidate_set:
        return {"baseline": settings.baseline or settings.build, "candidate": settings.candidate or settings.build}
    return {None: settings.build}


def _labels(sources: Mapping[Role | None, tuple[str | None, str | None]], fallback: str) -> dict[Role | None, str]:
    def natural(source: str | None) -> str:
        if source and re.match(r"pr:|release:", source):
            return source.replace("pr:", "pr-").removeprefix("release:")
        name = Path(re.split(r"[?#]", source)[0] if is_remote(source) else source).absolute().name if source else ""
        return re.sub("(" + "|".join(map(re.escape, archives.SUFFIXES)) + ")$", "", name) or fallback

    labels = {role: label or natural(source) for role, (label, source) in sources.items()}
    if len(set(labels.values())) < len(labels):
        given = [label for label, _ in sources.values() if label]
        return {role: f"{label} ({role})" if given else str(role) for role, label in labels.items()}
    return labels


def _read_build(source: str, settings: Settings, scratch: Path, say: packages.Say) -> builds.Tree:
    path = local_path(source)
    if is_remote(source) and not path.exists():
        from .github import downloads

        path = downloads.fetch(source, settings, scratch.with_suffix(".download"), say)
    if not path.exists():
        raise UsageError(f"the build {source} does not exist")
    try:
        return builds.read_tree(path if path.is_dir() else archives.unpack(path, scratch, without_secrets(source)))
    except OSError as error:
        raise UsageError(f"cannot read the build {source}: {error}") from error


def _complete(
    tree: builds.Tree | None,
    source: str | None,
    scheduler: Scheduler,
    resource: Resource,
    scratch: Path,
    say: packages.Say,
) -> builds.Build:
    source = source and without_secrets(source)
    if tree is None:
        if not scheduler.default_build:
            raise UsageError(f"{scheduler.name} needs a build; name one with --build")
        tree = packages.as_tree(scheduler.default_build, say)
    try:
        if lacking := [
            name for name in scheduler.programs if name not in builds.find_programs(tree, scheduler.programs)
        ]:
            raise UsageError(f"the build {source} lacks {', '.join(lacking)}")
        companion = scheduler.companion
        if companion and next(iter(companion.programs)) not in builds.find_programs(tree, companion.programs):
            own = builds.file_names(tree)
            added = packages.as_tree(companion, say)
            tree = tree | {
                f"{companion.title}/{name}": item for name, item in added.items() if Path(name).name not in own
            }
        build = builds.Build(tree, scheduler, scratch)
    except OSError as error:
        raise UsageError(f"cannot read the build {source}: {error}") from error
    if flaw := scheduler.check_build(build.layout, resource):
        raise UsageError(f"the build {source} lacks {flaw}")
    return build


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
