"""What every other package needs: errors, interrupts, and reading users' files and values."""

__version__ = "0.1.0"
