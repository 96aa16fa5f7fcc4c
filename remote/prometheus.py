from __future__ import annotations

import math
import re
from collections.abc import Iterator

SAMPLE = re.compile(r"^([a-zA-Z_:][\w:]*)(?:\{(.*)\})?[ \t]+(\S+)", re.MULTILINE)
LABEL = re.compile(r'\b(\w+)="((?:[^"\\]|\\.)*)"')


def samples(text: str, name: str) -> Iterator[tuple[dict[str, str], float]]:
    for line in text.splitlines():
        found = SAMPLE.match(line) if line.startswith(name) else None
        if found and found[1] == name and math.isfinite(_number(found[3])):
            yield dict(LABEL.findall(found[2] or "")), float(found[3])


def _number(text: str) -> float:
    """NaN for what is none, as in an answer that was cut off."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def total(text: str, selector: str) -> float | None:
    """The selector is `name` or `name{label="value"}`."""
    name, _, labels = selector.partition("{")
    wanted = set(LABEL.findall(labels))
    values = [value for found, value in samples(text, name.strip()) if wanted <= set(found.items())]
    return sum(values) if values else None
