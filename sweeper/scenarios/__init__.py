"""A scenario says what is done to the cluster. The built-in ones are the TOML files beside this one."""

from pathlib import Path

from ..base.errors import UsageError, suggestion
from ..base.textfile import read_toml
from ..base.validation import validated
from ..base.values import local_path
from .model import Scenario

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load(name_or_file: str) -> tuple[str, Scenario]:
    path = BUILT_IN.get(name_or_file) or local_path(name_or_file)
    if not path.is_file():
        hint = suggestion(name_or_file, BUILT_IN) or f" ({', '.join(BUILT_IN)})"
        raise UsageError(f"--scenario: '{name_or_file}' is neither a file nor a built-in scenario{hint}")
    return path.stem, validated(Scenario, read_toml(path), str(path))
