"""This is the first code to run on a host. It starts the agent from sources that came over the SSH channel.

Nothing is written to disk first, so a host with a full or read-only disk can still say so.
Old Pythons must be able to parse this file, or they could not report their version.
"""

import importlib
import sys
import types
from importlib.machinery import ModuleSpec


class SourceImporter:
    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        stem = name.replace(".", "/")
        for path, is_package in ((stem + "/__init__.py", True), (stem + ".py", False)):
            if path in self.sources:
                return ModuleSpec(name, self, origin=path, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        path = str(module.__spec__.origin)  # type: ignore[union-attr]
        exec(compile(self.sources[path], path, "exec"), module.__dict__)


def boot(sources: "dict[str, str]") -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("its Python is " + sys.version.split()[0] + ", and 3.9 or later is needed")
    sys.meta_path.insert(0, SourceImporter(sources))
    importlib.import_module("remote.linux").never_stay_stopped()  # This is first, since the rest compiles slowly.
    importlib.import_module("remote.agent.server").serve(sources)
