"""The rules say which metrics decide a verdict, and what the user's own metrics mean."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from ..base import values
from ..base.errors import UsageError, suggestion
from ..base.options import VerdictOptions
from ..base.validation import Strict
from ..results import metrics
from ..results.model import Gating, MetricKind


class OwnMetric(Strict):
    unit: str = ""
    better: metrics.Better | None = None
    gate: bool = False


class Rules(VerdictOptions):
    metrics: Annotated[dict[str, OwnMetric], AfterValidator(values.upper_case_keys)] = {}


def metric_kinds(rules: Rules) -> dict[str, MetricKind]:
    return {name: MetricKind(unit=each.unit, better=each.better) for name, each in rules.metrics.items()}


def gating_of(rules: Rules, kinds: dict[str, MetricKind], stored: Gating | None = None) -> Gating:
    """What the rules leave open is taken from `stored`."""
    stored = stored or Gating()
    thresholds = dict(rules.threshold)
    also_gated = [name for name, each in rules.metrics.items() if each.gate]
    declared = {name: (kind.unit, kind.better) for name, kind in kinds.items()}
    named = {"--gate": rules.gate + also_gated, "--threshold": list(filter(None, thresholds))}
    stored_gates = [] if rules.gate else stored.gates
    named["the stored gates"] = stored_gates if also_gated else stored_gates + stored.also_gated
    for flag, names in named.items():
        for name in names:
            if not metrics.is_known(name) and name not in kinds:
                raise UsageError(f"{flag}: unknown metric {name}{_hint(name, names, kinds)}")
            if metrics.describe(name, declared).better is None:
                raise UsageError(
                    f'{flag}: {name} has no direction; set better = "higher" or "lower" under [metrics.{name}]'
                )
    chosen = {
        "gates": rules.gate or stored.gates,
        "also_gated": also_gated or stored.also_gated,
        "threshold_pct": thresholds.pop("", stored.threshold_pct),
        "thresholds_pct": stored.thresholds_pct | thresholds,
    }
    return Gating.model_validate(stored.model_dump() | chosen)


def _hint(name: str, given: list[str], own_names: Iterable[str]) -> str:
    """A title that was copied from a report has by now been split into words, as a list of names is."""
    for known in metrics.FIXED_NAMES:
        if metrics.describe(known).title.upper().replace(",", "").split() == given:
            return f"; that title's metric is {known}"
    otherwise = f"; give a name as `--format json` has it, or declare your own under [metrics.{name}]"
    return suggestion(name, [*metrics.FIXED_NAMES, *own_names]) or otherwise
