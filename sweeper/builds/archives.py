"""Unpacks a release archive or a workflow artifact, refusing any path that leads out of it."""

import errno
import lzma
import os
import stat
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ..base.errors import SweeperError, UsageError

if TYPE_CHECKING or sys.version_info >= (3, 11, 5):
    import tarfile
else:  # Such as Debian 12's Python. Filters came in 3.11.4, which refuses some harmless links.
    from backports import tarfile

SUFFIXES = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar", ".zip")
DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, KeyError, RuntimeError)


def unpack(archive: Path, into: Path, shown_as: str) -> Path:
    """Returns the folder that holds the build."""
    into.mkdir(parents=True)
    try:
        with tempfile.TemporaryFile(dir=into) as scratch, _open_as_tar(archive, scratch) as tar:
            _extract(tar, into.resolve())
    except tarfile.FilterError as error:
        name = error.tarinfo.name
        raise UsageError(f"{shown_as} is refused: a path in it leads outside the archive ({name!r})") from error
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


def _open_as_tar(archive: Path, scratch: IO[bytes]) -> tarfile.TarFile:
    """zipfile neither makes links nor has filters, so a zip is first copied to a tar."""
    with archive.open("rb") as file:
        if file.read(2) != b"PK":
            return tarfile.open(archive)
    with zipfile.ZipFile(archive) as zipped, tarfile.open(fileobj=scratch, mode="w") as tar:
        for entry in zipped.infolist():
            member = tarfile.TarInfo(entry.filename)
            if stat.S_ISLNK(entry.external_attr >> 16):
                member.type, member.linkname = tarfile.SYMTYPE, zipped.read(entry).decode(errors="replace")
                tar.addfile(member)
            elif not entry.is_dir():
                member.size = entry.file_size
                tar.addfile(member, zipped.open(entry))
    scratch.seek(0)
    return tarfile.open(fileobj=scratch)


def _extract(tar: tarfile.TarFile, root: Path) -> None:
    """Only files and symbolic links make a build, so a hard link becomes a symbolic one."""
    for member in tar:
        if member.name.startswith("/") or ".." in member.name.split("/"):
            raise tarfile.OutsideDestinationError(member, member.name)  # The filter would mend some of these.
        if member.islnk():
            member.type = tarfile.SYMTYPE
            member.linkname = os.path.relpath(member.linkname, os.path.dirname(member.name) or ".")
    tar.extractall(root, [member for member in tar if member.isfile()], filter="data")
    # Links come last and never lie behind one another: a chain of them can mislead the filter of older Pythons.
    links = {root / member.name: member for member in tar if member.issym()}
    for path, link in links.items():
        if path.exists() or not links.keys().isdisjoint(path.parents):
            raise tarfile.OutsideDestinationError(link, link.name)
    tar.extractall(root, links.values(), filter="data")
    for path, link in links.items():
        path.readlink()  # Raises if the link could not be made, which tarfile passes over.
        tarfile.data_filter(link, str(root))  # A later link can change where an earlier one leads.
