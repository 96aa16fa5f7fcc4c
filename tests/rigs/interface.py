"""Describes all that a program can rely on, as one flat table.

`python -m tests.rigs.interface` prints it. What a release printed is kept in tests/fixtures/released.
"""

import inspect
import json
import tempfile
import tomllib
from pathlib import Path

import click
from click.testing import CliRunner

import sweeper
from sweeper.cli import main
from sweeper.github import workflow
from sweeper.planning.settings import gather
from sweeper.results import metrics
from sweeper.scenarios import BUILT_IN
from sweeper.scenarios.model import Scenario
from sweeper.schedulers.described import Description
from sweeper.schedulers.kubernetes.addon import Options

from .program import FIXTURES

EVERY_KEY = FIXTURES / "released/every-key.toml"
WORKFLOW_VARIABLES = {
    **{f"PERF_{name}": name.lower() for name in ("HOSTS", "SSH_USER", "SSH_KEY", "KNOWN_HOSTS", "BASELINE", "OUT")},
    **{f"PERF_{name}": name.lower() for name in ("TIERS", "PARALLEL", "REPEAT", "MAX_REPEAT", "THRESHOLD")},
    **{f"PERF_{name}": name.lower() for name in ("CI_WORKFLOW", "ARTIFACT", "ASSET")},
    **{"PERF_PR": "382@abc1234", "PERF_FAIL_ON_REGRESSION": "true", "GITHUB_REPOSITORY": "o/r"},
}


def commands():
    context = click.Context(main)
    for name, command in [
        ("", main),
        *((name, main.resolve_command(context, [name])[1]) for name in main.list_commands(context)),
    ]:
        yield f"command {name}", True
        for parameter in command.params:
            for flag in parameter.opts:
                form = "switch" if getattr(parameter, "is_flag", False) else "value"
                traits = ["repeats"] * parameter.multiple + ["required"] * parameter.required
                yield f"command {name} {flag}", " ".join([form, *traits, *filter(None, [parameter.envvar])])
                for choice in getattr(parameter.type, "choices", ()):
                    yield f"command {name} {flag} {choice}", True


def settings():
    table = tomllib.loads(EVERY_KEY.read_text())
    defaults = gather({"config": "/dev/null"}, {}).model_dump(mode="json")
    Path("every-key.toml").write_text(EVERY_KEY.read_text())
    from_file = gather({}, {"SWEEPER_CONFIG": "every-key.toml"}).model_dump(mode="json")
    for key, value in table.items():
        yield f"key {key}", {"default": defaults[key], "read as": from_file[key]}
        if not isinstance(value, dict):
            variable = f"SWEEPER_{key.upper()}"
            yield (
                f"variable {variable}",
                gather({"config": "/dev/null"}, {variable: str(value)}).model_dump(mode="json")[key],
            )
    for name in BUILT_IN:
        yield f"scenario {name}", True
    for kind, model in (("scenario", Scenario), ("scheduler", Description), ("kubernetes", Options)):
        schema = model.model_json_schema()
        for part in (schema, *schema.get("$defs", {}).values()):
            for key in part.get("properties", ()):  # A type that holds itself is only a reference at the top.
                yield f"{kind} key {part['title']}.{key}", True


def python_api():
    for name in sweeper.__all__:
        named = getattr(sweeper, name)
        yield f"api {name}", True
        if inspect.isfunction(named):
            for position, each in enumerate(inspect.signature(named).parameters.values()):
                place = position if each.kind == each.POSITIONAL_OR_KEYWORD else each.kind.name
                yield f"api {name}({each.name})", [place, "required" if each.default is each.empty else each.default]
        elif issubclass(named, Exception):
            yield f"api {name}.exit_code", named.exit_code
        else:
            schema = named.model_json_schema()
            for part in (schema, *schema.get("$defs", {}).values()):
                for key in part.get("properties", ()):  # A type that holds itself is only a reference at the top.
                    yield f"api {part['title']}.{key}", "required" if key in part.get("required", ()) else "optional"


def json_keys():
    def paths(value, path):
        yield path, True
        for key, each in value.items() if isinstance(value, dict) else ():
            yield from paths(each, f"{path}.{key}")
        for each in value if isinstance(value, list) else ():
            yield from paths(each, f"{path}[]")

    Path("limits.toml").write_text('[[limit]]\nmetric = "TOTAL_WALL_S"\nmax = 0')
    for kind, source in (("comparison", "results-v1"), ("sweep", "tier.log")):
        arguments = ["report", str(FIXTURES / source), "--format", "json", "--limits", "limits.toml"]
        yield from paths(json.loads(CliRunner().invoke(main, arguments).stdout), f"json {kind}")


def metric_names():
    for metric in metrics.TABLE:
        yield f"metric {metric.name}", [metric.unit, metric.better]


def workflow_steps():
    for step in ("run", "clean"):
        for word in workflow.arguments(step, WORKFLOW_VARIABLES, Path()):
            yield f"workflow {step} {word}", True


def describe():
    """Writes a few files into the current folder."""
    parts = (commands, settings, python_api, json_keys, metric_names, workflow_steps)
    return json.loads(json.dumps({name: value for part in parts for name, value in part()}))


if __name__ == "__main__":
    import contextlib

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        lines = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in describe().items()]
    print("{\n" + ",\n".join(lines) + "\n}")
