"""Lists what is in a tar archive, a zip, a .deb or an .rpm, all in tarfile's terms. Nothing is written."""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import os
import stat
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import arpy

from . import rpm

if TYPE_CHECKING or sys.version_info >= (3, 11, 5):
    import tarfile as tarfile
else:  # Debian 12's Python is older. Filters came in 3.11.4, which refuses some harmless links.
    from backports import tarfile
if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGED = (
    *(tarfile.TarError, zipfile.BadZipFile, arpy.ArchiveFormatError, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(EOFError, LookupError, RuntimeError, TypeError, ValueError, struct.error),
)
# A stream may also begin with a frame that is to be skipped, as pzstd writes it.
ZSTD_MAGIC = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
RPM_COMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"gzip": gzip.open,
    b"bzip2": bz2.open,
    b"xz": lzma.open,
    b"zstd": zstd.open,
}


class Member(NamedTuple):
    info: tarfile.TarInfo
    open: Callable[[], Any]  # This returns a stream whose next `info.size` bytes are the file's.


def members(archive: Path, opened: contextlib.ExitStack) -> Iterator[Member]:
    """The content tells the format, since a download may have any name. Members are readable until `opened` closes."""
    file = opened.enter_context(archive.open("rb"))
    readers = {b"PK\x03\x04": _of_zip, b"PK\x05\x06": _of_zip, b"!<ar": _of_deb, b"\xed\xab\xee\xdb": _of_rpm}
    return readers.get(_magic(file), _of_tar)(file)


def _of_tar(file: IO[bytes]) -> Iterator[Member]:
    tar = tarfile.open(fileobj=zstd.ZstdFile(file) if _magic(file) in ZSTD_MAGIC else file)
    for info in tar:
        yield Member(info, functools.partial(tar.extractfile, info))


def _of_zip(file: IO[bytes]) -> Iterator[Member]:
    zipped = zipfile.ZipFile(file)
    for entry in zipped.infolist():
        if not entry.is_dir():
            is_link = stat.S_ISLNK(entry.external_attr >> 16)
            yield _member(entry.filename, entry.file_size, is_link, functools.partial(zipped.open, entry))


def _of_deb(file: IO[bytes]) -> Iterator[Member]:
    parts = arpy.Archive(fileobj=file)
    data = [name for name in parts.namelist() if name.startswith(b"data.tar")]
    return _of_tar(io.BytesIO(parts.open(data[0]).read()))


def _of_rpm(file: IO[bytes]) -> Iterator[Member]:
    header, compressed = rpm.header_and_compressed_payload(io.BytesIO(file.read()))
    payload = RPM_COMPRESSORS[header.get(rpm.COMPRESSOR, [b"gzip"])[0]](compressed)

    def content(holder: rpm.File) -> Any:
        payload.seek(holder.payload_offset)
        return payload

    files = [each for each in rpm.files(header, payload) if stat.S_ISREG(each.mode) or stat.S_ISLNK(each.mode)]
    holders = {each.inode: each for each in files if each.size}
    for each in files:
        holder = each if each.size else holders.get(each.inode, each)
        yield _member(each.name, holder.size, stat.S_ISLNK(each.mode), functools.partial(content, holder))


def _member(name: str, size: int, is_link: bool, content: Callable[[], Any]) -> Member:
    info = tarfile.TarInfo(name)
    info.size = size
    if is_link:
        info.type, info.linkname = tarfile.SYMTYPE, os.fsdecode(content().read(min(size, 4096)))
    return Member(info, content)


def _magic(file: IO[bytes]) -> bytes:
    magic = file.read(4)
    file.seek(0)
    return magic
