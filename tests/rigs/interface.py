"""Lists the names that a program can rely on, which are those that the user docs show.

`python -m tests.rigs.interface` prints them. What a release printed is kept in tests/fixtures/released.
"""

import inspect
import json
import re
import typing
from pathlib import Path

import click
from pydantic import BaseModel

import sweeper
from sweeper.cli import main
from sweeper.planning.settings import Settings
from sweeper.results import metrics
from sweeper.scenarios import BUILT_IN
from sweeper.scenarios.model import Scenario
from sweeper.schedulers.described import Description
from sweeper.schedulers.kubernetes.addon import Options

ROOT = Path(sweeper.__file__).parents[1]


def commands():
    """A flag that several commands share counts for the first, and for each other that the docs show it with."""
    context, seen = click.Context(main), set()
    for name in main.list_commands(context):
        yield "commands", name, [name]
        for option in main.resolve_command(context, [name])[1].params:
            if isinstance(option, click.Option):
                for flag in option.opts + option.secondary_opts:
                    word = f"{name} {flag}" if flag in seen else flag
                    seen.add(flag)
                    yield f"sweeper {name}", flag if option.is_flag else f"{flag}=", [word]
                    for choice in getattr(option.type, "choices", ()):
                        yield f"sweeper {name}", f"{flag}={choice}", [word, choice]


def files():
    for name in Settings.model_fields:
        yield "sweeper.toml", name, [name]
    for name in BUILT_IN:
        yield "built-in scenarios", name, [name]
    for kind, model in (("scenario", Scenario), ("scheduler", Description), ("kubernetes", Options)):
        for *_, key in _key_paths(model):
            yield f"keys of a {kind} table", key, [key]


def python_api():
    for name in sweeper.__all__:
        yield "sweeper.__all__", name, [name]
        if inspect.isfunction(function := getattr(sweeper, name)):
            for position, each in enumerate(inspect.signature(function).parameters.values()):
                if each.kind == each.POSITIONAL_OR_KEYWORD:
                    yield f"sweeper.{name}()", f"{each.name} at {position}", [each.name]
                elif each.kind == each.KEYWORD_ONLY:
                    yield f"sweeper.{name}()", each.name, [each.name]
    for name in ("compare", "bisect", "capacity", "history"):
        for path in _key_paths(typing.get_type_hints(getattr(sweeper, name))["return"]):
            yield f"what {name} returns", ".".join(path), path


def results():
    for path in _key_paths(sweeper.Results):
        if path[0] != "profiled" or len(path) == 1:  # Its entries are trials too.
            yield "results.json", ".".join(path), []  # The schema in docs/ shows them all.
    for metric in metrics.TABLE:
        yield "metrics", f"{metric.name} [{metric.unit}] {metric.better}", []  # docs/metrics.md shows them all.


def _key_paths(annotation, within=()):
    if typing.get_origin(annotation) or not (inspect.isclass(annotation) and issubclass(annotation, BaseModel)):
        for argument in typing.get_args(annotation):
            yield from _key_paths(argument, within)
    elif annotation not in within:  # A model may hold itself.
        for name in annotation.model_computed_fields:
            yield [name]
        for name, field in annotation.model_fields.items():
            yield [field.alias or name]
            for path in _key_paths(field.annotation, (*within, annotation)):
                yield [field.alias or name, *path]


def describe(is_shown=lambda word: True):
    """Each part yields a group, a name in it, and the words that the docs must have for that name to count."""
    groups = {}
    for part in (commands, files, python_api, results):
        for group, name, words in part():
            if all(map(is_shown, words)):
                groups.setdefault(group, {})[name] = None
    return {group: list(names) for group, names in groups.items()}


def words_in_the_docs():
    """A word counts if it is in an example or is set as code. A flag that is shown also shows its key."""
    pages = [page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if page.name != "development.md"]
    code = [span for page in pages for span in re.findall(r"```.*?```|`[^`\n]+`", page.read_text(), re.DOTALL)]
    code += [file.read_text() for file in ROOT.glob("examples/**/*.*") if file.suffix != ".pyc"]
    words = set(re.findall(r"[\w-]+", " ".join(code)))
    for command, rest in re.findall(r"sweeper (\w+)(.*)", "\n".join(code)):
        words |= {f"{command} {flag}" for flag in re.findall(r"--[\w-]+", rest)}
    return words | {word[2:].replace("-", "_") for word in words if word.startswith("--")}


if __name__ == "__main__":
    shown = describe(words_in_the_docs().__contains__)
    print("{\n" + ",\n".join(f" {json.dumps(group)}: {json.dumps(names)}" for group, names in shown.items()) + "\n}")
