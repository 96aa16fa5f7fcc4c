"""Gathers each setting's value: flags beat variables, which beat sweeper.toml."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ..analysis.rules import Rules
from ..base import values
from ..base.errors import UsageError
from ..base.options import BUILDS, FILES, FLAGS, MERGED, PATHS, Options, flag_of, variable_of
from ..base.textfile import read_toml
from ..base.validation import Strict, validated
from ..builds.references import is_pr_base, is_remote, split_label

CONFIG_FILE = Path("sweeper.toml")

G = TypeVar("G", bound=Strict)


class Settings(Options, Rules):
    """Only the commands, the API and the planner see this. The rest are handed one of its groups."""

    schedulers: dict[str, dict[str, Any]] = {}  # Like `metrics`, this table is only in sweeper.toml.
    _config: Path = CONFIG_FILE
    _not_flags: list[str] = []

    def only(self, group: type[G]) -> G:
        return group.model_construct(**{name: getattr(self, name) for name in group.model_fields})

    def without(self, names: Collection[str]) -> "Settings":
        return self.model_copy(update={name: getattr(Settings(), name) for name in names})

    @property
    def config(self) -> Path:
        return self._config

    @property
    def not_given_as_flags(self) -> list[str]:
        """These are the keys and variables in force, as in "tiers in sweeper.toml" and "SWEEPER_HOSTS"."""
        return self._not_flags

    @property
    def files(self) -> list[Path]:
        return [self._config, *self.site_file, *filter(None, (getattr(self, name) for name in FILES))]


def of_command(flags: Mapping[str, object]) -> Settings:
    """A file for which the command has no flag is not read, so it need not exist."""
    return gather(flags, unused=[name for name in FILES if name not in flags])


def gather(
    flags: Mapping[str, object],
    environment: Mapping[str, str] = os.environ,
    unused: Collection[str] = (),
    written: Callable[[str], str] = flag_of,
) -> Settings:
    """A flag that was not given is None or absent, and "config" names the TOML file. `written` names one in errors."""
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    config = values.local_path(str(given.pop("config", None) or environment.get("SWEEPER_CONFIG") or CONFIG_FILE))
    from_variables = {name.removeprefix("SWEEPER_").lower(): text for name, text in variables(environment).items()}
    from_variables = {name: text for name, text in from_variables.items() if name not in unused}
    layers = [
        _from_file(config, unused) if config != CONFIG_FILE or config.exists() else Settings(),
        validated(Settings, from_variables, variable_of),
        validated(Settings, given, lambda key: written(key.partition(".")[0])),
    ]
    merged = _merged(layers)
    settings = Settings().model_copy(update=merged)
    settings._config = config
    unbeaten = merged.keys() - given.keys()
    settings._not_flags = [variable_of(name) for name in from_variables if name in unbeaten]
    if keys := sorted(unbeaten - from_variables.keys()):
        settings._not_flags.append(f"{', '.join(keys)} in {config}")
    return settings


def _merged(layers: list[Settings]) -> dict[str, Any]:
    """Each layer beats those before it."""
    merged: dict[str, Any] = {}
    for layer in layers:
        given = {name: getattr(layer, name) for name in layer.model_fields_set}
        for name in given.keys() & FLAGS.keys():
            for displaced in FLAGS[name].displaces:
                merged.pop(displaced, None)
            if MERGED in FLAGS[name].traits:
                given[name] = merged.get(name, {}) | given[name]
        merged |= given
    return merged


def variables(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {name: environment[name] for name in map(variable_of, FLAGS) if environment.get(name)}


def _from_file(path: Path, unused: Collection[str]) -> Settings:
    """Paths in the file are relative to the file."""
    written = read_toml(path)
    for key in written:
        if "-" in key and key.replace("-", "_") in written:
            raise UsageError(f"{path}: {key} and {key.replace('-', '_')} are one setting; remove one of them")
    table = {name: value for key, value in written.items() if (name := key.replace("-", "_")) not in unused}
    if path.parent != Path():
        table = {name: _relative_to(path.parent, name, value) for name, value in table.items()}
    return validated(Settings, table, str(path))


def _relative_to(folder: Path, name: str, value: object) -> object:
    if name in BUILDS:
        return [_build_in(folder, each) for each in value] if isinstance(value, list) else _build_in(folder, value)
    if name in PATHS and isinstance(value, list):
        return [_relative_to(folder, name, each) for each in value]
    is_path = name in PATHS and (name != "scenario" or "." in str(value))  # A built-in scenario's name has no dot.
    return str(folder / values.local_path(value)) if is_path and isinstance(value, str) else value


def _build_in(folder: Path, reference: object) -> object:
    if not isinstance(reference, str):
        return reference
    label, source = split_label(reference)
    if is_remote(source) or is_pr_base(source, folder):
        return reference
    path = folder / values.local_path(source)
    return f"{label}={path}" if label else str(path)
