import json
import re
from collections import Counter
from typing import Any

from ..base.errors import UsageError
from . import metrics

# The statistics take the fourth power of a ratio of two numbers, which a float must hold.
SMALLEST, LARGEST = 1e-30, 1e30


def is_in_range(value: float) -> bool:
    return value == 0 or SMALLEST <= abs(value) <= LARGEST


def require_measurement(key: str, value: float, place: str) -> None:
    """Refuses a number that is out of range, or negative. Only the user's own figures may be negative."""
    if not is_in_range(value):
        raise UsageError(f"{place}: {key} is {value!s:.40}, which is not a measurement")
    if value < 0 and metrics.describe(key).resolution:
        raise UsageError(f"{place}: {key} is {value:g}, and cannot be negative")


def require_tier(values: dict[str, float], place: str) -> None:
    tier = values.get("TIER_N", 0)
    if tier < 1 or tier != int(tier):
        raise UsageError(f"{place}: TIER_N should be there, and be a whole number above zero")


def shortfall(block: dict[str, float], from_script: bool = False) -> str | None:
    """Returns the reason why the block cannot count as a sample, if its own figures give one."""
    if block.get("FAILED"):
        return f"{block['FAILED']:g} jobs failed"
    if not from_script and "HARNESS_CPU_S" in block and "FAILED" in block:
        # The driver wrote this block, and its scenario may cancel some jobs or set their number.
        ended = block.get("COMPLETED", 0) + block.get("CANCELLED", 0)
        accepted = block.get("ACCEPTED", block["TIER_N"])
        return None if ended == accepted else f"{ended:g} of {accepted:g} jobs ended as intended"
    for key in ("ACCEPTED", "COMPLETED"):
        if block.get(key, block["TIER_N"]) != block["TIER_N"]:
            return f"{block[key]:g} jobs were {key.lower()}, not {block['TIER_N']:g}"
    if block.get("NONCOMPLETED_SAMPLED"):
        return f"{block['NONCOMPLETED_SAMPLED']:g} of the sampled jobs did not complete"
    return None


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
