"""A build is a scheduler's files, identified by the SHA-256 of their content."""

import functools
import hashlib
import os
import re
import tarfile
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ..base.errors import SweeperError, UsageError
from ..base.textfile import read_text
from ..schedulers.base import Scheduler
from ..schedulers.programs import Layout
from . import linking

# A tree maps each path in a build to a Path, which holds its content, or to a str, which is a link's target.
Tree = dict[str, Path | str]

NEVER_RUN = re.compile(r"(^|/)(\.git|include|share/(doc|man))/|\.l?a$|(^|/)\.sweeper$")
WAYS_TO_FIND_ITSELF = (b"$ORIGIN", b"${ORIGIN}", b"dladdr")
MOST_LINKS_IN_A_CHAIN = 40
ELF_MACHINES = {3: "i686", 21: "ppc64le", 22: "s390x", 40: "armv7l", 62: "x86_64", 183: "aarch64", 243: "riscv64"}


def read_tree(root: Path) -> Tree:
    """Links that stay inside are kept as links. One that leads outside stands for what it leads to."""
    root = root.resolve()
    while len(entries := list(root.iterdir())) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
        root = entries[0]  # This makes a release archive and its unpacked folder the same build.
    tree: Tree = {}

    def add(path: Path, name: str, above: frozenset[Path]) -> None:
        real = _followed(path, root)
        if NEVER_RUN.search(f"{name}/" if real.is_dir() else name):
            return
        if path.is_symlink() and real.is_relative_to(root) and real.exists():
            tree[name] = os.path.relpath(real, (root / name).parent)
        elif path.is_file():
            tree[name] = path
        elif path.is_dir() and real not in above:
            for child in path.iterdir():
                add(child, f"{name}/{child.name}".lstrip("/"), above | {real})

    add(root, "", frozenset())
    return tree


def staged_places(link: Path, target: str, root: Path) -> list[Path]:
    """Lists what an absolute link may mean within a build, since any folder above it may have been the DESTDIR."""
    places = (folder / os.path.relpath(target, "/") for folder in reversed(link.parents))
    return [place for place in places if place != link and place.is_relative_to(root)]


def _followed(path: Path, root: Path) -> Path:
    """An absolute link leads to the build's own file of that path if there is one, and not to this machine's."""
    for _ in range(MOST_LINKS_IN_A_CHAIN):
        if not os.path.islink(path):
            break
        path, target = Path(os.path.realpath(path.parent), path.name), os.readlink(path)
        places = staged_places(path, target, root) if os.path.isabs(target) else []
        path = next(filter(os.path.lexists, places), path.parent / target)
    return Path(os.path.realpath(path))


def file_names(tree: Tree) -> set[str]:
    return {PurePosixPath(name).name for name in tree}


def find_programs(tree: Tree, wanted: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    """Returns the shallowest runnable file of each name. `etc/init.d/slurmd` and the like come last."""
    found = {}
    for program, names in wanted.items():
        paths = [path for path in map(PurePosixPath, tree) if path.name in names and _is_runnable(tree, str(path))]
        if paths:
            found[program] = str(min(paths, key=lambda path: ("etc" in path.parts, len(path.parts), path)))
    return found


class Build:
    def __init__(self, tree: Tree, scheduler: Scheduler, scratch: Path) -> None:
        self._tree = dict(sorted(tree.items()))
        self._scratch = scratch
        libraries = [path for path in map(PurePosixPath, self._tree) if re.fullmatch(r"lib.*\.so(\.\d+)*", path.name)]
        self.layout = Layout(
            files=tuple(self._tree),
            programs=find_programs(tree, scheduler.all_programs),
            library_folders=tuple(dict.fromkeys(str(path.parent) for path in libraries)),
            read=lambda name: read_text(_content(tree, name) or Path(name)),
            mentions=functools.partial(_mentions, tree),
        )
        self.library_names = {path.name for path in libraries}
        self.sha256 = tree_sha256(self._tree)
        self.size_mb = sum(item.stat().st_size for item in tree.values() if isinstance(item, Path)) / 2**20

    @property
    def architectures(self) -> set[str]:
        heads = [_head(self._tree, name) for name in self.layout.programs.values()]
        elf_heads = [head for head in heads if head.startswith(b"\x7fELF")]
        codes = {int.from_bytes(head[18:20], "little" if head[5] == 1 else "big") for head in elf_heads}
        return {ELF_MACHINES.get(code, f"ELF machine {code}") for code in codes}

    @functools.cached_property
    def gathered_libraries(self) -> dict[str, str]:
        """Returns each library's path by its name, so that one folder of links can stand for all of their folders.

        The loader's search of each further folder costs every short client about 2%. Nothing is gathered if a library
        may look for files beside itself, since it would look beside its link.
        """
        folders = self.layout.library_folders
        paths = [path for path in map(PurePosixPath, self._tree) if str(path.parent) in folders and ".so" in path.name]
        contents = (file.read_bytes() for file in {_content(self._tree, str(path)) for path in paths} if file)
        if len(folders) < 2 or any(way in content for content in contents for way in WAYS_TO_FIND_ITSELF):
            return {}
        # Of two libraries with one name, that of the earlier folder wins.
        return {path.name: str(path) for path in sorted(paths, key=lambda path: -folders.index(str(path.parent)))}

    def links(self) -> dict[str, str]:
        """Returns the links that lie beside a link named `build`, with their targets."""
        named = {"bin": self.layout.programs, "lib": self.gathered_libraries}
        return {f"{folder}/{name}": f"../build/{path}" for folder in named for name, path in named[folder].items()}

    def library_path(self, place: str) -> str:
        """Returns LD_LIBRARY_PATH for the folder that has those links."""
        if self.gathered_libraries:
            return f"{place}/lib"
        return ":".join(f"{place}/build/{each}" for each in self.layout.library_folders)

    @functools.cached_property
    def archive(self) -> tuple[Path, str]:
        """Returns a tar file to upload, and its SHA-256. The file is made only if some host lacks the build."""
        path = self._scratch / f"{self.sha256}.tar"
        try:
            with tarfile.open(path, "w") as tar:
                for name, item in self._tree.items():
                    self._pack(tar, name, item)
        except OSError as error:
            raise SweeperError(f"cannot pack the build in {self._scratch}: {error.strerror}") from error
        # Without this check, a build that is being rebuilt could be cached on the hosts under the old one's hash.
        if tree_sha256(self._tree) != self.sha256:
            raise SweeperError("the build changed while it was being read")
        return path, _sha256(path)

    def _pack(self, tar: tarfile.TarFile, name: str, item: Path | str) -> None:
        info = tarfile.TarInfo(name)
        info.mtime = time.time()
        if isinstance(item, str):
            info.type, info.linkname = tarfile.SYMTYPE, item
            tar.addfile(info)
            return
        # The content decides the mode, since a zip loses executable bits.
        info.mode = 0o700 if _is_runnable(self._tree, name) else 0o600
        info.size = item.stat().st_size
        with linking.open_relocatable(item) if self.library_names else item.open("rb") as file:
            tar.addfile(info, file)


def _content(tree: Tree, name: str) -> Path | None:
    item = tree.get(name)
    if isinstance(item, str):
        return _content(tree, os.path.normpath(os.path.join(os.path.dirname(name), item)))
    return item


def _mentions(tree: Tree, pattern: str) -> bool:
    programs = (item for name, item in tree.items() if isinstance(item, Path) and _is_runnable(tree, name))
    return any(re.search(pattern.encode(), path.read_bytes(), re.IGNORECASE) for path in programs)


def _head(tree: Tree, name: str) -> bytes:
    path = _content(tree, name)
    if path is None:
        return b""
    with path.open("rb") as file:
        return file.read(20).ljust(20)


def _is_runnable(tree: Tree, name: str) -> bool:
    return _head(tree, name).startswith((b"\x7fELF", b"#!"))


def tree_sha256(tree: Tree) -> str:
    digest = hashlib.sha256()
    for name, item in sorted(tree.items()):
        digest.update(os.fsencode(f"{name}\0{_sha256(item) if isinstance(item, Path) else '->' + item}\0"))
    return digest.hexdigest()


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
