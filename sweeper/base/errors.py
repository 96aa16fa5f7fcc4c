"""Errors that are reported to the user as a message, and the exit codes."""

import difflib
from collections.abc import Iterable

GATE_FAILED = 1
BAD_USAGE = 2
NOT_MEASURED = 3
INTERRUPTED = 130


class SweeperError(Exception):
    """Something could not be measured or read. `exit_code` is what the command would exit with."""

    exit_code = NOT_MEASURED


class UsageError(SweeperError):
    """Bad usage, config or input file."""

    exit_code = BAD_USAGE


class ConnectionLost(SweeperError):
    """An SSH connection failed in a way that a new one may not."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
