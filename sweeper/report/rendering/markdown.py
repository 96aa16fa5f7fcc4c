"""Renders a Document as GitHub's markdown, short enough for a comment."""

import html
import re
from dataclasses import replace

import jinja2
from tabulate import tabulate

from ..document import Block, Code, Document, Listing, Paragraph, Section, Strong, Table, Text

# GitHub's limit is 65,536 characters. The rest is room for the marker of a posted comment.
LONGEST_BYTES = 65_000
ICONS = {"regressed": "🔴", "failed": "🔴", "inconclusive": "🟡", "improved": "🟢", "unchanged": "🟢", "ok": "🟢"}
CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
TOO_LONG = "Some detail was left out to fit a GitHub comment; `sweeper report --format html` has all of it."


def render(document: Document, fit: bool = True) -> str:
    """With `fit`, detail is dropped until the text fits a comment. The headline always stays."""
    document = replace(document, sections=[section for section in document.sections if not section.page_only])
    text = _render(document, "")
    tables = [block for section in document.sections for block in section.blocks if isinstance(block, Table)]
    rows = max((len(table.rows) for table in tables), default=0)
    least = 0
    while fit and len(text.encode()) > LONGEST_BYTES:
        if least < 3:
            least += 1
        elif rows:
            rows //= 2
        else:
            return _render(Document(document.headline, document.tone), TOO_LONG)
        kept = [_shortened(section, rows) for section in document.sections if section.importance >= least]
        text = _render(replace(document, sections=kept, warnings=document.warnings[:20]), TOO_LONG)
    return text


def _shortened(section: Section, most_rows: int) -> Section:
    def shorten(table: Table) -> Table:
        if len(table.rows) <= most_rows:
            return table
        emphasised_first = sorted(table.rows, key=lambda row: not any(isinstance(cell, Strong) for cell in row))
        return replace(table, rows=emphasised_first[:most_rows])

    return replace(section, blocks=[shorten(block) if isinstance(block, Table) else block for block in section.blocks])


def _render(document: Document, footnote: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sweeper.report", "rendering"), trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "inline": _inline,
        "block": _block,
        "html": lambda text: _unmentioned(html.escape(_one_line(text))),
    }
    template = environment.get_template("report.md.j2")
    return template.render(document=document, icon=ICONS.get(document.tone), footnote=footnote).strip() + "\n"


def _one_line(text: str) -> str:
    return re.sub(r"\s", " ", CONTROL.sub("", text))


def _unmentioned(text: str) -> str:
    """GitHub finds @mentions and #references after rendering, so no escape helps; a zero-width space does."""
    return re.sub(r"(@|(?<!&)#)(?=\S)", "\\1\u200b", text)


def _inline(text: Text) -> str:
    if not isinstance(text, str):
        return "".join(map(_inline, text))
    plain = _one_line(text)
    if isinstance(text, Code):
        plain = plain[:500]
        if re.fullmatch(r"[^`|\\]*", plain):
            return f"`{plain}`" if plain.strip() else ""
        return "<code>" + re.sub(r"[!-/:-@\[-`{-~]", lambda found: f"&#{ord(found[0])};", plain) + "</code>"
    escaped = re.sub(r"[\\`*\[\]|~$&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)
    escaped = _unmentioned(escaped).replace("<", "&lt;").replace(">", "&gt;")
    return f"**{escaped}**" if isinstance(text, Strong) else escaped


def _block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return _inline(block.text)
    if isinstance(block, Listing):
        fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", block.text)), default=0))
        return f"{fence}text\n{CONTROL.sub('', block.text)}\n{fence}"
    assert isinstance(block, Table)
    rows = [[_inline(cell) for cell in row] for row in block.rows] or [[""] * len(block.headers)]
    return tabulate(
        rows, [_inline(header) for header in block.headers], "pipe", disable_numparse=True, colalign=block.sides
    )
