"""A Document is a report before it is markdown or HTML. All of its text is plain; the renderers escape it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Code(str):
    """Code marks a name that came from the user."""


class Strong(str):
    pass


Text = str | Sequence[str]


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Table:
    headers: Sequence[Text]
    rows: Sequence[Sequence[Text]]
    alignment: str = ""  # Each letter, l or r, aligns one column. The rest are right-aligned.

    @property
    def sides(self) -> list[str]:
        return ["left" if letter == "l" else "right" for letter in self.alignment.ljust(len(self.headers), "r")]


@dataclass(frozen=True)
class Listing:
    text: str


class Frame(NamedTuple):
    function: str
    depth: int
    left: float  # The left edge and the width are shares of the graph's width.
    width: float
    before_us: float
    after_us: float


@dataclass(frozen=True)
class FlameGraph:
    """A flame graph may stand only in a section that is `page_only`."""

    frames: Sequence[Frame]
    is_differential: bool
    marked: str = ""  # The frames of this function stand out.


Block = Paragraph | Table | Listing | FlameGraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    folded: bool = False
    importance: int = 2  # When the report is too long, the lowest go first.
    page_only: bool = False  # Markdown, which a reviewer reads in a PR, leaves it out.


@dataclass(frozen=True)
class Document:
    headline: Text
    tone: str  # The tone is a verdict, "ok" or "failed".
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
