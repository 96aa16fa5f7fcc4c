"""A scheduler says what to deploy. Each module here that sets SCHEDULER is one, under its own name."""

import importlib
import pkgutil
from collections.abc import Collection

from ..base.errors import UsageError, suggestion
from .base import Scheduler
from .described import Described
from .options import SchedulerOptions


def available(options: SchedulerOptions) -> dict[str, Scheduler]:
    """Returns the schedulers that sweeper.toml describes, and then the built-in ones."""
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    built_in = {module.SCHEDULER.name: module.SCHEDULER(options) for module in modules if hasattr(module, "SCHEDULER")}
    return {name: Described(name, options) for name in options.descriptions if name not in built_in} | built_in


def choose(known: dict[str, Scheduler], name: str | None, file_names: Collection[str] | None) -> Scheduler:
    """Returns the named scheduler, or the one whose programs the build has, or the one that needs no build."""
    if name:
        if name not in known:
            hint = suggestion(name, known) or f"; choose from {', '.join(known)}"
            raise UsageError(f"--scheduler: unknown scheduler '{name}'{hint}")
        return known[name]
    if file_names is None:
        return next(scheduler for scheduler in known.values() if scheduler.default_build)

    def likeness(scheduler: Scheduler) -> tuple[bool, int]:
        present = [any(each in file_names for each in names) for names in scheduler.programs.values()]
        return present[0], sum(present)

    best = max(known.values(), key=likeness)
    if likeness(best) == (False, 0):
        marks = ", ".join(next(iter(scheduler.programs)) for scheduler in known.values())
        raise UsageError(f"the build is of no scheduler that sweeper knows: it has none of {marks}")
    return best
