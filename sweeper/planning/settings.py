"""Every setting, and where its value comes from: flags beat variables, which beat sweeper.toml."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from ..analysis.rules import Rules
from ..base import values
from ..base.errors import UsageError
from ..base.options import FailureOptions, HostOptions, LoadOptions, SourceOptions
from ..base.textfile import read_toml
from ..base.validation import Strict, validated
from ..builds.references import is_pr_base, is_remote, split_label

CONFIG_FILE = Path("sweeper.toml")
# Set at two levels, these combine key by key.
MERGED = ("set", "baseline_set", "candidate_set", "address", "threshold")
# These name files that are read, and must exist.
FILES = ("script", "trace", "scheduler_config", "ssh_config", "identity", "limits")
# Given at a higher level, the first of these displaces the second.
DISPLACES = {
    "build": ("baseline", "candidate"),
    **dict.fromkeys(("baseline", "candidate"), ("build",)),
    "budget": ("repeat", "max_repeat"),
    **dict.fromkeys(("repeat", "max_repeat"), ("budget",)),
}


G = TypeVar("G", bound=Strict)


class Settings(HostOptions, LoadOptions, FailureOptions, SourceOptions, Rules):
    """Only the commands, the API and the planner see this. The rest are handed one of its groups."""

    # What to measure.
    tiers: values.Tiers = []
    repeat: int | None = Field(default=None, ge=1, le=1000)
    max_repeat: int | None = Field(default=None, ge=2, le=1000)
    budget: values.Duration | None = None
    scenario: str = "burst"
    capacity: Literal["cpus", "devices"] | None = None
    trace: values.ExistingFile | None = None
    speedup: float | None = Field(default=None, ge=0.001)
    script: values.ExistingFile | None = None
    # What to deploy.
    scheduler: str | None = None
    build: str | None = None
    baseline: str | None = None
    candidate: str | list[str] | None = None
    scheduler_config: values.ExistingFile | None = None
    set: values.SchedulerSettings = {}
    baseline_set: values.SchedulerSettings = {}
    candidate_set: values.SchedulerSettings = {}
    vary: values.Varied = {}
    slots: int | None = Field(default=None, ge=1, le=10_000)
    nodes: int | None = Field(default=None, ge=1, le=10_000)
    warm: bool = False
    apart: bool = False
    profile: bool | None = None
    allow_unauthenticated: bool = False
    existing: bool = False
    yes: bool = False
    partition: str | None = None
    account: str | None = None
    submit_arg: values.Arguments = []
    # The results.
    out: values.LocalPath | None = None
    resume: bool = False
    comment_on: int | None = Field(default=None, ge=1)
    # Only in sweeper.toml.
    schedulers: dict[str, dict[str, Any]] = {}
    _config: Path = CONFIG_FILE
    _written_as: dict[str, str] = {}  # By flag, the key or variable that stood in for it.

    def only(self, group: type[G]) -> G:
        return group.model_construct(**{name: getattr(self, name) for name in group.model_fields})

    def without(self, names: Collection[str]) -> "Settings":
        return self.model_copy(update={name: getattr(Settings(), name) for name in names})

    @contextlib.contextmanager
    def naming_sources(self) -> Iterator[None]:
        """Refusals speak of flags, so this adds where the user set those that were not given as flags."""
        try:
            yield
        except UsageError as error:
            flags = dict.fromkeys(re.findall(r"--[a-z][a-z-]*", str(error)))
            if sources := [self._written_as[flag] for flag in flags if flag in self._written_as]:
                raise UsageError(f"{error} (set by {' and '.join(sources)})") from None
            raise

    @property
    def candidates(self) -> list[str]:
        return [self.candidate] if isinstance(self.candidate, str) else self.candidate or []

    @property
    def config(self) -> Path:
        return self._config

    @property
    def files(self) -> list[Path]:
        return [self._config, *filter(None, (getattr(self, name) for name in FILES))]


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def of_command(flags: Mapping[str, object]) -> Settings:
    """A file for which the command has no flag is not read, so it need not exist."""
    return gather(flags, unused=[name for name in FILES if name not in flags])


def gather(
    flags: Mapping[str, object],
    environment: Mapping[str, str] = os.environ,
    unused: Collection[str] = (),
    written: Callable[[str], str] = flag_of,
) -> Settings:
    """`flags` holds None, or nothing, for those not given. Its "config" names the TOML file.

    `written` gives one of them its name in an error.
    """
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    config = values.local_path(str(given.pop("config", None) or environment.get("SWEEPER_CONFIG") or CONFIG_FILE))
    from_variables = {name.removeprefix("SWEEPER_").lower(): text for name, text in variables(environment).items()}
    from_variables = {name: text for name, text in from_variables.items() if name not in unused}
    layers = [
        _from_file(config, unused) if config != CONFIG_FILE or config.exists() else Settings(),
        validated(Settings, from_variables, lambda key: f"SWEEPER_{key.upper()}"),
        validated(Settings, given, lambda key: written(key.partition(".")[0])),
    ]
    merged: dict[str, Any] = {}
    for layer in layers:
        for name in layer.model_fields_set:
            for displaced in set(DISPLACES.get(name, ())) - layer.model_fields_set:
                merged.pop(displaced, None)
            value = getattr(layer, name)
            merged[name] = {**merged.get(name, {}), **value} if name in MERGED else value
    settings = Settings().model_copy(update=merged)
    sources = {name: f"{name} in {config}" for name in layers[0].model_fields_set}
    sources |= {name: f"SWEEPER_{name.upper()}" for name in from_variables}
    settings._config = config
    settings._written_as = {
        flag_of(name): text for name, text in sources.items() if name in merged.keys() - given.keys()
    }
    return settings


def variables(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The SWEEPER_* variables that are set and are settings."""
    names = (f"SWEEPER_{name.upper()}" for name in Settings.model_fields if name not in ("metrics", "schedulers"))
    return {name: environment[name] for name in names if environment.get(name)}


def _from_file(path: Path, unused: Collection[str]) -> Settings:
    """Paths in the file are relative to the file."""
    written = read_toml(path)
    for key in (key for key in written if "-" in key and key.replace("-", "_") in written):
        raise UsageError(f"{path}: {key} and {key.replace('-', '_')} are one setting; remove one of them")
    table = {name: value for key, value in written.items() if (name := key.replace("-", "_")) not in unused}
    for key, value in table.items() if path.parent != Path() else ():
        if key in ("build", "baseline", "candidate"):
            each = [_beside(path, item) for item in (value if isinstance(value, list) else [value])]
            table[key] = each if isinstance(value, list) else each[0]
        elif isinstance(value, str) and (key in (*FILES, "out") or (key == "scenario" and "." in value)):
            table[key] = str(path.parent / values.local_path(value))
    return validated(Settings, table, str(path))


def _beside(config: Path, reference: object) -> object:
    if not isinstance(reference, str):
        return reference
    label, source = split_label(reference)
    if is_remote(source) or is_pr_base(source, config.parent):
        return reference
    return f"{label}=" * bool(label) + str(config.parent / values.local_path(source))
