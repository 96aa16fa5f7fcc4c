from .api import Comparison, Results, SweeperError, Trial, compare, load, run
from .base import __version__ as __version__

__all__ = ["Comparison", "Results", "SweeperError", "Trial", "compare", "load", "run"]
