"""Reads the files that users hand us, however their editor or terminal saved them."""

import codecs
import contextlib
import io
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from .errors import UsageError

LARGEST_FILE_BYTES = 10**9
LONGEST_LINE = 2**20
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
NEWLINE = re.compile(r"(?<!\r)\r+\n|\r")


def read_text(path: Path) -> str:
    """Returns the file's text, decompressed, with newlines as \\n and no byte order marks."""
    try:
        data = _read(path).removeprefix(codecs.BOM_UTF8)  # With a stray byte, cp1252 would make letters of the mark.
        text = data.decode(_encoding_of(data), errors="replace")
        return NEWLINE.sub("\n", text).replace("\ufeff", "").removesuffix("\x1a")
    except MemoryError as error:
        raise UsageError(f"{path}: too large for the memory that sweeper may use") from error


def read_lines(path: Path) -> Iterator[str]:
    """Yields the lines of `read_text` without their ends, and does not hold the file in memory."""
    with _opened(path) as file:
        encoding = _encoding_of(file.read(LONGEST_LINE))
    with _opened(path) as file:
        text, length = io.TextIOWrapper(file, encoding, errors="replace"), 0
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise UsageError(f"{path}: a line of it is longer than {LONGEST_LINE:,} characters")
            if (length := length + len(line)) > LARGEST_FILE_BYTES:
                raise _too_large(path)
            yield line.strip("\n\ufeff\x1a")


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in line[:200])
        raise UsageError(f"{path}: not valid TOML: {error}\n    {shown}") from error
    except RecursionError:
        raise UsageError(f"{path}: its values are nested too deeply") from None
    except ValueError:  # Python limits the digits of an integer.
        raise UsageError(f"{path}: a number in it is too long") from None


def _encoding_of(data: bytes | bytearray) -> str:
    import chardet  # It is slow to import, and not every command reads a file.

    found = chardet.detect(data, max_bytes=LARGEST_FILE_BYTES, include_encodings=ENCODINGS)
    # chardet takes a Windows-1252 log in colour for binary data, and has no option to name an encoding for that.
    return found["encoding"] or "cp1252"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise _too_large(path)
        with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
            yield file
    except (MemoryError, UsageError):
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        problem = getattr(error, "strerror", None) or f"cannot be decompressed: {error}"
        raise UsageError(f"{path}: {problem}") from error


def _too_large(path: Path) -> UsageError:
    return UsageError(f"{path}: larger than 1 GB, the most that sweeper reads")


def _read(path: Path) -> bytearray:
    data = bytearray()
    with _opened(path) as file:
        while len(data) <= LARGEST_FILE_BYTES:
            if not (chunk := file.read(2**20)):
                return data
            data += chunk
    raise _too_large(path)
