"""How often the verdict is wrong, on seeded made-up sweeps that the real code schedules and judges."""

import argparse
import math
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple

from tabulate import tabulate

from sweeper.analysis.comparing import ranking
from sweeper.planning import rounds
from sweeper.planning.rounds import Rounds
from sweeper.results import metrics
from sweeper.results.model import Build, Gating, Results, Setup, Trial
from sweeper.running import schedule

CPU = "CONTROLLER_CPU_PER_JOB_US"
# The standard deviation of log(candidate / baseline) over rounds, as `planted` prints it for equal builds.
MEASURED_NOISE = {CPU: 0.04, "SUBMIT_TPUT_JPS": 0.023, "SUBMITJOB_RPC_AVG_US": 0.148, "E2E_TPUT_JPS": 0.137}
MEASURED_NOISE |= {"NET_TPUT_JPS": 0.04}
TRIAL_S = 16
OUTLIER_RATE = 0.05
DRIFT_PER_TRIAL = 0.02
OPEN_ENDED = Rounds(4, 1000, 900)


class Case(NamedTuple):
    title: str
    plans: list[Rounds]  # Each after the first resumes the sweep, unless it has regressed.
    in_turns: bool = True
    noise_factor: float = 1
    disturbance: str = ""
    threshold_pct: float = 10
    more_cpu: float = 0
    variants: int = 2
    paths: int = 43  # checkup has about this many further gates, whose noise is from 3% to 30%.


CASES = [
    Case("Default", [OPEN_ENDED]),
    Case(
        "Resumed for 45 minutes, 3 times the noise, outliers",
        [OPEN_ENDED, Rounds(4, 1000, 2700)],
        True,
        3,
        "outliers",
    ),
    Case("`--threshold 2`", [OPEN_ENDED], threshold_pct=2),
    Case(
        "`--repeat 5`, resumed with 10, then a budget; 3 times the noise",
        [Rounds(5, 5), Rounds(10, 10), OPEN_ENDED],
        True,
        3,
    ),
    Case("`--apart`, twice the noise, drift", [OPEN_ENDED], False, 2, "drift"),
    Case("20% more CPU", [OPEN_ENDED], more_cpu=0.2),
    Case("Eight equal variants, for an hour", [Rounds(4, 1000, 3600)], variants=8),
]


def one_sweep(generator: random.Random, case: Case) -> str:
    gating = case.plans[0].applied_to(Gating(threshold_pct=case.threshold_pct, candidates=case.variants - 1))
    builds = [Build(label=str(at), role="candidate" if at else "baseline") for at in range(case.variants)]
    results = Results(
        trials=[],
        builds=builds,
        started=datetime.now(UTC),
        gating=gating,
        planned_tiers=[300],
        setup=Setup(turns=case.in_turns),
    )
    drift = generator.choice([-1, 1]) * (DRIFT_PER_TRIAL if case.disturbance == "drift" else 0)

    def trial(slot: schedule.Slot, variant: int) -> Trial:
        # Drift and outliers are the machine's, so they slow all of a trial's metrics together.
        machine = math.exp(drift * len(results.trials))
        if case.disturbance == "outliers" and generator.random() < OUTLIER_RATE:
            machine *= generator.uniform(1.5, 3)
        measured = {}
        played = (number for number in range(case.paths) if slot.paths is None or f"p{number}" in slot.paths)
        of_paths = {f"PATH_P{number}_WALL_US": 0.03 + 0.27 * number / case.paths for number in played}
        for name, noise in (MEASURED_NOISE | of_paths).items():
            cost = machine * math.exp(generator.gauss(0, case.noise_factor * noise / math.sqrt(2)))
            if variant == 1 and name == CPU:
                cost *= 1 + case.more_cpu
            measured[name] = 1000 * cost if metrics.describe(name).better == "lower" else 1000 / cost
        about = {"tier": slot.tier, "round": slot.round, "round_id": str(slot.round) if case.in_turns else None}
        about["all_paths"] = slot.paths is None
        return Trial(build=builds[variant].label, status="ok", metrics=measured, duration_s=TRIAL_S, **about)

    for position, plan in enumerate(case.plans):
        if position:
            results = results.model_copy(update={"gating": rounds.extended(results.gating, plan.applied_to(Gating()))})
        for batch in schedule.batches(plan, lambda: results, case.variants, has_paths=True):  # noqa: B023
            for slot in batch:
                results.trials.extend([trial(slot, variant) for variant in slot.variants])
        verdict = ranking.worst(list(ranking.of_sweep(results).values())).verdict
        if verdict == "regressed":
            break
    return verdict


def shares(case: Case, sweeps: int) -> dict[str, float]:
    generator = random.Random(case.title)
    verdicts = Counter(one_sweep(generator, case) for _ in range(sweeps))
    return {verdict: verdicts[verdict] / sweeps for verdict in ("regressed", "unchanged", "inconclusive", "improved")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--only", default="", help="the cases whose title has this in it")
    options = parser.parse_args()
    cases = [case for case in CASES if options.only in case.title]
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(shares, cases, [options.sweeps] * len(cases)))
    rows = [[case.title, *(f"{share:.1%}" for share in each.values())] for case, each in zip(cases, found, strict=True)]
    print(tabulate(rows, ["Case", *found[0]], "pipe"))


if __name__ == "__main__":
    main()
