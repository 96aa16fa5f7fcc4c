from ...profiling import folded
from .base import Probe


class CpuProfile(Probe):
    def prepare(self) -> None:
        self._profiler = self._client.profiler() if self.spec.profiled else None

    def finish(self) -> dict[str, bytes]:
        return {"controller.folded": folded(self._profiler.stop())} if self._profiler else {}
