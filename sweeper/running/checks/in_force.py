"""Refuses a comparison of settings that the running controllers do not differ in, since it would pass by default."""

from ...base.errors import UsageError
from ...planning.plan import Plan
from ...schedulers.abilities import ChecksEffect, Running
from ..clusters.cluster import Cluster, TrialFailure

TIMEOUT_S = 120


class SettingsCheck:
    def __init__(self, plan: Plan) -> None:
        self._baseline = plan.variants[0]
        self._is_needed = any(each.settings != self._baseline.settings for each in plan.variants)
        self._seen: dict[str, Running] = {}

    def note(self, cluster: Cluster) -> None:
        """Asks each variant's first cluster, and compares it with the baseline's as soon as both have answered."""
        variant, scheduler = cluster.variant, cluster.plan.scheduler
        if not self._is_needed or variant.label in self._seen or not isinstance(scheduler, ChecksEffect):
            return
        build = variant.build
        assert build
        answers = [_answer(cluster, argv) for argv in scheduler.settings_commands]
        self._seen[variant.label] = Running(variant.label, variant.settings, build.sha256, build.layout, answers)
        if baseline := self._seen.get(self._baseline.label):
            unchecked = self._seen.values() if variant.label == baseline.label else [self._seen[variant.label]]
            for candidate in unchecked:
                _require_effect(scheduler, baseline, candidate)


def _require_effect(scheduler: ChecksEffect, baseline: Running, candidate: Running) -> None:
    """An ignored value is always refused. A value that both sides have is refused if they differ in nothing else."""
    old, new = baseline.settings, candidate.settings
    found = {
        key: scheduler.without_effect(key, baseline, candidate)
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    }
    are_alike = baseline.sha256 == candidate.sha256 and all(found.values())
    for key, no_effect in found.items():
        if no_effect and (no_effect.is_ignored or are_alike):
            raise UsageError(
                f"{baseline.label} and {candidate.label} are given different values of {key}, "
                f"but that difference is not in force: {no_effect.reason}"
            )


def _answer(cluster: Cluster, argv: list[str]) -> str:
    first = cluster.fleet.hosts[0]
    status, output = first.agent.run(cluster.folder, argv, cluster.env(first), TIMEOUT_S)
    if status != 0:
        cluster.poll("", None)  # A daemon's death would be the better explanation.
        raise TrialFailure(f"`{' '.join(argv)}` did not show the settings in force", output[-2000:])
    return output
