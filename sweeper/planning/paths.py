"""Leaves out of a scenario the paths that cannot be played here, and says which they are."""

from collections.abc import Sequence

from ..scenarios.model import Path, Scenario
from ..schedulers.base import Scheduler
from ..schedulers.programs import Layout


def playable(
    scenario: Scenario, scheduler: Scheduler, layouts: Sequence[Layout], is_warm: bool
) -> tuple[Scenario, list[str]]:
    """Returns the scenario with the paths that are left, and a note on the measured ones that are not."""
    kept: list[Path] = []
    left_out: dict[str, str] = {}
    lacks_nodes = None
    for path in scenario.paths:
        classes = [name for name in path.classes if name not in left_out]
        reason = scheduler.obstacle_to(path, layouts)
        if path.action == "restart":
            if is_warm:
                reason = "--warm never restarts the controller"
            lacks_nodes = reason if path.add_nodes else None
        elif path.action == "place":
            reason = reason or lacks_nodes
        elif path.action == "call":
            reason = reason or lacks_nodes
            if scheduler.name not in path.command:
                reason = f"the scenario has no command for {scheduler.name}"
        elif path.classes and not classes:
            reason = reason or left_out[path.classes[0]]
        if reason:
            left_out[path.name] = reason
        else:
            kept.append(path.model_copy(update={"classes": classes}))
    by_reason: dict[str, list[str]] = {}
    for path in scenario.paths:
        if path.measured and path.name in left_out:
            by_reason.setdefault(left_out[path.name], []).append(path.name)
    listed = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())
    return scenario.model_copy(update={"paths": kept}), [f"These paths were left out: {listed}."] if listed else []
