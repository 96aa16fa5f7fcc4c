"""What every other package needs: errors, interrupts, and reading users' files and values."""

from collections.abc import Callable

__version__ = "0.1.0"

Say = Callable[[str], None]  # Shows a line of progress.
