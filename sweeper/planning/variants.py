"""A sweep compares variants, each of which is a build with its scheduler settings and a label."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..base.errors import UsageError
from ..builds import archives
from ..builds.contents import Build
from ..builds.references import is_remote, without_secrets
from ..builds.sources import Sources
from ..results.model import CiRun, Role
from ..scenarios.model import Resource, Scenario
from ..schedulers.base import Scheduler
from .settings import Settings

MOST_VARIANTS = 32


@dataclass(frozen=True)
class Variant:
    label: str
    source: str | None
    build: Build | None  # A cluster that is already there has no build.
    settings: dict[str, str]
    ci_run: CiRun | None = None


class Requested(NamedTuple):
    """This is a variant as the user named it, before its build is fetched."""

    reference: str | None
    settings: dict[str, str]
    role: Role | None = None
    side: int = 0  # The builds that were named are numbered from 0, which is the baseline's.
    varied: Mapping[str, str] = {}
    of_site: Mapping[
        str, str
    ] = {}  # The scenario's settings, and then its own, are laid over those of a site's config.


def requested(settings: Settings) -> list[Requested]:
    """Returns each build with each combination of --vary's values. The first is the baseline."""
    sides = [(settings.baseline or settings.build, settings.baseline_set)]
    if (
        settings.baseline
        or settings.baseline_set
        or settings.candidate_set
        or settings.baseline_config
        or settings.candidate_config
    ):
        candidates = [settings.candidate] if isinstance(settings.candidate, str) else settings.candidate
        references: Sequence[str | None] = candidates or [settings.build]
        sides += [(each, settings.candidate_set) for each in references]
    count = len(sides) * math.prod(map(len, settings.vary.values()))
    if count > MOST_VARIANTS:
        raise UsageError(
            f"that makes {count:,} variants, and the limit is {MOST_VARIANTS}; give fewer to --vary or --candidate"
        )
    fixed = {key.lower() for key in settings.set | settings.baseline_set | settings.candidate_set}
    for key in settings.vary:
        if key.lower() in fixed:
            raise UsageError(f"--vary: {key} is also given one value, with --set or the like; remove one")
    combinations = [dict(zip(settings.vary, each, strict=True)) for each in itertools.product(*settings.vary.values())]
    wanted = [
        Requested(reference, settings.set | own | varied, "candidate", side, varied)
        for side, (reference, own) in enumerate(sides)
        for varied in combinations
    ]
    return [wanted[0]._replace(role="baseline" if count > 1 else None), *wanted[1:]]


def make(
    wanted: list[Requested],
    sources: Sources,
    scheduler: Scheduler,
    scenario: Scenario,
    resource: Resource,
) -> list[Variant]:
    chosen = [
        scheduler.combined([each.of_site, scenario.settings.get(scheduler.name, {}), each.settings]) for each in wanted
    ]
    for settings in chosen:
        scheduler.check(scenario, settings)
    existing = scheduler.options.existing
    builds = {} if existing else sources.builds(scheduler, resource)
    fallback = "existing" if existing else scheduler.name
    labels = _labels(wanted, sources.named, fallback)
    return [
        Variant(label, source and without_secrets(source), builds.get(source), settings, sources.ci_runs.get(source))
        for label, (_, source), settings in zip(labels, sources.named, chosen, strict=True)
    ]


def _labels(wanted: list[Requested], named: list[tuple[str | None, str | None]], fallback: str) -> list[str]:
    of_sides = {
        each.side: label or natural_label(source) or fallback
        for each, (label, source) in zip(wanted, named, strict=True)
    }
    names, is_given = list(of_sides.values()), any(label for label, _ in named)
    for side, name in of_sides.items():
        if names.count(name) > 1:
            candidate = f"candidate {side}" if len(names) > 2 else "candidate"
            role = candidate if side else "baseline"
            of_sides[side] = f"{name} ({role})" if is_given else role
    short = {key: key.rpartition(".")[2] for key in wanted[0].varied}
    keys = short if len(set(short.values())) == len(short) else {key: key for key in short}
    has_build = len(of_sides) > 1 or is_given or not keys
    labels = []
    for each in wanted:
        varied = [f"{keys[key]}={value}" for key, value in each.varied.items()]
        labels.append(" ".join([of_sides[each.side], *varied] if has_build else varied))
    return labels


def natural_label(source: str | None) -> str:
    if source and re.match(r"pr:|release:", source):
        return re.sub(r"^pr:(\d+)@.*", r"pr-\1", source).removeprefix("release:")
    name = Path(re.split(r"[?#]", source)[0] if is_remote(source) else source).absolute().name if source else ""
    return re.sub("(" + "|".join(map(re.escape, archives.SUFFIXES)) + ")$", "", name)
