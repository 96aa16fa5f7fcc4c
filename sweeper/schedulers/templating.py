import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import jinja2

from ..base.errors import UsageError


def render(template: str, context: Mapping[str, object], source: str) -> str:
    try:
        compiled = jinja2.Template(template, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
        return str(compiled.render(context))
    except Exception as error:  # A template can raise whatever an expression can.
        raise UsageError(f"{source}: bad template: {error}") from None


def render_beside(module: str, name: str, **context: object) -> str:
    """Renders one of sweeper's own templates, which lies beside the module whose `__file__` is given."""
    return render(Path(module).with_name(name).read_text(encoding="utf-8"), context, name)


def command_argv(command: str, context: Mapping[str, object], source: str) -> list[str]:
    """Splits into words before filling in, so that a value stays one word whatever it holds."""
    if re.search(r"\{%-?\s*(if|for|set)\b", command):
        raise UsageError(f"{source}: a command takes {{{{ expressions }}}}, and no {{% statements %}}: {command!r}")
    expressions: list[str] = []

    def hide(found: re.Match[str]) -> str:
        expressions.append(found[0])
        return "\0"

    try:
        words = shlex.split(re.sub(r"\{\{.*?\}\}", hide, command))
    except ValueError as error:
        raise UsageError(f"{source}: cannot split {command!r} into words: {error}") from None
    if not words:
        raise UsageError(f"{source}: a command is empty")
    return [re.sub("\0", lambda _: render(expressions.pop(0), context, source), word) for word in words]


def require_inside(names: Mapping[str, str], source: str) -> None:
    for path in map(PurePosixPath, names):
        if path.is_absolute() or ".." in path.parts:
            raise UsageError(f"{source}: {path} should be a path inside the cluster's directory")
