import difflib
import os
import traceback
from collections.abc import Iterable

GATE_FAILED = 1
BAD_USAGE = 2
NOT_MEASURED = 3
INTERRUPTED = 130

LONGEST_LINE = 800


class SweeperError(Exception):
    """Something could not be measured or read. `exit_code` is what the command would exit with."""

    exit_code = NOT_MEASURED

    def __str__(self) -> str:
        return shortened(super().__str__())


class UsageError(SweeperError):
    """The user gave a bad flag, config or input file."""

    exit_code = BAD_USAGE


class ConnectionLost(SweeperError):
    """An SSH connection failed in a way that a new one may not."""


def shortened(message: str) -> str:
    """A message may quote any input. The place is at the start of a line and the advice at its end, so both stay."""
    half = LONGEST_LINE // 2
    lines = message.split("\n")
    return "\n".join(line if len(line) <= LONGEST_LINE else f"{line[: half - 5]} ... {line[-half:]}" for line in lines)


def unexpected(error: Exception) -> str:
    """The message names the innermost calls, for a bug report."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    calls = " > ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    return shortened(f"a bug in sweeper: {type(error).__name__}: {error} ({calls})")


def suggestion(word: str, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
