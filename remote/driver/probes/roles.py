from ... import clock
from ...clients import spawn
from ...spec import Phase
from ..ledger import Ledger
from ..summary import gathered
from ..summary.block import Block
from .base import Probe


class RoleCpu(Probe):
    """This probe gives the CPU time of the nodes and of the clients, on all hosts."""

    def start(self) -> None:
        self.first_turn = clock.turn()
        self.clients_s = [spawn.client_cpu_s]  # Each phase lies between two of these.

    def phase_ended(self, phase: Phase) -> None:
        self.clients_s.append(spawn.client_cpu_s)

    def add_phase_metrics(self, block: Block, ledger: Ledger, position: int, prefix: str) -> None:
        if self.own_clients_s and not self.spec.driver_endpoint:
            used_s = self.clients_s[position + 1] - self.clients_s[position]
            block.add_ratio(prefix + "CLIENT_CPU_US", 1e6 * used_s, len(ledger.jobs))

    def stop(self) -> None:
        self.last_turn, self.own_clients_s = clock.turn(), spawn.client_cpu_s - self.clients_s[0]

    def add_metrics(self, block: Block, ledger: Ledger, wall_s: float) -> None:
        used_s = gathered.cpu_by_role(self.spec, self.first_turn, self.last_turn)
        if not used_s:
            return
        # A job's own work would be counted too, and a simulated node is no part of the build.
        runs_commands = any(job_class.command for job_class in self.spec.classes)
        if not runs_commands and any(node.directory for node in self.spec.nodes):
            block.add_ratio("NODE_CPU_PER_JOB_US", 1e6 * used_s["node"] or None, len(ledger.jobs))
        if not self.spec.kept_open:
            clients_s = self.own_clients_s + used_s["client"]
            block.add_ratio("CLIENT_CPU_PER_JOB_US", 1e6 * clients_s or None, len(ledger.jobs))
