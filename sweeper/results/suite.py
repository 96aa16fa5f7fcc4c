"""Spur's own formats: its suite file, its one-line JSON, and the zeros by which it says "not measured"."""

import json
import re
from collections import Counter
from typing import Any

from ..base.errors import UsageError
from . import metrics
from .model import Host, Results, Setup, Status, Trial

RENAMED = {"SLEEP_S": "JOB_SLEEP_S", "PARALLEL": "SUBMITTERS"}
SPREADS = ("QUEUE_WAIT", "RUN_TIME", "TURNAROUND")
# A zero in the first means that none of the second was measured.
PLACEHOLDERS = {
    "SUBMITJOB_RPC_AVG_US": ("SUBMITJOB_RPC_",),
    "SAMPLED": tuple(f"{name}_" for name in SPREADS),
    "SUBMIT_TPUT_JPS": ("SUBMIT_TPUT_JPS",),
    "E2E_TPUT_JPS": ("E2E_TPUT_JPS",),
}

# The statistics take the fourth power of a ratio of two numbers, which a float must hold.
SMALLEST, LARGEST = 1e-30, 1e30


def is_in_range(value: float) -> bool:
    return value == 0 or SMALLEST <= abs(value) <= LARGEST


def require_measurement(key: str, value: float, place: str) -> None:
    """What holds for a number wherever it is read from. Only the user's own figures may be negative."""
    if not is_in_range(value):
        raise UsageError(f"{place}: {key} is {value!s:.40}, which is not a measurement")
    if value < 0 and metrics.describe(key).resolution:
        raise UsageError(f"{place}: {key} is {value:g}, and cannot be negative")


def decode_json(text: str, source: str, first_line: int = 1) -> Any:
    """Refuses what Python's parser would let by: NaN, a number out of all proportion, and a key given twice."""

    def place(pattern: str, occurrence: int) -> str:
        found = list(re.finditer(pattern, text))
        line = text.count("\n", 0, found[min(occurrence, len(found) - 1)].start()) if found else 0
        return f"{source}:{first_line + line}"

    def real(number: str) -> float:
        if not is_in_range(float(number)):
            raise UsageError(f"{place(re.escape(number[:40]), 0)}: {number:.40} is not a measurement")
        return float(number)

    def whole(number: str) -> int:
        real(number)
        return int(number)

    objects_with: Counter[str] = Counter()

    def no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        if len(table) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            where = place(re.escape(json.dumps(key)) + r"\s*:", objects_with[key] + 1)
            raise UsageError(f"{where}: {key} is given twice")
        objects_with.update(table.keys())
        return table

    try:
        return json.loads(text, parse_int=whole, parse_float=real, parse_constant=real, object_pairs_hook=no_repeats)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        near = " ".join(text[max(0, error.pos - 30) : error.pos + 10].split())
        raise UsageError(f"{source}:{line}: the JSON is cut off or damaged: {error.msg}, near {near!r}") from None
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{source}:{first_line}: the JSON cannot be read: {error}") from None


def parse_line(text: str, place: str) -> dict[str, float]:
    source, _, line = place.rpartition(":")
    return _flatten(decode_json(text, source, int(line)), place)


def parse_suite(document: dict[str, Any], source: str, default_label: str) -> Results:
    if not isinstance(document["tiers"], list):
        raise UsageError(f"{source}: tiers should be a list")
    inherited = {key: document[key] for key in ("sleep_s", "parallel") if key in document}
    measured = []
    for number, tier in enumerate(document["tiers"], 1):
        place = f"{source}: entry {number} of tiers"
        values = _flatten({**inherited, **tier} if isinstance(tier, dict) else tier, place)
        require_tier(values, place)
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
        reason = shortfall(block)
        status: Status = "failed" if reason else "ok"
        tier = int(block["TIER_N"])
        rounds[tier] += 1
        trials.append(Trial(build=label, tier=tier, round=rounds[tier], status=status, reason=reason, metrics=block))
    parallel = common("SUBMITTERS")
    return Results(trials=trials, setup=Setup(sleep_s=common("JOB_SLEEP_S"), parallel=parallel and int(parallel)))


def shortfall(block: dict[str, float], from_script: bool = False) -> str | None:
    """What the block itself says against counting it as a sample."""
    if block.get("FAILED"):
        return f"{block['FAILED']:g} jobs failed"
    if not from_script and "HARNESS_CPU_S" in block and "FAILED" in block:
        # The driver's own. A scenario may cancel some jobs, or set their number.
        ended = block.get("COMPLETED", 0) + block.get("CANCELLED", 0)
        accepted = block.get("ACCEPTED", block["TIER_N"])
        return None if ended == accepted else f"{ended:g} of {accepted:g} jobs ended as intended"
    for key in ("ACCEPTED", "COMPLETED"):
        if block.get(key, block["TIER_N"]) != block["TIER_N"]:
            return f"{block[key]:g} jobs were {key.lower()}, not {block['TIER_N']:g}"
    if block.get("NONCOMPLETED_SAMPLED"):
        return f"{block['NONCOMPLETED_SAMPLED']:g} of the sampled jobs did not complete"
    return None


def require_tier(values: dict[str, float], place: str) -> None:
    tier = values.get("TIER_N", 0)
    if tier < 1 or tier != int(tier):
        raise UsageError(f"{place}: TIER_N should be there, and be a whole number above zero")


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
            require_measurement(key, value, place)
            values[key] = value
        elif value is not None and metrics.is_known(key):
            raise UsageError(f"{place}: {key.lower()} should be a number, not {value!r:.40}")
    return values
