"""The submit rate from three submit hosts against that from one, each 50 ms from the controller and back.

Needs root, and Debian's vde-switch and vde-wirefilter for the delay.
"""

import statistics
import tempfile
from pathlib import Path

from tests.rigs.network import Network

TIER, PARALLEL, ONE_WAY_MS, ROUNDS = 300, 2, 25, 3


def submit_rate(network: Network, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        load = ("--tiers", TIER, "--parallel", PARALLEL, "--slots", 64, "--submit-hosts", f"node[2-{count + 1}]")
        found = network.sweeper(Path(folder), "run", *load, hosts=network.hosts[:1]).exits(0).metrics
    assert found["ACCEPTED"] == found["COMPLETED"] == found["SUBMITJOB_RPC_COUNT_DELTA"] == TIER
    return found["SUBMIT_TPUT_JPS"]


def main() -> None:
    rates: dict[int, list[float]] = {1: [], 3: []}
    with tempfile.TemporaryDirectory() as folder, Network(folder) as network:
        for _ in range(4):
            network.add()
        network.hosts[0].delay(ONE_WAY_MS)
        for number in range(ROUNDS):
            for count in sorted(rates, reverse=bool(number % 2)):
                rates[count].append(submit_rate(network, count))
                print(f"from {count}: {rates[count][-1]:.1f} jobs/s", flush=True)
    one, three = map(statistics.median, rates.values())
    print(f"three hosts {three:.1f} jobs/s, one host {one:.1f}: {three / one:.2f}x")


if __name__ == "__main__":
    main()
