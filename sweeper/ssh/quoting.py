"""Quotes a command for a login shell that may be sh, tcsh or fish."""

import re

from ..base.errors import UsageError

# Inside single quotes, tcsh still expands ! and fish still reads backslashes.
_OUTSIDE_QUOTES = {"'": "\\'", "!": "\\!", "\\": "\\\\"}


def command_line(argv: list[str]) -> str:
    return " ".join(map(_quote, argv))


def _quote(word: str) -> str:
    if not word.isprintable():
        raise UsageError(f"{word!r} holds a control character, which not every login shell can be given")
    pieces = [piece for piece in re.split(r"(['!\\])", word) if piece]
    return "".join(_OUTSIDE_QUOTES.get(piece, f"'{piece}'") for piece in pieces) or "''"
