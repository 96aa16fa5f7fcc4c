from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator

SAMPLE = re.compile(r"^([a-zA-Z_:][\w:]*)(?:\{(.*)\})?[ \t]+(\S+)", re.MULTILINE)
LABEL = re.compile(r'\b(\w+)="((?:[^"\\]|\\.)*)"')


def samples(text: str, name: str) -> Iterator[tuple[dict[str, str], float]]:
    for line in text.splitlines():
        found = SAMPLE.match(line) if line.startswith(name) else None
        if found and found[1] == name:
            with contextlib.suppress(ValueError):  # An answer that was cut off may end in half a number.
                if math.isfinite(value := float(found[3])):
                    yield dict(LABEL.findall(found[2] or "")), value


def total(text: str, selector: str) -> float | None:
    """The selector is `name` or `name{label="value"}`."""
    name, _, labels = selector.partition("{")
    wanted = set(LABEL.findall(labels))
    values = [value for found, value in samples(text, name.strip()) if wanted <= set(found.items())]
    return sum(values) if values else None
