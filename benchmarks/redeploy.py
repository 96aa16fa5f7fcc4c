"""Redeploying an unchanged build on 32 hosts against one, with a 50 ms round trip on the SSH links.

Needs root, and Debian's vde-switch and vde-wirefilter for the delay.
"""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from sweeper.hosts import fleet as fleets
from sweeper.planning import plan
from sweeper.planning.settings import gather
from sweeper.remote import procfs
from tests.rigs.network import Network, sh

from .trial_cost import CLIENTS

HOSTS, ONE_WAY_MS, ROUNDS = 32, 25, 5


def delay_sweepers_link(network: Network) -> None:
    """sweeper's address moves from the bridge to a tap that reaches it only through wirefilter."""
    switch = network.folder / "switch"
    quiet = f"</dev/null >{network.folder}/delay.log 2>&1"
    script = f"""ip addr flush dev lan; ip tuntap add near mode tap; ip tuntap add far mode tap
                 ip addr add 198.18.0.254/24 dev near; ip link set near up; ip link set far up master lan
                 ip link set lan arp off; sysctl -qw net.ipv4.conf.all.arp_ignore=1
                 vde_switch --daemon --hub --tap near --sock {switch} {quiet}
                 setsid -f sh -c 'sleep infinity | wirefilter -v {switch}:tap://far -d {ONE_WAY_MS}' {quiet}"""
    subprocess.run([*network.prefix, "sh", "-ec", script], check=True)


def redeploy(network: Network, count: int, made: plan.Plan, client: str) -> dict[str, float]:
    settings = gather({"hosts": f"node[1-{count}]", "ssh_config": network.config, "ssh_client": client})
    began, busy = time.monotonic(), procfs.host_busy_s()
    with fleets.assemble(settings, print) as fleet:
        assert not fleet.connect()
        fleet.lease(0)
        fleet.each(lambda host: host.open(None, is_private=False))
        connected = time.monotonic()
        fleet.each(lambda host: host.install(made.builds[0], "cluster-1"))
        ended, busy = time.monotonic(), procfs.host_busy_s() - busy
        sent = time.monotonic()
        fleet.hosts[0].agent.clock()
        return {
            "from a cold start, s": ended - began,
            "between trials, s": ended - connected,
            "CPUs busy, %": 100 * busy / (ended - began) / (os.cpu_count() or 1),
            "round trip, ms": 1000 * (time.monotonic() - sent),
            "uploaded, MB": sum(host.uploaded_mb for host in fleet.hosts),
        }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Network(folder) as network:
        made = plan.make(gather({}), Path(folder), print)
        for _ in range(HOSTS):
            network.add()
        with network.entered():
            redeploy(network, HOSTS, made, CLIENTS[0])
            delay_sweepers_link(network)
            sh(f"for n in $(seq {HOSTS}); do ip -n {network.name}-$n neigh flush all; done")
            for client in CLIENTS:
                report(
                    client, [[redeploy(network, count, made, client) for count in (1, HOSTS)] for _ in range(ROUNDS)]
                )


def report(client: str, runs: list[list[dict[str, float]]]) -> None:
    for key in runs[0][0]:
        one, all_hosts = (statistics.median(run[side][key] for run in runs) for side in (0, 1))
        ratio = f", {all_hosts / one:.1f}x (target: 4x or less)" if key.endswith(", s") else ""
        print(f"{client}: {key}: {one:.2f} on one host, {all_hosts:.2f} on {HOSTS}{ratio}")


if __name__ == "__main__":
    main()
