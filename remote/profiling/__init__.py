"""A profiler samples where a controller spends its CPU time."""

from __future__ import annotations

from collections import Counter
from typing import Protocol


class Profiler(Protocol):
    """A profiler samples from when it is made. Making it and stopping it raise OSError with the reason."""

    def stop(self) -> Counter[tuple[str, ...]]:
        """The result is microseconds of CPU by stack: the daemon's name, then functions from the outermost in."""


def folded(stacks: Counter[tuple[str, ...]]) -> bytes:
    """Each stack becomes a line, as flamegraph.pl and speedscope read it."""
    lines = []
    for stack, microseconds in sorted(stacks.items()):
        frames = ";".join(" ".join(name.replace(";", ":").split()) for name in stack)
        lines.append(f"{frames} {microseconds}\n")
    return "".join(lines).encode(errors="replace")
