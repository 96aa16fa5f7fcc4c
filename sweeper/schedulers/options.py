from pathlib import Path
from typing import Any

from ..analysis.slots import FEWEST_SLOTS, TURNOVER_SHARE, enough_slots
from ..base.errors import UsageError
from ..base.options import DeploymentOptions
from .deployment import Machine


class SchedulerOptions(DeploymentOptions):
    """These add to the user's settings what follows from the others, and from the scenario."""

    config: Path = Path("sweeper.toml")
    descriptions: dict[str, dict[str, Any]] = {}  # This is that file's [schedulers] table.
    is_local: bool = False  # No hosts were named.
    has_submit_hosts: bool = False
    has_script: bool = False
    seeks_capacity: bool = False  # The load is raised until the cluster gives out.
    runs_commands: bool = False  # The jobs do real work, and do not only sleep.
    plain_sleep_s: float | None = None  # Each job sleeps this long, if all are plain ones that need not compete.

    def nodes_on(self, host: int, hosts: int) -> int:
        """Where nodes do not divide evenly, the controller's host has fewer. Submit hosts come last, and have none."""
        return ((self.nodes or hosts) + host) // hosts if host < hosts else 0

    def hosts_of_nodes(self, hosts: int) -> list[int]:
        if self.nodes and self.nodes < hosts:
            raise UsageError(f"--nodes {self.nodes} would leave some of the {hosts} hosts without a node")
        return [host for host in range(hosts) for _ in range(self.nodes_on(host, hosts))]

    def slots_of(self, machine: Machine, turnover_s: float) -> int:
        """By default, plain jobs get more slots than the host's CPUs can keep full, so that slots are not the limit.

        `turnover_s` is about how long a job of no length keeps its slot from the next.
        """
        if self.slots:
            return self.slots
        if self.runs_commands:
            return FEWEST_SLOTS if self.is_local else machine.cpus
        if self.plain_sleep_s is None or self.nodes:
            return max(FEWEST_SLOTS, machine.cpus)
        held_s = turnover_s + self.plain_sleep_s
        # Slots count as the limit if jobs that take time use more than this share of them. A search for the capacity
        # needs the same room, since it goes past the highest rate of the host's CPUs.
        if self.plain_sleep_s or self.seeks_capacity:
            held_s /= TURNOVER_SHARE
        return max(machine.cpus, enough_slots(machine.cpus, held_s))
