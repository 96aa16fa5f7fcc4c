"""Did this build of a batch scheduler get slower, where, and how sure are we?

The names in `__all__` are the Python API. Every other module and name is internal.
"""

from .base import __version__ as __version__

__all__ = ["Comparison", "Results", "SweeperError", "Trial", "compare", "load", "run"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import Comparison, Results, SweeperError, Trial, compare, load, run
else:

    def __getattr__(name):
        # Imported on first use, so that `sweeper --help` does not pay for them.
        if name in __all__:
            from . import api

            return getattr(api, name)
        raise AttributeError(f"module 'sweeper' has no attribute {name!r}")
