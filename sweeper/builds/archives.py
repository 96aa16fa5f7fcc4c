"""Unpacks a release archive or a workflow artifact, refusing any path that leads out of it."""

import errno
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ..base.errors import SweeperError, UsageError

SUFFIXES = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar", ".zip")
DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, KeyError, RuntimeError)


class Member(NamedTuple):
    name: str
    content: IO[bytes] | None
    link: str | None = None


def unpack(archive: Path, into: Path, shown_as: str) -> Path:
    """Returns the folder that holds the build."""
    into.mkdir(parents=True)
    try:
        _extract(_zip_members(archive) if _is_zip(archive) else _tar_members(archive), into.resolve(), shown_as)
    except DAMAGED as error:
        raise UsageError(f"{shown_as} is not a folder, a tar archive or a zip, or is damaged") from error
    except OSError as error:
        kind = SweeperError if error.errno in (errno.ENOSPC, errno.EDQUOT) else UsageError
        raise kind(f"cannot unpack {shown_as}: {error.strerror or error}") from error
    entries = [path for path in into.iterdir() if not path.name.endswith(".sha256")]
    if len(entries) == 1 and entries[0].is_file() and entries[0].name.endswith(SUFFIXES):
        # An artifact is a zip, which loses executable bits, so people put a tarball in it.
        return unpack(entries[0], into / "unpacked", shown_as)
    return into


def _is_zip(archive: Path) -> bool:
    with archive.open("rb") as file:
        return file.read(2) == b"PK"


def _extract(members: Iterator[Member], root: Path, shown_as: str) -> None:
    escapes = f"{shown_as} is refused: a path in it leads outside the archive"
    links = {}
    for member in members:
        name = PurePosixPath(member.name)
        if name.is_absolute() or ".." in name.parts:
            raise UsageError(f"{escapes} ({member.name!r})")
        if member.link is not None:
            links[root / name] = member.link
        elif member.content:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            with (root / name).open("wb") as file:
                shutil.copyfileobj(member.content, file)
    # Links come last, so that no file is ever written through one.
    for path, target in links.items():
        if path.is_dir() or any(parent in links for parent in path.parents):
            raise UsageError(f"{escapes} ({str(path.relative_to(root))!r} lies behind a link)")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    for path, target in links.items():
        if not Path(os.path.realpath(path)).is_relative_to(root):
            raise UsageError(f"{escapes} ({str(path.relative_to(root))!r} links to {target!r})")


def _tar_members(archive: Path) -> Iterator[Member]:
    with tarfile.open(archive) as tar:
        for info in tar:
            if info.issym():
                yield Member(info.name, None, info.linkname)
            elif info.islnk():
                yield Member(info.name, None, os.path.relpath(info.linkname, os.path.dirname(info.name) or "."))
            else:
                yield Member(info.name, tar.extractfile(info))


def _zip_members(archive: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            if stat.S_ISLNK(info.external_attr >> 16):
                yield Member(info.filename, None, zipped.read(info).decode(errors="replace"))
            else:
                yield Member(info.filename, None if info.is_dir() else zipped.open(info))
