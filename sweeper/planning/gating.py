"""From the settings: which metrics decide a verdict, and what the user's own metrics mean."""

from ..base.errors import UsageError, suggestion
from ..results import metrics
from ..results.model import Gating, MetricKind
from ..scenarios.model import Scenario
from .settings import Settings


def metric_kinds(settings: Settings, scenario: Scenario | None = None) -> dict[str, MetricKind]:
    figures = scenario.figures if scenario else {}
    kinds = {
        f"WORKLOAD_{name.upper()}": MetricKind(unit=each.unit, better=each.better) for name, each in figures.items()
    }
    return kinds | {name: MetricKind(unit=each.unit, better=each.better) for name, each in settings.metrics.items()}


def gating_of(settings: Settings, kinds: dict[str, MetricKind], stored: Gating | None = None) -> Gating:
    """The settings' own, with what they leave open taken from `stored`."""
    stored = stored or Gating()
    thresholds = dict(settings.threshold)
    also_gated = [name for name, each in settings.metrics.items() if each.gate]
    declared = {name: (kind.unit, kind.better) for name, kind in kinds.items()}
    for flag, names in (("--gate", settings.gate + also_gated), ("--threshold", list(filter(None, thresholds)))):
        for name in names:
            if not metrics.is_known(name) and name not in kinds:
                hint = suggestion(name, [*metrics.FIXED_NAMES, *kinds]) or f"; declare your own under [metrics.{name}]"
                raise UsageError(f"{flag}: unknown metric {name}{hint}")
            if metrics.describe(name, declared).better is None:
                raise UsageError(
                    f'{flag}: {name} has no direction; set better = "higher" or "lower" under [metrics.{name}]'
                )
    return Gating(
        gates=settings.gate or stored.gates,
        also_gated=also_gated or stored.also_gated,
        threshold_pct=thresholds.pop("", stored.threshold_pct),
        thresholds_pct=stored.thresholds_pct | thresholds,
        looks=stored.looks,
    )
