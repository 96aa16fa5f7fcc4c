"""How often the verdict is wrong, on seeded synthetic sweeps judged by the code that judges real ones."""

import argparse
import math
import random
from concurrent.futures import ProcessPoolExecutor

from tabulate import tabulate

from sweeper.analysis import comparison
from sweeper.planning import plan
from sweeper.results import metrics
from sweeper.results.model import Build, Gating, Results, Trial
from sweeper.running import schedule
from tests.rigs.synthetic import TYPICAL

TIERS, REPEAT, MAX_REPEAT = [100, 1000, 10000], 5, 15
BUILDS = [Build(label="baseline", role="baseline"), Build(label="candidate", role="candidate")]
OUTLIER_RATE = 0.05
DRIFT_PER_TRIAL = 0.02


def one_sweep(generator: random.Random, noise: float, kind: str, max_repeat: int, slowdown: float) -> str:
    checkpoints = plan.checkpoints_between(REPEAT, max_repeat)
    results = Results(trials=[], builds=BUILDS, gating=Gating(looks=len(checkpoints)))
    slowed = (generator.choice(TIERS), generator.choice(list(TYPICAL)))
    drift = generator.choice([-1, 1]) * DRIFT_PER_TRIAL * (kind == "drift")
    tiers, done = TIERS, 0
    for rounds in checkpoints:
        for slot in schedule.slots(tiers, range(done + 1, rounds + 1), 2):
            # Drift and outliers are the machine's, so they slow all of a trial's metrics together.
            machine = math.exp(drift * len(results.trials))
            if kind == "outliers" and generator.random() < OUTLIER_RATE:
                machine *= generator.uniform(1.5, 3)
            measured = {}
            for name, typical in TYPICAL.items():
                cost = machine * math.exp(generator.gauss(0, noise))
                cost *= 1 + slowdown * (slot.variants[0] == 1 and (slot.tier, name) == slowed)
                measured[name] = typical * cost if metrics.describe(name).better == "lower" else typical / cost
            results.trials.append(
                Trial(build=BUILDS[slot.variants[0]].label, tier=slot.tier, status="ok", metrics=measured)
            )
        done = rounds
        tiers = [tier for tier in comparison.undecided_tiers(results) if tier in tiers] if rounds < max_repeat else []
        if not tiers:
            break
    return comparison.compare_sides(results, results.gating).verdict


def share_regressed(
    sweeps: int, noise: float, kind: str = "plain", max_repeat: int = REPEAT, slowdown: float = 0
) -> float:
    generator = random.Random(f"{noise} {kind} {max_repeat} {slowdown}")
    return sum(one_sweep(generator, noise, kind, max_repeat, slowdown) == "regressed" for _ in range(sweeps)) / sweeps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=2000)
    sweeps = parser.parse_args().sweeps
    cases = [(kind, most, 0.0) for most in (REPEAT, MAX_REPEAT) for kind in ("plain", "outliers", "drift")]
    with ProcessPoolExecutor() as pool:
        alarms = {
            case: [pool.submit(share_regressed, sweeps, noise, *case) for noise in (0.03, 0.1, 0.2)] for case in cases
        }
        found = {most: pool.submit(share_regressed, sweeps, 0.05, "plain", most, 0.2) for most in (REPEAT, MAX_REPEAT)}
    rows = [[kind, most, *(f"{share.result():.1%}" for share in shares)] for (kind, most, _), shares in alarms.items()]
    print(f"Same-build sweeps called regressed, of {sweeps} (target: at most 5%)")
    print(tabulate(rows, ["kind", "most trials", "3% noise", "10%", "20%"], "pipe"))
    for most, share in found.items():
        print(
            f"A 20% slowdown of one metric at one tier, 5% noise, up to {most} trials: "
            f"found in {share.result():.1%} (target: 85%)"
        )


if __name__ == "__main__":
    main()
