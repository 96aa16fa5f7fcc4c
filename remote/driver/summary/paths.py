"""A path's metrics are its costs for one unit of its work."""

from ...spec import Spec
from ..ledger import Ledger, PathCost
from . import gathered
from .block import Block, key_part

PASSES = {"main": "MAIN_PASS", "backfill": "BACKFILL_PASS"}


def add(block: Block, spec: Spec, ledger: Ledger) -> None:
    block.add("PATHS_QUEUE_DEPTH", ledger.peak_in_queue)
    block.add("PATHS_NODES", len(spec.nodes) + max(path.added_nodes for path in spec.phases))
    measured = [cost for cost in ledger.costs if cost.path.is_measured]
    submits = [cost for cost in measured if cost.path.action == "submit" and cost.path.held]
    if submits and ledger.obstacle:
        print(f"WARNING: the paths start a process for each job, since no client can be kept open: {ledger.obstacle}")
    elif submits:
        block.add_ratio("INGEST_TPUT_JPS", sum(cost.units for cost in submits), sum(cost.wall_s for cost in submits))
    for cost in measured:
        # Another name keeps the two ways of submitting from being pooled or compared.
        way = "_BY_PROCESS" if cost.path.action == "submit" and ledger.obstacle else ""
        _add_cost(block, spec, f"PATH_{key_part(cost.path.name)}{way}_", cost)


def _add_cost(block: Block, spec: Spec, prefix: str, cost: PathCost) -> None:
    action = cost.path.action
    block.add(prefix + "UNITS", cost.units)
    block.add_ratio(prefix + "CONTROLLER_CPU_US", 1e6 * cost.controller_cpu_s or None, cost.units)
    for kind, timer in cost.passes.items():
        block.add(f"{prefix}{PASSES[kind]}ES", timer.calls)
        block.add_ratio(f"{prefix}{PASSES[kind]}_US", timer.total_us, timer.calls)
    if action == "schedule":  # Its own wall time is the wait for the scheduler's timers.
        return
    block.add_ratio(prefix + "WALL_US", 1e6 * cost.wall_s, cost.units)
    block.add_ratio(prefix + "CLIENT_CPU_US", 1e6 * cost.client_cpu_s or None, cost.units)
    if action == "steps" and (used_s := gathered.cpu_by_role(spec, cost.first_turn, cost.last_turn)):
        block.add_ratio(prefix + "NODE_CPU_US", 1e6 * used_s["node"], cost.units)
    if action in ("submit", "list", "call"):
        block.add(prefix + "GROWTH_MB", max(0, cost.memory_kb) / 1024)
