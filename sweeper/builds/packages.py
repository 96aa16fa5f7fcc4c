"""Takes programs from this machine, or else from the distribution's packages, which it unpacks without root."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from ..base import Say
from ..base.errors import SweeperError
from ..remote import protocol
from ..schedulers.programs import Packaged
from . import archives, linking
from .contents import Tree

# glibc belongs to the host: its parts work only with the loader that they came with.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|anl))\.so")
LIBRARY_FOLDERS = ("lib", "lib64", "lib/*-linux-gnu*")


@dataclass(frozen=True)
class Installation:
    root: Path
    programs: dict[str, Path]

    def library_folders(self) -> list[Path]:
        of_programs = [path.parent.parent for path in self.programs.values()]
        prefixes = dict.fromkeys([*of_programs, self.root / "usr", self.root])
        return [folder for prefix in prefixes for pattern in LIBRARY_FOLDERS for folder in prefix.glob(pattern)]

    def environment(self) -> dict[str, str]:
        if self.root == Path("/"):
            return {}
        folders = [each for folder in self.library_folders() for each in (folder, *folder.glob("*/"))]
        return {"LD_LIBRARY_PATH": ":".join(map(str, folders))}

    def find_file(self, patterns: tuple[str, ...]) -> Path | None:
        return next((path for pattern in patterns for path in self.root.glob(pattern)), None)

    def find_library(self, name: str) -> Path | None:
        for folder in self.library_folders():
            if found := list(folder.glob(name)) or list(folder.glob(f"*/{name}")):
                return found[0]
        return None


def obtain(wanted: Packaged, say: Say) -> Installation:
    installed = _look_in(Path("/"), f"{os.environ.get('PATH', '')}:{protocol.SYSTEM_PATH}", wanted)
    if installed:
        return installed
    root = _unpacked(wanted, say)
    unpacked = _look_in(root, ":".join(f"{root}{folder}" for folder in protocol.SYSTEM_PATH.split(":")), wanted)
    if unpacked is None:
        raise SweeperError(f"{root} does not hold {wanted.title}; delete it and try again")
    return unpacked


def as_tree(wanted: Packaged, say: Say) -> Tree:
    """Returns the programs and plugins with the libraries that they need, to run on hosts that have none of them."""
    installation = obtain(wanted, say)
    tree: Tree = {f"bin/{name}": path for name, path in installation.programs.items()}
    tree |= {f"share/{name}": file for name, each in wanted.files.items() if (file := installation.find_file(each))}
    plugins = [plugin for plugin in map(installation.find_library, wanted.plugins) if plugin]
    for plugin in plugins:
        tree |= {f"lib/plugins/{path.name}": path for path in plugin.parent.glob("*.so") if path.is_file()}
    listing = subprocess.run(
        ["ldd", *installation.programs.values(), *plugins],
        env={"PATH": protocol.SYSTEM_PATH, **installation.environment()},
        capture_output=True,
        text=True,
    ).stdout
    for name, path in linking.libraries(listing):
        if not SYSTEM_LIBRARY.match(name) and f"lib/plugins/{name}" not in tree:
            tree[f"lib/{name}"] = Path(path)
    return tree


def _look_in(root: Path, search_path: str, wanted: Packaged) -> Installation | None:
    programs = {}
    for program, names in wanted.programs.items():
        path = next(filter(None, (shutil.which(name, path=search_path) for name in names)), None)
        if path is None:
            return None
        programs[program] = Path(path).resolve()
    installation = Installation(root, programs)
    found = [*map(installation.find_library, wanted.plugins), *map(installation.find_file, wanted.files.values())]
    return installation if all(found) else None


def _unpacked(wanted: Packaged, say: Say) -> Path:
    advice = f"install {wanted.title} on this machine (on Debian and Ubuntu: {' '.join(wanted.packages)})"
    if not shutil.which("apt-get"):
        raise SweeperError(f"{wanted.title} is not installed, and there is no apt-get to fetch it with; {advice}")
    release = platform.freedesktop_os_release()
    system = "-".join([release["ID"], release.get("VERSION_ID", "rolling"), platform.machine()])
    root = platformdirs.user_cache_path("sweeper") / system / wanted.packages[0]
    try:
        if not root.exists():
            root.parent.mkdir(parents=True, exist_ok=True)
            with (root.parent / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not root.exists():
                    say(f"{wanted.title} is not installed. Unpacking {', '.join(wanted.packages)} into {root}, once")
                    _download_and_unpack(wanted.packages, root)
    except subprocess.CalledProcessError as error:
        reason = (error.stderr.strip().splitlines() or ["no message"])[-1]
        raise SweeperError(f"{wanted.title} could not be downloaded ({reason}); {advice}") from error
    except OSError as error:
        raise SweeperError(f"cannot unpack into {root}: {error.strerror}; set XDG_CACHE_HOME, or {advice}") from error
    return root


def _download_and_unpack(packages: tuple[str, ...], root: Path) -> None:
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        for folder in ("lists/partial", "cache/archives/partial"):
            Path(scratch, folder).mkdir(parents=True)
        config = Path(__file__).with_name("apt.conf")
        private = {"Dir::State::Lists": f"{scratch}/lists", "Dir::Cache": f"{scratch}/cache", "Debug::NoLocking": "1"}
        apt = ["apt-get", "-qq", "-c", str(config), *(f"-o{key}={value}" for key, value in private.items())]
        quietly: dict[str, Any] = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
        subprocess.run([*apt, "update"], **quietly)  # One broken source must not stop the rest.
        if not any(Path(scratch, "lists").glob("*Packages*")):
            raise subprocess.CalledProcessError(1, apt, stderr="apt could not reach any of its mirrors")
        download = ["install", "--yes", "--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*apt, *download, *packages], check=True, **quietly)
        downloaded = sorted(Path(scratch, "cache/archives").glob("*.deb"))
        archives.unpack(downloaded, Path(scratch, "root"), "the downloaded packages").rename(root)
