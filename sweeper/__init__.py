"""Did this build of a batch scheduler get slower, where, and how sure are we?

The names in `__all__` are the Python API. Every other module and name is internal.
"""

import importlib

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


def __getattr__(name: str) -> object:
    # The API is imported on first use, so that `sweeper --help` starts quickly. Type checkers read __init__.pyi.
    if name in __all__:
        return getattr(importlib.import_module("sweeper.api"), name)
    raise AttributeError(f"module 'sweeper' has no attribute {name!r}")
