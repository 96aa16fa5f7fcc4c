"""Unpacks release archives, workflow artifacts and packages, refusing any path that leads out of them."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import SweeperError, UsageError
from . import formats
from .contents import staged_places
from .formats import Member, tarfile

PACKAGES = (".deb", ".rpm")
SUFFIXES = (".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tar.zst", ".tzst", ".tar", ".zip", *PACKAGES)
MOST_GB = 10
MOST_ENTRIES = 200_000


def unpack(archives: list[Path], into: Path, shown_as: str) -> Path:
    into.mkdir(parents=True)
    try:
        with contextlib.ExitStack() as opened:
            _extract(list(_within_limits(archives, opened, shown_as)), into.resolve())
    except tarfile.FilterError as error:
        name = error.tarinfo.name
        raise UsageError(f"{shown_as} is refused: a path in it leads outside the archive ({name!r})") from error
    except formats.DAMAGED as error:
        raise UsageError(
            f"{shown_as} is not a folder, a tar archive, a zip, a .deb or an .rpm, or is damaged"
        ) from error
    except OSError as error:
        kind = SweeperError if error.errno in (errno.ENOSPC, errno.EDQUOT) else UsageError
        raise kind(f"cannot unpack {shown_as}: {error.strerror or error}") from error
    return into


def one_build(archives: list[Path], shown_as: str) -> list[Path]:
    """Returns the archives of a folder that hold its build: the only one, or packages of one kind."""
    wanted = [path for path in archives if not path.name.endswith(".src.rpm")] or archives
    if len(wanted) > 1 and not any(all(path.name.endswith(kind) for path in wanted) for kind in PACKAGES):
        names = ", ".join(path.name for path in wanted[:5])
        raise UsageError(f"{shown_as} holds several archives ({names}); name the one that is the build")
    return wanted


def _within_limits(archives: list[Path], opened: contextlib.ExitStack, shown_as: str) -> Iterator[Member]:
    """The limits are checked against the headers, so nothing is written before a refusal."""
    size = entries = 0
    first_seen: dict[str, tuple[Path, int]] = {}
    for archive in archives:
        for member in formats.members(archive, opened):
            info = member.info
            size, entries = size + info.size, entries + 1
            if size > MOST_GB * 2**30 or entries > MOST_ENTRIES:
                raise UsageError(f"{shown_as} is refused: it unpacks to over {MOST_GB} GB or {MOST_ENTRIES:,} files")
            other, other_size = first_seen.setdefault(info.name, (archive, info.size))
            if other != archive and other_size != info.size:
                raise UsageError(f"{shown_as} is not one build: {other.name} and {archive.name} differ in {info.name}")
            yield member


def _extract(members: list[Member], root: Path) -> None:
    """Only files and symbolic links make a build, so a hard link becomes a symbolic one."""
    for info, _ in members:
        if info.name.startswith("/") or ".." in info.name.split("/"):
            raise tarfile.OutsideDestinationError(info, info.name)  # The filter would mend some of these.
        if info.islnk():
            info.type = tarfile.SYMTYPE
            info.linkname = os.path.relpath(info.linkname, os.path.dirname(info.name) or ".")
    for info, content in members:
        if info.isfile():
            (root / info.name).parent.mkdir(parents=True, exist_ok=True)
            with (root / info.name).open("wb") as file:
                source = content()
                while missing := info.size - file.tell():
                    if not file.write(source.read(min(missing, 2**20))):
                        raise EOFError(info.name)
            if info.mode & stat.S_IXUSR:
                (root / info.name).chmod(0o755)
    # Links come last and never lie behind one another: a chain of them can mislead the filter of older Pythons.
    links = {root / info.name: info for info, _ in members if info.issym()}
    for path, link in links.items():
        if path.exists() or not links.keys().isdisjoint(path.parents):
            raise tarfile.OutsideDestinationError(link, link.name)
    for path, link in links.items():
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        if os.path.isabs(link.linkname):  # Such a link means the archive's own file, and never this machine's.
            found = (each for each in staged_places(path, link.linkname, root) if each in links or each.exists())
            link.linkname = os.path.relpath(next(found, root / os.path.relpath(link.linkname, "/")), path.parent)
        path.symlink_to(tarfile.data_filter(link, str(root)).linkname)
    for link in links.values():
        tarfile.data_filter(link, str(root))  # A later link can change where an earlier one leads.
