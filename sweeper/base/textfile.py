"""Reads the files that users hand us, however their editor or terminal saved them."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

from .errors import UsageError

LARGEST_FILE_BYTES = 10**9
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path) -> str:
    """The file's text, with newlines as \\n and no byte order marks."""
    data = bytearray()
    try:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                data += chunk
                if max(len(data), path.stat().st_size) > LARGEST_FILE_BYTES:
                    raise UsageError(f"{path}: larger than 1 GB, the most that sweeper reads")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except MemoryError as error:
        raise UsageError(f"{path}: too large for the memory that sweeper may use") from error
    return re.sub(r"\r+\n|\r", "\n", _decode(data)).replace("\ufeff", "").removesuffix("\x1a")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from error


def _decode(data: bytearray) -> str:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    head = data[:1000]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > len(head) * 0.4:
            return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
