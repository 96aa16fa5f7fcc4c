"""Chooses the metrics that decide a verdict. docs/verdicts.md gives the reasons."""

from typing import NamedTuple

from ...results import metrics, model
from ...results.model import Gating, Results
from ..replays import MEAN_WAIT
from .verdicts import Part

CPU_GATE, NET_GATE, END_TO_END = "CONTROLLER_CPU_PER_JOB_US", "NET_TPUT_JPS", "E2E_TPUT_JPS"
DEFAULT_GATES = ("SUBMIT_TPUT_JPS", "SUBMITJOB_RPC_AVG_US", END_TO_END)
WAITS = ("DISPATCH_WAIT_P50_S", "QUEUE_WAIT_P50_S")
# The RPC time and the median wait vary too much between rounds for any usual budget to decide them.
GATES_IN_TURNS = (CPU_GATE, "SUBMIT_TPUT_JPS", END_TO_END)
# The slowdown hangs on the luck of a few short jobs, so it is only watched.
OF_A_REPLAY, SLOWDOWN = (MEAN_WAIT, "REPLAY_TAIL_WAIT_MINUTES", "REPLAY_UTILIZATION_PCT", CPU_GATE), "REPLAY_SLOWDOWN"
WATCHED = (
    *(END_TO_END, "SCHED_CYCLE_AVG_US", "NODE_CPU_PER_JOB_US", "CLIENT_CPU_PER_JOB_US"),
    "ACCOUNTING_CPU_PER_JOB_US",
    *("CONTROLLER_PEAK_RSS_MB", "CONTROLLER_MEMORY_PER_JOB_KB", "CONTROLLER_KEPT_PER_JOB_KB"),
)


class Gates(NamedTuple):
    """Any gate can make the verdict `regressed`. Only the required ones must be ruled out before `unchanged`."""

    required: list[str]
    watched: list[str]

    @property
    def names(self) -> list[str]:
        return self.required + self.watched

    def part_of(self, name: str) -> Part:
        if name in self.required:
            return "required"
        return "watched" if name in self.watched else "other"


def measured_names(side: Results, tier: int) -> list[str]:
    names = dict.fromkeys(name for trial in model.ok_trials(side, tier) for name in trial.metrics)
    return [name for name in names if name not in metrics.INPUTS]


def gates_at(baseline: Results, candidate: Results, tier: int, gating: Gating) -> Gates:
    """A default gate that neither side measures is left out. One that the user named never is.

    A side with no good trial has no say, so that its failure does not change what the gates are.
    """
    measured = [names for side in (baseline, candidate) if (names := measured_names(side, tier))]
    declared = model.declared(baseline, candidate)
    # A workload is run for its figures, and its few submits say nothing.
    chosen = gating.gates or [name for name in metrics.select(declared, "WORKLOAD") if declared[name][1]]
    defaults = Gates([], []) if chosen else _defaults(measured, baseline.setup.turns and candidate.setup.turns)
    named = chosen + defaults.required + gating.also_gated
    required = list(dict.fromkeys(each for name in named for each in _by_class(name, measured)))
    return Gates(required, [name for name in defaults.watched if name not in required])


def _defaults(measured: list[list[str]], in_turns: bool) -> Gates:
    def sides_with(name: str) -> int:
        return sum(name in names for names in measured)

    shared = [name for names in measured[:1] for name in names if sides_with(name) == len(measured)]
    if sides_with(MEAN_WAIT):  # The log sets a replay's throughput.
        watched = [name for name in (SLOWDOWN, *WATCHED) if name in shared and name != END_TO_END]
        return Gates([name for name in OF_A_REPLAY if sides_with(name)], watched + _of_paths(shared))
    required = [name for name in (*DEFAULT_GATES, max(WAITS, key=sides_with)) if sides_with(name)]
    if CPU_GATE in shared:  # Logs and older results have no CPU figure, and can still be judged on the rest.
        required.insert(0, CPU_GATE)
        if in_turns:
            required = [name for name in required if name in GATES_IN_TURNS]
    if NET_GATE in shared:
        required = [NET_GATE if name == END_TO_END else name for name in required]
    return Gates(required, [name for name in WATCHED if name in shared] + _of_paths(shared))


def _of_paths(names: list[str]) -> list[str]:
    return [name for name in metrics.select(names, "PATH") if metrics.describe(name).better]


def _by_class(name: str, measured: list[list[str]]) -> list[str]:
    """A figure is gated class by class where both sides have it so, since the pooled one can hide a whole class."""
    if metrics.parse(name).family != "WORKLOAD":
        return [name]
    classes = [metrics.by_class(name, names) for names in measured]
    return [each for side in classes for each in side] if classes and all(classes) else [name]
