"""A build depends on its commit, and on the command, the files that it names, the toolchain and the variables."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess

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
    found |= {f"${name}": value for name, value in env.items() if not OF_THE_SESSION.fullmatch(name)}
    found |= {line.split()[0]: _output_of(line.split(), env) for line in TOOLCHAIN}
    for path in _files_named(" ".join([command, env.get("CC", ""), env.get("CXX", "")])):
        found[path] = f"{os.path.getsize(path)} {os.path.getmtime(path)}"
    found["the submodules that are left out"] = " ".join(re.findall(r"(?m)^submodule\..*=none$", git("config", "-l")))
    return {name: hashlib.sha256(os.fsencode(text)).hexdigest() for name, text in sorted(found.items())}


def _output_of(argv: list[str], env: dict[str, str]) -> str:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            argv, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=TOOL_PATIENCE_S
        )
        return os.fsdecode(done.stdout)
    return ""


def _files_named(command: str) -> list[str]:
    """Returns the programs and files outside the commit that a shell command names, but for those that it writes."""
    read = re.sub(r"(>+|\btee( -a)?)\s*\S+", " ", os.path.expandvars(command))
    words = map(os.path.expanduser, re.findall(r"""[^\s"'=;&|<()]+""", read))
    paths = (word if "/" in word else shutil.which(word) or "" for word in words)
    return [path for path in paths if os.path.isabs(path) and os.path.isfile(path)]
