"""Holds what all charts share. A variant keeps its colour, marker and line style in each of them."""

import io
import math
import warnings
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's colours stay apart under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
STYLES: list[dict[str, Any]] = [
    {"color": COLOURS[at % 7], "marker": "o^sDv"[at % 5], "linestyle": ("-", "--", ":", "-.")[at % 4]}
    for at in range(7 * 5)
]
LOOK: Any = {
    "text.parse_math": False,  # A label with dollar signs is text.
    "svg.fonttype": "none",
    "svg.hashsalt": "sweeper",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
}
WIDTH_IN, COLUMNS = 10, 3


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    figure: Figure

    def png(self) -> bytes:
        return self._saved(format="png", dpi=130)

    def svg(self) -> str:
        text = self._saved(format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))).decode()
        return text[text.index("<svg") :]

    def _saved(self, **options: Any) -> bytes:
        image = io.BytesIO()
        with matplotlib.rc_context(LOOK), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(image, **options)
        return image.getvalue()


def restyled(style: dict[str, Any], **changes: object) -> dict[str, Any]:
    return style | changes


def grid(panels: int, row_height_in: float = 2.6) -> tuple[Figure, list[Axes]]:
    columns = 2 if panels == 4 else min(COLUMNS, panels)
    rows = math.ceil(panels / columns)
    figure = Figure(
        figsize=(WIDTH_IN if columns > 1 else WIDTH_IN * 0.65, rows * row_height_in + 0.4), layout="constrained"
    )
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(panels)]


def add_legend(figure: Figure, entries: list[tuple[str, dict[str, Any]]]) -> None:
    handles = [Line2D([], [], **style) for _, style in entries]
    columns = min(len(entries), 4 if max(len(label) for label, _ in entries) < 16 else 2)
    figure.set_figheight(figure.get_figheight() + 0.2 * ((len(entries) - 1) // columns))
    legend = figure.legend(handles, ["x"] * len(entries), loc="outside upper left", ncols=columns, frameon=False)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label if len(label) <= 40 else label[:39] + "…")  # matplotlib would hide a "_name" set earlier.
