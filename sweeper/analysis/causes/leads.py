"""Says from the measured trials alone how large a loss is, and in which phase and role to look for it."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...results import metrics, model
from ...results.model import Focus, Results
from ..comparing.verdicts import Change
from ..replays import is_felt_by_users

ROLES = ("controller", "node", "client", "accounting")
# A cause is named if it explains the first share of the loss, and is worth pursuing if it explains the second.
SOME_PCT, MUCH_PCT = 25, 50
# The phases that are profiled hold this much of the growth.
MOST_OF_IT = 0.8
# A gate that begins so is about the phases with this action.
ACTIONS = {"SUBMIT": "submit", "RELEASE": "release"}
WHOLE_TRIAL = "TOTAL_WALL_S"


class Lead(NamedTuple):
    gate: Change
    focus: Focus
    loss_us: float  # The loss is for one unit of work: a job, or one of a path's units.
    loss_in: str  # This metric gives the loss.
    role_cpu_us: float  # The role in focus takes this much CPU time for one unit, with the candidate.


class Figures:
    """These are the two sides' figures at one tier."""

    def __init__(self, changes: Iterable[Change], tier: int, candidate: Results) -> None:
        self.changes = {each.metric: each for each in changes if each.tier == tier and each.change_pct is not None}
        self.timeline = next((trial.timeline for trial in model.ok_trials(candidate, tier)), [])
        self.jobs = self.after("ACCEPTED") or tier

    def after(self, metric: str) -> float:
        return (self.changes[metric].candidate or 0) if metric in self.changes else 0

    def growth(self, metric: str) -> float:
        return self.after(metric) - (self.changes[metric].baseline or 0) if metric in self.changes else 0

    def units_of(self, name: metrics.Name) -> float:
        """Returns the units of work in the path that this metric is about."""
        return self.after(str(name._replace(quantity="UNITS"))) or 1

    def are_all_held(self, phases: Sequence[str]) -> bool:
        """Says whether these phases come before a release, so that no job can run in them."""
        actions = [phase.action for phase in self.timeline]
        before = self.timeline[: actions.index("release")] if "release" in actions else []
        return set(phases) <= {phase.name for phase in before}

    def phases_that_grew(self, quantity: str, among: Sequence[str]) -> list[str]:
        """Returns the shortest run of the phases that holds most of the growth."""
        grown = {name: max(0, self.growth(f"PHASE_{name.upper()}_{quantity}")) for name in among}
        least = MOST_OF_IT * sum(grown.values())
        enough = [run for run in runs_of(among) if 0 < least <= sum(grown[name] for name in run)]
        return list(min(enough, key=lambda run: len(run), default=tuple(among)))


def runs_of(phases: Sequence[str]) -> list[tuple[str, ...]]:
    """Returns every stretch of phases that follow one another."""
    return [tuple(phases[first:last]) for first, last in itertools.combinations(range(len(phases) + 1), 2)]


def is_of_memory(change: Change) -> bool:
    return metrics.describe(change.metric).is_of_memory


def _regressed(changes: Iterable[Change]) -> list[Change]:
    return [change for change in changes if change.gated and change.verdict == "regressed"]


def largest_regression(changes: Iterable[Change]) -> Change | None:
    """The tier is the smallest that regressed, which is the quickest to profile."""
    return min(_regressed(changes), key=lambda change: (change.tier, -abs(change.change_pct or 0)), default=None)


def follow(changes: Sequence[Change], candidate: Results) -> Lead | None:
    """Returns the lead for the largest loss of time. A loss of memory needs no profile, and nor does a site's wait."""
    gate = largest_regression(filter(_is_of_time, changes))
    if not gate:
        return None
    figures = Figures(changes, gate.tier, candidate)
    # A client that asks too often makes the controller busier too, so of the roles that regressed in the same work,
    # the one that lost the most time is followed.
    if gate.metric in (of_roles := cpu_metrics(gate.metric).values()):
        alike = _regressed(figures.changes[name] for name in of_roles if name in figures.changes)
        gate = max(alike, key=lambda change: figures.growth(change.metric))
    return of_gate(gate, figures)


def in_wall_time(lead: Lead, changes: Sequence[Change], candidate: Results) -> Lead | None:
    """Returns the lead for the wall time that the same work lost, if it lost any."""
    figures = Figures(changes, lead.gate.tier, candidate)
    worse = [each for each in figures.changes.values() if can_be_followed(each) and _is_of_time(each)]
    worse.sort(key=lambda change: (change.verdict != "regressed", -change.worse_pct))
    found = (of_gate(change, figures) for change in worse)
    return next((each for each in found if each.focus.waits and each.focus.path == lead.focus.path), None)


def can_be_followed(change: Change) -> bool:
    """A wall time is noisy, and need not be proved in order to show where to look."""
    return change.gated and change.worse_pct > change.threshold_pct


def _is_of_time(change: Change) -> bool:
    return not (is_of_memory(change) or is_felt_by_users(change.metric))


def cpu_metrics(metric: str) -> dict[str, str]:
    """Returns each role's CPU time for the work that this metric is about: its path, or else the trial's jobs."""
    name = metrics.parse(metric)
    form = f"PATH_{name.subject}_{{}}_CPU_US" if name.family == "PATH" else "{}_CPU_PER_JOB_US"
    return {role: form.format(role).upper() for role in ROLES}


def of_gate(gate: Change, figures: Figures) -> Lead:
    same = metrics.REPEATS.get(gate.metric, "")
    metric = same if same in figures.changes else gate.metric
    cpu_of = cpu_metrics(metric)
    if metrics.parse(metric).family == "DAEMON":
        metric = cpu_of["controller"]
    if role := next((role for role in ROLES if cpu_of[role] == metric), None):
        phases = _phases(metric, f"{role.upper()}_CPU_US", figures, takes_all=False)
        focus = Focus(gate=gate.metric, path=metrics.path_of(metric), phases=phases, role=role, waits=False)
        return Lead(gate, focus, figures.growth(metric), gate.metric, figures.after(metric))
    return _of_wall_time(gate, metric, figures)


def _of_wall_time(gate: Change, metric: str, figures: Figures) -> Lead:
    """The waits of all roles are looked at, and the CPU time of one if that rose by enough to be a suspect."""
    is_own_timer = metrics.parse(metric).quantity.endswith(("PASS_US", "CYCLE_AVG_US"))
    phases, loss_us, loss_in = _phases(metric, "WALL_S", figures, is_own_timer), _loss_us(metric, figures), gate.metric
    if loss_us is None:  # The waits of jobs overlap, so they are weighed by the time that the whole trial lost.
        loss_us, loss_in = 1e6 * figures.growth(WHOLE_TRIAL) / figures.jobs, WHOLE_TRIAL
    growth_us = _cpu_growth_us(metric, phases, figures)
    role = "controller" if is_own_timer else max(growth_us, key=growth_us.__getitem__)
    is_busier = 100 * growth_us[role] > SOME_PCT * loss_us
    focus = Focus(
        gate=gate.metric, path=metrics.path_of(metric), phases=phases, role=role if is_busier else None, waits=True
    )
    return Lead(gate, focus, loss_us, loss_in, figures.after(cpu_metrics(metric)[role]))


def _cpu_growth_us(metric: str, phases: list[str], figures: Figures) -> dict[str, float]:
    """While all jobs are held the nodes are left out, since the noise of the drain would otherwise point at them."""
    whole_us = {role: figures.growth(name) for role, name in cpu_metrics(metric).items()}
    if not (phases and figures.are_all_held(phases)):
        return whole_us
    return {
        role: sum(figures.growth(f"PHASE_{name}_{role}_CPU_US".upper()) for name in phases)
        if f"PHASE_{phases[0]}_{role}_CPU_US".upper() in figures.changes
        else whole_us[role]
        for role in ("controller", "client")
    }


def _phases(metric: str, quantity: str, figures: Figures, takes_all: bool) -> list[str]:
    name = metrics.parse(metric)
    if name.family == "PATH":
        return []
    if name.family == "PHASE":
        return [name.subject.lower()]
    actions = [phase.action for phase in figures.timeline]
    if quantity == "NODE_CPU_US" and "release" in actions:  # Until then the jobs are held, and the nodes idle.
        return [phase.name for phase in figures.timeline[actions.index("release") :]]
    action = next((action for start, action in ACTIONS.items() if metric.startswith(start)), None)
    among = [phase.name for phase in figures.timeline if action in (None, phase.action) or not phase.action]
    return among if takes_all else figures.phases_that_grew(quantity, among)


def _loss_us(metric: str, figures: Figures) -> float | None:
    name, growth = metrics.parse(metric), figures.growth(metric)
    if name.quantity.endswith("PASS_US"):
        return growth * figures.after(metric.removesuffix("_US") + "ES") / figures.units_of(name)
    if name.quantity.endswith("CYCLE_AVG_US"):
        return growth * figures.after(metric.replace("CYCLE_AVG_US", "CYCLES")) / figures.jobs
    if name.family == "PATH" or metric == "SUBMITJOB_RPC_AVG_US":
        return growth
    if metric.endswith("_TPUT_JPS") and (after := figures.after(metric)) > 0:
        return 1e6 / after - 1e6 / (after - growth)
    return 1e6 * growth / figures.jobs if name.quantity.endswith("WALL_S") else None
