"""What a build of real Slurm measures in turns, against what it measures alone. The two ways alternate."""

import statistics
import tempfile

from tabulate import tabulate

import sweeper

from .planted import NOISE_OF, TIER

ROUNDS = 10


def figures(apart: bool) -> dict[str, float]:
    """The means of one round's two trials. The setting only makes it a comparison."""
    with tempfile.TemporaryDirectory() as folder:
        same = {"MailProg": "/bin/false"}
        results = sweeper.run(
            tiers=TIER,
            scenario="burst",
            repeat=1,
            candidate_set=same,
            apart=apart,
            profile=False,
            out=folder,
            quiet=True,
        )
    return {name: statistics.geometric_mean(trial.metrics[name] for trial in results.trials) for name in NOISE_OF}


def main() -> None:
    rounds = [{apart: figures(apart) for apart in (number % 2 == 0, number % 2 == 1)} for number in range(ROUNDS)]
    rows = []
    for name in NOISE_OF:
        in_turns, alone = ([each[apart][name] for each in rounds] for apart in (False, True))
        ratios = [each[False][name] / each[True][name] for each in rounds]
        means = map(statistics.geometric_mean, (in_turns, alone, ratios))
        rows.append([name, *means, min(ratios), max(ratios)])
    print(tabulate(rows, ["Metric", "In turns", "Apart", "Ratio", "Least", "Most"], "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
