from collections import Counter

from .base import Probe


class CpuProfile(Probe):
    def prepare(self) -> None:
        self._profiler = self._client.profiler() if self.spec.profiled else None

    def finish(self) -> dict[str, bytes]:
        return {"controller.folded": folded(self._profiler.stop())} if self._profiler else {}


def folded(stacks: Counter[tuple[str, ...]]) -> bytes:
    """Each stack becomes a line, as flamegraph.pl and speedscope read it."""
    lines = []
    for stack, microseconds in sorted(stacks.items()):
        frames = ";".join(" ".join(name.replace(";", ":").split()) for name in stack)
        lines.append(f"{frames} {microseconds}\n")
    return "".join(lines).encode(errors="replace")
