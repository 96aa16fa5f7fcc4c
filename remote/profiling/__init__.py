"""Samples where a controller spends its CPU time, and writes that as folded stacks."""

from __future__ import annotations

from collections import Counter
from typing import Protocol

STACKS_FILE = "controller.folded"


class Profiler(Protocol):
    """It samples from when it is made. Both that and `stop` raise OSError with the reason."""

    def stop(self) -> Counter[tuple[str, ...]]:
        """Microseconds of CPU by stack: the daemon's name, then functions from the outermost in."""


def write(stacks: Counter[tuple[str, ...]], path: str) -> None:
    """A stack a line, as flamegraph.pl and speedscope read it."""
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        for stack, microseconds in sorted(stacks.items()):
            print(";".join(" ".join(name.replace(";", ":").split()) for name in stack), microseconds, file=file)
