"""Folded stacks: a line for each, with its frames from the outermost in, and its microseconds of CPU."""

from collections import Counter, defaultdict

from .model import Function, Profile, Trial, trial_file

FILE = "controller.folded"
UNSAMPLED = "[not sampled]"
MOST_FUNCTIONS = 300

Stacks = dict[tuple[str, ...], float]


def parse(text: str, jobs: float) -> Stacks:
    """In microseconds for each job."""
    lines = (line.rpartition(" ") for line in text.splitlines())
    return {tuple(frames.split(";")): int(count) / jobs for frames, _, count in lines if count.isdecimal()}


def mean_of(trials: list[Trial]) -> Stacks:
    """Of those whose file is still there."""
    files = [(path, trial) for trial in trials if (path := trial_file(trial, FILE))]
    mean: Stacks = defaultdict(float)
    for path, trial in files:
        for stack, cost in parse(
            path.read_text("utf-8", "replace"), trial.metrics.get("ACCEPTED") or trial.tier
        ).items():
            mean[stack] += cost / len(files)
    return mean


def summarize(text: str, trial: Trial) -> Profile:
    """The CPU time that no sample covers gets a row too, so that a rise there is not missed."""
    stacks = parse(text, trial.metrics["ACCEPTED"])
    callers: dict[str, dict[str | None, float]] = defaultdict(lambda: defaultdict(float))
    for stack, cost in stacks.items():
        callers[stack[-1]][stack[-2] if len(stack) > 2 else None] += cost  # The first frame is the daemon.
    functions = {
        name: Function(own_us=round(sum(costs.values()), 3), caller=Counter(costs).most_common(1)[0][0])
        for name, costs in callers.items()
    }
    rest = trial.metrics.get("CONTROLLER_CPU_PER_JOB_US", 0) - sum(stacks.values())
    functions[UNSAMPLED] = Function(own_us=round(max(0, rest), 3))
    costliest = sorted(functions, key=lambda name: -functions[name].own_us)[:MOST_FUNCTIONS]
    return Profile(sample_us=min(stacks.values(), default=0), functions={name: functions[name] for name in costliest})
