"""What was not measured is left out of the KEY=VALUE block, and never written as zero."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

BEGIN = "-----BEGIN SWEEPER BLOCK-----"
END = "-----END SWEEPER BLOCK-----"


def nearest_rank(ordered: Sequence[float], percent: int) -> float:
    return ordered[max(0, (len(ordered) * percent + 99) // 100 - 1)]


def key_part(name: str) -> str:
    """`SubmitJob` becomes SUBMIT_JOB, and `kube-scheduler` becomes KUBE_SCHEDULER."""
    return re.sub(r"[^A-Z0-9]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).upper()).strip("_")


class Block:
    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, key: str, value: float | str | None) -> None:
        if value is not None:
            self._lines.append(f"{key}={value if isinstance(value, str) else _number(value)}")

    def add_ratio(self, key: str, amount: float | None, over: float | None) -> None:
        if amount is not None and over is not None and over > 0:
            self.add(key, amount / over)

    def add_spread(self, key: str, values: Iterable[float | None], mean: bool = False) -> None:
        """Percentiles are taken over all of the values, and are left out if even one is unknown."""
        given = list(values)
        ordered = sorted(value for value in given if value is not None)
        if not ordered or len(ordered) < len(given):
            return
        points = "/".join(_number(nearest_rank(ordered, percent)) for percent in (0, 50, 95, 99, 100))
        self._lines.append(f"{key} min/p50/p95/p99/max={points}")
        if mean:
            stem, _, unit = key.rpartition("_")
            self.add(f"{stem}_MEAN_{unit}", sum(ordered) / len(ordered))

    def __str__(self) -> str:
        return "\n".join([BEGIN, *self._lines, END])


def _number(value: float) -> str:
    return f"{value:.3f}".rstrip("0").rstrip(".")
