"""This package holds what every other needs: errors, interrupts, and the reading of users' files and values."""

from collections.abc import Callable

__version__ = "0.1.0"

Say = Callable[[str], None]  # Such a function shows a line of progress.
