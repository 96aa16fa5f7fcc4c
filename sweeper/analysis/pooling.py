"""Joins stored sweeps into one side of a comparison."""

from ..base.errors import UsageError
from ..results import model
from ..results.model import Results, Role, Trial
from . import cautions


def pool(sweeps: dict[str, Results], role: Role) -> Results:
    """`sweeps` are by the names that messages use. Of a two-build sweep, its own `role` side is taken."""
    (first_name, first), *others = ((name, model.side(each, role)) for name, each in sweeps.items())
    trials, warnings, builds, kinds = (
        list(first.trials),
        list(first.warnings),
        list(first.builds),
        dict(first.metric_kinds),
    )
    for name, other in others:
        if (first.setup.mode or "fresh") != (other.setup.mode or "fresh"):
            raise UsageError(
                f"{first_name} and {name} cannot be pooled: fresh, "
                "warm and existing clusters are not the same measurement"
            )
        if first.setup.turns != other.setup.turns:
            raise UsageError(f"{first_name} and {name} cannot be pooled: one was taken in turns, and one apart")
        for aspect in ("scheduler", "scenario_sha256"):
            if len({getattr(each.setup, aspect) for each in (first, other)} - {None}) == 2:
                raise UsageError(
                    f"{first_name} and {name} cannot be pooled: they differ in {aspect.removesuffix('_sha256')}"
                )
        known = set(map(_identity, trials)) - {None}
        new = [trial for trial in other.trials if _identity(trial) not in known]
        if len(new) < len(other.trials):
            warnings.append(f"Some of the {role}'s trials are in more than one file. Each counts once.")
        trials += new
        warnings += other.warnings + cautions.differences(first, other, f"one of the {role}'s files", "another")
        builds += [build for build in other.builds if build not in builds]
        kinds |= other.metric_kinds
    if len({(build.sha256, tuple(sorted(build.settings.items()))) for build in builds}) > 1:
        warnings.append(f"The {role} pools trials of different builds or settings.")
    label = next(iter(model.labels(first)), role)
    return first.model_copy(
        update={
            "trials": [trial.model_copy(update={"build": label}) for trial in trials],
            "builds": [build.model_copy(update={"label": label, "role": role}) for build in builds],
            "warnings": warnings,
            "metric_kinds": kinds,
        }
    )


def _identity(trial: Trial) -> object:
    """What only a copy shares with it. Whole numbers can repeat by chance, but every fraction does not."""
    if trial.started:
        return trial.started, trial.tier
    return frozenset(trial.metrics.items()) if any(value % 1 for value in trial.metrics.values()) else None
