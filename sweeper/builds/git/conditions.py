"""A build depends on its commit, and on the command, the files that it names, the toolchain and the variables."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from .repository import git, neutral_environment

# A wrapper such as ccache or rustup stays the same while the compiler behind it changes, so each tool is asked.
TOOLCHAIN = (
    *(f"{tool} --version" for tool in ("cc", "c++", "gcc", "g++", "clang", "as", "ld", "rustc", "cargo")),
    *("go version", "dpkg-query --show *-dev", "rpm --query --all *-devel"),
)
TOOL_PATIENCE_S = 60
# A makefile can read any variable, so all of them count but these, which describe the login, the terminal or a CI run.
OF_THE_SESSION = re.compile(
    r"_|SHLVL|DISPLAY|XAUTHORITY|COLUMNS|LINES|STY|MAIL|PS\d|(NO_|FORCE_|LS_)?COLORS?|INVOCATION_ID|JOURNAL_STREAM|"
    r"(SWEEPER|SSH|GPG|GIT|GH|GITHUB|RUNNER|ACTIONS|CI|SUDO|XDG|DBUS|SYSTEMD|WAYLAND|GNOME|KONSOLE|KITTY|VSCODE|PYTEST)_.*|"
    r"(TMUX|WINDOW|KRB5).*|.*(TERM|TOKEN|SECRET|PASSWORD|SESSION).*"
)


def current(command: str) -> dict[str, str]:
    """Returns a hash of each condition by its name, so that no variable's value is stored."""
    env = neutral_environment()
    found = {"--build-command": command, "the current folder": git("rev-parse", "--show-prefix")}
    named = re.findall(r"\$\{?(?!SWEEPER_PREFIX)(\w+)", command)
    found |= {f"${name}": value for name, value in env.items() if name in named or not OF_THE_SESSION.fullmatch(name)}
    found |= {line.split()[0]: _output_of(line.split(), env) for line in TOOLCHAIN}
    written = products(command)
    found |= {path: state for path, state in _files_named(command).items() if path not in written}
    found["the submodules that are left out"] = " ".join(re.findall(r"(?m)^submodule\..*=none$", git("config", "-l")))
    return {name: hashlib.sha256(os.fsencode(text)).hexdigest() for name, text in sorted(found.items())}


def products(command: str) -> list[str]:
    """Returns the files that the command names and has been seen to write. They are no conditions of a build."""
    record = _record_of_products(command)
    return os.fsdecode(record.read_bytes()).split("\0") if record.exists() else []


@contextlib.contextmanager
def noting_products(command: str) -> Iterator[None]:
    before = _files_named(command)
    try:
        yield
    finally:
        with _record_of_products(command).open("ab") as record:
            for path in {path for path, _ in _files_named(command).items() - before.items()} - set(products(command)):
                record.write(os.fsencode(path) + b"\0")


def _record_of_products(command: str) -> Path:
    name = hashlib.sha256(os.fsencode(command)).hexdigest()[:12]
    return platformdirs.user_cache_path("sweeper") / "commits" / f"{name}.products"


def _output_of(argv: list[str], env: dict[str, str]) -> str:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            argv, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=TOOL_PATIENCE_S
        )
        return os.fsdecode(done.stdout)
    return ""


def _files_named(command: str) -> dict[str, str]:
    """Returns the size and time of each program and file outside the commit that the command or $CC or $CXX names."""
    words = re.findall(r"""[^\s"'=;&|<>()]+""", os.path.expandvars(f"{command} $CC $CXX"))
    paths = (word if "/" in word else shutil.which(word) or "" for word in map(os.path.expanduser, words))
    files = (path for path in paths if os.path.isabs(path) and os.path.isfile(path))
    return {path: f"{os.path.getsize(path)} {os.path.getmtime(path)}" for path in files}
