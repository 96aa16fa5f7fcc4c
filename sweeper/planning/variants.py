"""What a sweep compares: builds, each with its scheduler settings and a label."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..builds import archives
from ..builds.contents import Build
from ..builds.references import is_remote, without_secrets
from ..builds.sources import Sources
from ..results.model import CiRun, Role
from ..scenarios.model import Resource, Scenario
from ..schedulers.base import Scheduler
from .settings import Settings


@dataclass(frozen=True)
class Variant:
    label: str
    source: str | None
    build: Build | None  # None if the cluster is already there.
    settings: dict[str, str]
    ci_run: CiRun | None = None


class Requested(NamedTuple):
    """A variant as the user named it."""

    reference: str | None
    settings: dict[str, str]
    role: Role | None = None


def requested(settings: Settings) -> list[Requested]:
    if not (settings.baseline or settings.baseline_set or settings.candidate_set):
        return [Requested(settings.build, settings.set)]
    return [
        Requested(settings.baseline or settings.build, settings.set | settings.baseline_set, "baseline"),
        Requested(settings.candidate or settings.build, settings.set | settings.candidate_set, "candidate"),
    ]


def make(
    wanted: list[Requested],
    sources: Sources,
    scheduler: Scheduler,
    scenario: Scenario,
    resource: Resource,
    underneath: Sequence[Mapping[str, str]] = (),
) -> list[Variant]:
    """`underneath` are layers of settings that the scenario's, and then each variant's, are laid over."""
    chosen = [
        scheduler.combined([*underneath, scenario.settings.get(scheduler.name, {}), each.settings]) for each in wanted
    ]
    for settings in chosen:
        scheduler.check(scenario, settings)
    existing = scheduler.options.existing
    builds = {} if existing else sources.builds(scheduler, resource)
    fallback = "existing" if existing else scheduler.name
    labels = [label or natural_label(source) or fallback for label, source in sources.named]
    if len(set(labels)) < len(labels):
        given = any(label for label, _ in sources.named)
        labels = [
            f"{label} ({each.role})" if given else str(each.role) for label, each in zip(labels, wanted, strict=True)
        ]
    return [
        Variant(label, source and without_secrets(source), builds.get(source), settings, sources.ci_runs.get(source))
        for label, (_, source), settings in zip(labels, sources.named, chosen, strict=True)
    ]


def stray_commits(variants: list[Variant]) -> list[str]:
    """A warning for each build of a PR's merge that is compared with something other than that merge's base."""
    runs = [each.ci_run for each in variants]
    return [
        f"{variant.label} was built merged into {run.merged_into[:10]}, so whatever else differs between that commit "
        "and the other build counts as the PR's. --baseline base compares it with that commit"
        for variant, run in zip(variants, runs, strict=True)
        if run
        and run.merged_into
        and not all(other and run.merged_into in (other.commit, other.merged_into) for other in runs)
    ]


def natural_label(source: str | None) -> str:
    if source and re.match(r"pr:|release:", source):
        return re.sub(r"^pr:(\d+)@.*", r"pr-\1", source).removeprefix("release:")
    name = Path(re.split(r"[?#]", source)[0] if is_remote(source) else source).absolute().name if source else ""
    return re.sub("(" + "|".join(map(re.escape, archives.SUFFIXES)) + ")$", "", name)
