"""Results with known truth, for testing and benchmarking the analysis."""

import math
import random
from datetime import UTC, datetime, timedelta

from sweeper.results import store
from sweeper.results.model import Build, Gating, Host, Results, Setup, Trial

TYPICAL = {"SUBMIT_TPUT_JPS": 300, "SUBMITJOB_RPC_AVG_US": 1200, "E2E_TPUT_JPS": 50, "DISPATCH_WAIT_P50_S": 7}


def sweep(label="nightly", tiers=(100,), trials=5, noise=0.01, seed=0, day=0, host="node1", setup=None, **metrics):
    """A metric is a number, a function of the tier, or None to leave it out."""
    generator = random.Random(f"{label}{seed}")
    started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)

    def measure(tier):
        truths = {name: value(tier) if callable(value) else value for name, value in (TYPICAL | metrics).items()}
        return {
            name: value * math.exp(generator.gauss(0, noise)) for name, value in truths.items() if value is not None
        }

    return Results(
        trials=[
            Trial(build=label, tier=tier, round=number + 1, status="ok", metrics=measure(tier))
            for tier in tiers
            for number in range(trials)
        ],
        started=started,
        builds=[Build(label=label)],
        hosts=[Host(name=host, id=host)],
        setup=Setup(
            **{"scheduler": "slurm", "scenario": "burst", "mode": "fresh", "sleep_s": 0, "parallel": 32} | (setup or {})
        ),
    )


def in_turns(machine_noise=0, seed=0, gating=None, trials=5, noise=0.01, tiers=(100,), baseline=None, **candidate):
    """`pr` against `nightly`. The machine's noise is the same for both trials of a round."""
    generator = random.Random(seed)
    alike = {"seed": seed, "trials": trials, "noise": noise, "tiers": tiers, "setup": {"turns": True}}
    old, new = sweep(**alike, **baseline or {}), sweep("pr", **alike, **candidate)
    paired = []
    for pair in zip(old.trials, new.trials, strict=True):
        speed, shared = (
            math.exp(generator.gauss(0, machine_noise)),
            {"round_id": f"{generator.random()}", "duration_s": 10},
        )
        for trial in pair:
            metrics = {name: value * speed for name, value in trial.metrics.items()}
            paired.append(trial.model_copy(update={"metrics": metrics, **shared}))
    builds = [Build(label="nightly", role="baseline"), Build(label="pr", role="candidate")]
    return old.model_copy(update={"trials": paired, "builds": builds, "gating": gating or Gating()})


def of_many(seed=0, trials=5, noise=0.01, gating=None, **candidates):
    """Each candidate, with its metrics, in the same rounds as `nightly`."""
    alike = {"seed": seed, "trials": trials, "noise": noise, "setup": {"turns": True}}
    sides = [sweep(**alike), *(sweep(label, **alike, **metrics) for label, metrics in candidates.items())]
    trials = [
        trial.model_copy(update={"round_id": f"{seed}-{trial.round}", "duration_s": 10})
        for side in sides
        for trial in side.trials
    ]
    builds = [Build(label="nightly", role="baseline"), *(Build(label=label, role="candidate") for label in candidates)]
    update = {"trials": trials, "builds": builds, "planned_tiers": [100], "gating": gating or Gating()}
    return sides[0].model_copy(update=update)


def stored(folder, results):
    folder.mkdir(parents=True)
    store.save(results, folder)
    return folder
