from ...clients.base import Client
from ...spec import Phase
from ..ledger import Columns, Ledger
from ..summary.block import Block


class Probe:
    """A probe watches one thing during a trial. It overrides the methods that it needs, which are called in this order.

    The first sample comes before `start` and the last after `stop`, so a baseline for samples belongs in `prepare`.
    The `add_` methods run later, in another process, to which only the probe's public attributes are carried.
    """

    def __init__(self, client: Client) -> None:
        self.spec, self._client = client.spec, client

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).copy().items() if not name.startswith("_")}

    def prepare(self) -> None:
        """Slow set-up belongs here, before any probe starts."""

    def start(self) -> None: ...

    def phase_begins(self, phase: Phase) -> None: ...

    def sample(self) -> Columns:
        """The result is cells for a row of series.csv. The call may hold up a milestone's poll, so it must be quick."""
        return {}

    def sample_slowly(self) -> Columns:
        """The result is more cells for the latest row. The call comes on a thread that may wait."""
        return {}

    def pause(self) -> None:
        """Another cluster takes its turn. Neither this nor `resume` may read the trial's clock, which is stopped."""

    def resume(self) -> None: ...

    def phase_ended(self, phase: Phase) -> None: ...

    def stop(self) -> None: ...

    def finish(self) -> dict[str, bytes]:
        """Slow work belongs here, after all probes have stopped. The result is the files to store, by name."""
        return {}

    def add_columns(self, ledger: Ledger) -> None:
        """A probe may complete the samples with what was gathered from the other hosts."""

    def add_metrics(self, block: Block, ledger: Ledger, wall_s: float) -> None: ...

    def add_phase_metrics(self, block: Block, ledger: Ledger, position: int, prefix: str) -> None: ...
