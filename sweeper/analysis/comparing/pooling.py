"""Joins stored sweeps into one side of a comparison. Neither their order nor copies of them change it."""

import itertools
from collections.abc import Iterable, Mapping

from ...base.errors import UsageError
from ...results import model
from ...results.model import Gating, Host, Results, Role, Setup
from .. import setups
from . import copies

# A sweep that does not say how it was measured is pooled only with those that were measured the usual way.
USUAL_SETUP = {setups.KIND: setups.Value("fresh"), setups.WAY: setups.Value("apart")}
# Rounds from several machines can be pooled, since each is a ratio. The pool then has all of those machines.
MAY_DIFFER = (setups.HOSTS, setups.PROCESSORS)


def pool(sweeps: dict[str, Results], role: Role) -> Results:
    """Pools the `role` side of each sweep. The keys of `sweeps` are the names that messages use."""
    named = {name: model.side(each, role) for name, each in sweeps.items()}
    for name, each in named.items():
        require_one_build(each, name)
    _require_poolable(named)
    label = next((label for each in named.values() for label in model.labels(each)), role)
    sides = [named[name] for name in sorted(named)]
    trials = copies.distinct_across([each.trials for each in sides])
    builds = {build.model_dump_json(): build for each in sides for build in each.builds}.values()
    # The pool has the name of a scenario with paths, if any sweep has one.
    paths_first = sorted(sides, key=lambda each: not each.setup.paths_sha256)
    setup = {key: value for each in reversed(paths_first) for key, value in each.setup if value is not None}
    pooled = sides[0].model_copy(
        update={
            "trials": [trial.model_copy(update={"build": label}) for trial in trials],
            "builds": [build.model_copy(update={"label": label, "role": role}) for build in builds],
            "started": sides[0].started if len({each.started for each in sides}) == 1 else None,
            "setup": Setup(**setup),
            "hosts": _all_hosts(sides),
            "profiled": list({trial.model_dump_json(): trial for each in sides for trial in each.profiled}.values()),
            "notes": _without_repeats(note for each in sides for note in each.notes),
            "planned_tiers": sorted({tier for each in sides for tier in each.planned_tiers}),
            "metric_kinds": {name: kind for each in sides for name, kind in each.metric_kinds.items()},
            "gating": _strictest([each.gating for each in sides if "gating" in each.model_fields_set] or [Gating()]),
        }
    )
    warnings = [warning for each in sides for warning in each.warnings]
    if len(trials) < sum(len(each.trials) for each in sides):
        warnings.append(f"Some of the {role}'s trials are given more than once. Each counts once.")
    if len({(build.sha256, tuple(sorted(build.settings.items()))) for build in builds}) > 1:
        warnings.append(f"The {role} pools trials of different builds or settings.")
    if any(len(each.hosts) < len(pooled.hosts) for each in sides if each.hosts):
        warnings.append(f"The {role} pools trials from different hosts.")
    return pooled.model_copy(update={"warnings": _without_repeats(warnings)})


def pool_candidates(sweeps: dict[str, Results]) -> list[Results]:
    """Returns one side for each candidate. Sweeps of several are pooled label by label, so their labels must match."""
    split = {name: model.candidates(each) for name, each in sweeps.items()}
    if all(len(sides) == 1 for sides in split.values()):
        return [pool(sweeps, "candidate")]
    labelled = {name: {model.labels(side)[0]: side for side in sides} for name, sides in split.items()}
    _require_one_value({name: frozenset(each) for name, each in labelled.items()}, "they differ in their candidates")
    labels = labelled[min(labelled)]
    return [pool({name: each[label] for name, each in labelled.items()}, "candidate") for label in labels]


def require_one_build(results: Results, name: str) -> None:
    if len(labels := model.labels(results)) > 1:
        raise UsageError(
            f"{name} has trials of {labels[0]} and {labels[1]}, and does not say which is the baseline; "
            'give each a "role" under "builds", or a file of its own'
        )


def _require_poolable(sweeps: dict[str, Results]) -> None:
    aspects = {name: USUAL_SETUP | setups.of(each) for name, each in sweeps.items()}
    for one, other in itertools.combinations(aspects, 2):
        if unlike := [each for each in setups.differences(aspects[one], aspects[other]) if each not in MAY_DIFFER]:
            raise UsageError(f"{one} and {other} cannot be pooled: they differ in {', '.join(unlike)}")
    for metric in model.declared(*sweeps.values()):
        kinds = {name: each.metric_kinds.get(metric) for name, each in sweeps.items()}
        _require_one_value(kinds, f"they differ in the unit or direction of {metric}")


def _require_one_value(by_name: Mapping[str, object], reason: str) -> None:
    names = list({value: name for name, value in by_name.items() if value is not None}.values())
    if len(names) > 1:
        raise UsageError(f"{names[0]} and {names[1]} cannot be pooled: {reason}")


def _all_hosts(sweeps: list[Results]) -> list[Host]:
    """Each distinct set of machines comes once, in an order that does not depend on the files' names."""
    fleets = {
        tuple((host.id or host.name, host.cpu_model or "", host.cpus or 0) for host in each.hosts): each.hosts
        for each in reversed(sweeps)
    }
    return [host for identity in sorted(fleets) for host in fleets[identity]]


def _strictest(stored: list[Gating]) -> Gating:
    """Takes every gate, the lowest thresholds, and intervals that hold for whichever sweep could stop most freely."""
    gates = _without_repeats(name for each in stored for name in each.gates)
    also_gated = _without_repeats(name for each in stored for name in each.also_gated)
    if not all(each.gates for each in stored):  # One has the default gates, which the others' then add to.
        gates, also_gated = [], _without_repeats(gates + also_gated)
    own_thresholds = _without_repeats(name for each in stored for name in each.thresholds_pct)
    return Gating(
        gates=gates,
        also_gated=also_gated,
        threshold_pct=min(each.threshold_pct for each in stored),
        thresholds_pct={name: min(model.threshold_of(each, name) for each in stored) for name in own_thresholds},
        looks=max(each.looks for each in stored),
        open_ended=any(each.open_ended for each in stored),
        candidates=max(each.candidates for each in stored),
        risk_share=min(each.risk_share for each in stored),
    )


def _without_repeats(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
