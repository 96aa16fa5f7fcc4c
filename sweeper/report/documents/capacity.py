from ...analysis import setups
from ...analysis.searches.capacity import MOST_GROWTH_PCT, Capacity, Limit, Probe, Rate
from ..document import Code, Document, Paragraph, Section, Table, Text
from ..numbers import ABSENT, number
from .advice import next_paragraph

GAVE_OUT: dict[Limit, str] = {
    "slots": "the slots",
    "controller": "the controller's CPU",
    "submitters": "the submitters",
    "host": "the CPUs of the controller's host",
    "scheduler": "the scheduler's own pace",
}
ADVICE: dict[Limit, str] = {
    "slots": "raise --slots or --nodes to find the scheduler's own limit.",
    "controller": "a run with --profile names the functions that take its time.",
    "submitters": "sweeper could not offer more. More --submit-hosts would.",
    "host": "clients and jobs shared those CPUs. Use a larger host, or move them with --submit-hosts and --hosts.",
    "scheduler": "no CPU was saturated and slots were free, so look at its timers and locks.",
}


def document(found: Capacity) -> Document:
    parts = [Section("", [_variants(found)], importance=4)] if len(found.variants) > 1 else []
    for rate in found.variants:
        title = f"The probes of {rate.label}" if len(found.variants) > 1 else ""
        parts.append(Section(title, [_probes(rate, found.max_wait_s)], folded=bool(title)))
    method = (
        f"A rate passes if the wait's 95th percentile is within {found.max_wait_s:g} s, and the wait grows by at most "
        f"{MOST_GROWTH_PCT}% of the time that passes. Rates are in jobs a second. "
        f"Jobs were submitted by {setups.KEPT_OPEN if found.kept_open else setups.A_PROCESS_A_JOB}."
    )
    advice = [next_paragraph(ADVICE[found.limit])] if found.limit else []
    tone = "ok" if all(rate.rate_jps for rate in found.variants) else "failed"
    return Document(
        _headline(found.variants[-1]), tone, found.warnings, [*parts, Section("", [Paragraph(method), *advice])]
    )


def outcome(probe: Probe, max_wait_s: float) -> str:
    if probe.failure:
        return f"failed: {probe.failure}"[:300]
    if probe.passed:
        return "passed"
    if probe.limit == "submitters":
        return "not offered"
    if (probe.wait_p95_s or 0) > max_wait_s:
        return "failed: the wait was too long"
    if (probe.growth_pct or 0) > MOST_GROWTH_PCT:
        return "failed: the backlog grew"
    return "failed: more than the slots allow"


def _headline(rate: Rate) -> Text:
    failed = f"; at {number(rate.failed_jps)}, {GAVE_OUT[rate.limit]} gave out" if rate.limit else ""
    if rate.failed_jps and not rate.limit:
        failed = f"; at {number(rate.failed_jps)}, the trial failed"
    sustained = f"{_sustained(rate)} jobs a second" if rate.rate_jps else "none of the rates that were tried"
    return [Code(rate.label), f" sustains {sustained}", failed]


def _sustained(rate: Rate) -> str:
    return f"at least {number(rate.rate_jps)}" if rate.at_least and rate.rate_jps else number(rate.rate_jps)


def _variants(found: Capacity) -> Table:
    rows = [
        [Code(rate.label), _sustained(rate), number(rate.failed_jps), GAVE_OUT[rate.limit] if rate.limit else ABSENT]
        for rate in found.variants
    ]
    return Table(["Variant", "Sustains", "Lowest that failed", "What gave out"], rows, "lrrl")


def _probes(rate: Rate, max_wait_s: float) -> Table:
    rows = [
        [*map(number, (each.rate_jps, each.offered_jps, each.wait_p95_s, each.growth_pct)), outcome(each, max_wait_s)]
        for each in sorted(rate.probes, key=lambda probe: probe.rate_jps)
    ]
    return Table(["Rate", "Offered", "Wait, p95 (s)", "Its growth (%)", "Outcome"], rows, "rrrrl")
