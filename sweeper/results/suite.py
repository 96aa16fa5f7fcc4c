"""Reads Spur's own formats: its suite file, its one-line JSON, and the zeros by which it says "not measured"."""

import re
from collections import Counter
from typing import Any

from ..base.errors import UsageError
from . import checks, metrics
from .model import Host, Results, Setup, Status, Trial

RENAMED = {"SLEEP_S": "JOB_SLEEP_S", "PARALLEL": "SUBMITTERS"}
SPREADS = ("QUEUE_WAIT", "RUN_TIME", "TURNAROUND")
# If one of these metrics is zero, no metric that starts with one of its prefixes was measured.
PLACEHOLDERS = {
    "SUBMITJOB_RPC_AVG_US": ("SUBMITJOB_RPC_",),
    "SAMPLED": tuple(f"{name}_" for name in SPREADS),
    "SUBMIT_TPUT_JPS": ("SUBMIT_TPUT_JPS",),
    "E2E_TPUT_JPS": ("E2E_TPUT_JPS",),
}


def parse_line(text: str, source: str, line: int) -> dict[str, float]:
    return _flatten(checks.decode_json(text, source, line), f"{source}:{line}")


def parse_suite(document: dict[str, Any], source: str, default_label: str) -> Results:
    if not isinstance(document["tiers"], list):
        raise UsageError(f"{source}: tiers should be a list")
    inherited = {key: document[key] for key in ("sleep_s", "parallel") if key in document}
    measured = []
    for number, tier in enumerate(document["tiers"], 1):
        place = f"{source}: entry {number} of tiers"
        values = _flatten({**inherited, **tier} if isinstance(tier, dict) else tier, place)
        checks.require_tier(values, place)
        measured.append(without_placeholders(values))
    names = document.get("node_hosts")
    hosts = [Host(name=str(name)) for name in names] if isinstance(names, list) else []
    return from_blocks(measured, str(document.get("label") or default_label)).model_copy(update={"hosts": hosts})


def from_blocks(blocks: list[dict[str, float]], label: str) -> Results:
    def common(key: str) -> Any:
        found = {block.get(key) for block in blocks}
        return found.pop() if len(found) == 1 else None

    trials = []
    rounds: Counter[int] = Counter()
    for block in blocks:
        reason = checks.shortfall(block)
        status: Status = "failed" if reason else "ok"
        tier = int(block["TIER_N"])
        rounds[tier] += 1
        trials.append(Trial(build=label, tier=tier, round=rounds[tier], status=status, reason=reason, metrics=block))
    parallel = common("SUBMITTERS")
    return Results(trials=trials, setup=Setup(sleep_s=common("JOB_SLEEP_S"), parallel=parallel and int(parallel)))


def without_placeholders(values: dict[str, float]) -> dict[str, float]:
    absent = tuple(prefix for key, prefixes in PLACEHOLDERS.items() if values.get(key) == 0 for prefix in prefixes)
    return {key: value for key, value in values.items() if not key.startswith(absent)}


def _flatten(tier: object, place: str) -> dict[str, float]:
    if not isinstance(tier, dict):
        raise UsageError(f"{place}: a tier should be a JSON object")
    flat = {}
    for field, value in tier.items():
        key = re.sub(r"[^A-Z0-9]+", "_", field.upper())
        if isinstance(value, dict):
            stem = f"{key}_S" if key in SPREADS else key
            flat.update({metrics.spread_key(stem, point.upper()): each for point, each in value.items()})
        else:
            flat[RENAMED.get(key, key)] = value
    values = {}
    for key, value in flat.items():
        if isinstance(value, int | float) and not isinstance(value, bool):
            checks.require_measurement(key, value, place)
            values[key] = value
        elif value is not None and metrics.is_known(key):
            raise UsageError(f"{place}: {key.lower()} should be a number, not {value!r:.40}")
    return values
