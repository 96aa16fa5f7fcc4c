from .analysis.comparing.comparison import Comparison
from .api import bisect, capacity, compare, history, load, render, run
from .base import __version__ as __version__
from .base.errors import SweeperError
from .results.model import Results, Trial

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
