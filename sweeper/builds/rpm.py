"""Reads an RPM package, of format 4 or 6."""

import io
import os
import stat
import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

LEAD_BYTES = 96
MODES, INODES, FOLDER_INDEXES, NAMES, FOLDERS, COMPRESSOR, LONG_SIZES = 1030, 1096, 1116, 1117, 1118, 1125, 5008
FLAGS, GHOST = 1037, 64  # A ghost is a file that the header lists and the payload lacks.
INTEGER_TYPES = {3: "H", 4: "I", 5: "Q"}
STRING_TYPES = (6, 8)

Header = dict[int, Any]  # A header maps each tag to its values.


class File(NamedTuple):
    name: str
    mode: int
    inode: int
    payload_offset: int
    size: int  # Of a file with several names, only the last has the content.


def header_and_compressed_payload(package: io.BytesIO) -> tuple[Header, io.BytesIO]:
    package.seek(LEAD_BYTES)
    _header(package)  # The signature has the same form.
    package.seek(-package.tell() % 8, os.SEEK_CUR)
    return _header(package), io.BytesIO(package.read())


def files(header: Header, payload: IO[bytes]) -> Iterator[File]:
    """The payload is a cpio archive. In format 6, each entry gives only its file's index in the header."""
    modes, inodes = header.get(MODES, []), header.get(INODES, [])
    last_of = {inode: at for at, inode in enumerate(inodes) if not header[FLAGS][at] & GHOST}
    while True:
        magic = payload.read(6)
        if magic == b"07070X":
            at = int(payload.read(8), 16)
            name = header[FOLDERS][header[FOLDER_INDEXES][at]] + header[NAMES][at]
            inode, mode, size = inodes[at], modes[at], header[LONG_SIZES][at]
            if stat.S_ISDIR(mode) or (stat.S_ISREG(mode) and at != last_of[inode]):
                size = 0
        elif magic == b"070701":
            inode, mode, size, name_size = struct.unpack(">II16xI16xI4x", bytes.fromhex(payload.read(104).decode()))
            name = payload.read(name_size)[:-1].removeprefix(b"./")
            if name == b"TRAILER!!!":
                return
        else:
            raise ValueError("the payload is not a whole cpio archive")
        start = payload.seek(-payload.tell() % 4, os.SEEK_CUR)
        payload.seek(size + -size % 4, os.SEEK_CUR)
        yield File("./" + os.fsdecode(name.lstrip(b"/")), mode, inode, start, size)


def _header(package: io.BytesIO) -> Header:
    entries, size = struct.unpack(">8xII", package.read(16))
    index, values = package.read(16 * entries), package.read(size)
    header: Header = {}
    for tag, kind, offset, count in struct.iter_unpack(">IIII", index):
        if kind in INTEGER_TYPES:
            header[tag] = struct.unpack_from(f">{count}{INTEGER_TYPES[kind]}", values, offset)
        elif kind in STRING_TYPES:
            header[tag] = values[offset:].split(b"\0", count)[:count]
    return header
