import statistics

from ..results.metrics import Metric

ABSENT = "n/a"


def number(value: float | None) -> str:
    """Gives three significant digits or a whole number, and never an exponent for an everyday size."""
    if value is None:
        return ABSENT
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:#.3g}".rstrip(".")


def percent(value: float) -> str:
    return f"{value:+,.0f}%" if abs(value) >= 10 else f"{value:+.1f}%".replace("-0.0", "+0.0")


def titled(metric: Metric) -> str:
    return f"{metric.title} ({metric.unit})" if metric.unit else metric.title


def summary(values: list[float]) -> str:
    """Gives the median, with the range if trials differ."""
    if not values:
        return ABSENT
    middle, low, high = map(number, (statistics.median(values), min(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    if not minutes:
        return f"{rest} s"
    return f"{minutes} min {rest:02} s" if rest else f"{minutes} min"
