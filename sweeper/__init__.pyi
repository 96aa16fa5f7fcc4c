from .api import Comparison, Results, SweeperError, Trial, bisect, capacity, compare, history, load, render, run
from .base import __version__ as __version__

__all__ = [
    "Comparison",
    "Results",
    "SweeperError",
    "Trial",
    "bisect",
    "capacity",
    "compare",
    "history",
    "load",
    "render",
    "run",
]
