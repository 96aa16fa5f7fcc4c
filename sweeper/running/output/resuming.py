"""Decides whether a stored sweep or search may be resumed, and which of a sweep's trials are kept."""

from collections.abc import Collection, Mapping
from pathlib import Path

from ...base.errors import UsageError
from ...planning import rounds
from ...planning.plan import Plan
from ...planning.settings import Settings
from ...results.model import Results

NUMBERS_OF_ROUNDS = ("repeat", "max_repeat")

Fingerprint = Mapping[str, object]


def with_scenario_of(earlier: Results | None, settings: Settings) -> Settings:
    """Work that began with burst goes on with it if no scenario is named, whichever scenario is the default for it."""
    is_named = "scenario" in settings.model_fields_set or settings.trace
    if earlier and earlier.setup.scenario == "burst" and not is_named:
        return settings.model_copy(update={"scenario": "burst"})
    return settings


def require_same(earlier: Fingerprint, wanted: Fingerprint, folder: Path, work: str, but: Collection[str] = ()) -> None:
    if changed := _differing(earlier, wanted).difference(but):
        raise _refusal(folder, f"with a different {', '.join(sorted(changed))}", work)


def require_same_plan(earlier: Results, plan: Plan, folder: Path) -> None:
    """A sweep may be resumed with the plan that it began with, or with that plan and more rounds."""
    keeps_every_round = all(trial.round <= plan.rounds.most for trial in earlier.trials)
    # The slots are compared once the hosts are known, whether they were given or are the default.
    may_differ = ("slots", *NUMBERS_OF_ROUNDS) if keeps_every_round else ("slots",)
    require_same(earlier.plan, plan.fingerprint, folder, "sweep", but=may_differ)


def continued(earlier: Results, fresh: Results, folder: Path) -> Results:
    """Returns the earlier results without the trials to run again. `fresh` is what a new sweep would begin with."""
    _require_same_place(earlier, fresh, folder)
    # A candidate's own failure stays on the record, or running it again until it passes would give green.
    candidate = {build.label for build in earlier.builds if build.role == "candidate"}
    kept = [
        trial
        for trial in earlier.trials
        if trial.status in ("ok", "skipped")
        or (trial.status == "failed" and trial.build in candidate and not trial.host_fault)
    ]
    notes = [
        f"{trial.build} failed at tier {trial.tier:,} before the sweep was resumed: {trial.reason}"
        for trial in earlier.trials
        if trial.status == "failed" and trial not in kept
    ]
    warnings = list(dict.fromkeys([*earlier.warnings, *fresh.warnings, *notes]))
    update: dict[str, object] = {"trials": kept, "warnings": warnings, "plan": fresh.plan, "superseded": None}
    update["private_names"] = sorted({*earlier.private_names, *fresh.private_names})
    if fresh.gating.open_ended or _differing(earlier.plan, fresh.plan) - {"slots"}:
        update["gating"] = rounds.extended(earlier.gating, fresh.gating)
    return earlier.model_copy(update=update)


def _require_same_place(earlier: Results, fresh: Results, folder: Path) -> None:
    if [host.id for host in earlier.hosts] != [host.id for host in fresh.hosts]:
        raise _refusal(folder, "on other machines")
    if earlier.setup.cluster and fresh.setup.cluster not in (None, earlier.setup.cluster):
        raise _refusal(folder, f"on the cluster {earlier.setup.cluster}")
    if earlier.setup.slots != fresh.setup.slots:
        raise _refusal(folder, f"with {earlier.setup.slots} slots in all, not {fresh.setup.slots} (see --slots)")
    if earlier.setup.turns and not fresh.setup.turns:
        raise _refusal(folder, "in turns, and cannot go on apart")


def _refusal(folder: Path, how: str, work: str = "sweep") -> UsageError:
    return UsageError(f"--resume: {folder} was begun {how}; start a new {work}")


def _differing(one: Fingerprint, other: Fingerprint) -> set[str]:
    return {name for name in {*one, *other} if one.get(name) != other.get(name)}
