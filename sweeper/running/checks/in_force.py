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
        assert variant.build
        answers = [_answer(cluster, argv) for argv in scheduler.settings_commands]
        self._seen[variant.label] = Running(variant.label, variant.settings, variant.build.layout, answers)
        if baseline := self._seen.get(self._baseline.label):
            for candidate in self._seen.values():
                _require_effect(scheduler, baseline, candidate)


def _require_effect(scheduler: ChecksEffect, baseline: Running, candidate: Running) -> None:
    for key in {**baseline.settings, **candidate.settings}:
        differs = baseline.settings.get(key) != candidate.settings.get(key)
        if differs and (reason := scheduler.without_effect(key, baseline, candidate)):
            raise UsageError(
                f"{baseline.label} and {candidate.label} are given different values of {key}, "
                f"but that difference is not in force: {reason}"
            )


def _answer(cluster: Cluster, argv: list[str]) -> str:
    first = cluster.fleet.hosts[0]
    status, output = first.agent.run(cluster.folder, argv, cluster.env(first), TIMEOUT_S)
    if status != 0:
        cluster.poll("", None)  # A daemon's death would be the better explanation.
        raise TrialFailure(f"`{' '.join(argv)}` did not show the settings in force", output[-2000:])
    return output
