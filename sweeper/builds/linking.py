"""Makes the copy of a build load its own libraries, and not those in the prefix that it was built for."""

import io
import re
from pathlib import Path
from typing import IO

DT_RUNPATH = 29


def libraries(ldd_output: str) -> list[tuple[str, str]]:
    """Returns the name and the path of each library that ldd found."""
    return re.findall(r"^\s+(\S+) => (/.*) \(0x", ldd_output, re.MULTILINE)


def open_relocatable(path: Path) -> IO[bytes]:
    """Opens the file with any RPATH made a RUNPATH. The two differ in one tag, and only RPATH beats LD_LIBRARY_PATH."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            dynamic = next((each for each in elf.iter_segments() if isinstance(each, DynamicSegment)), None)
            tags = [tag["d_tag"] for tag in dynamic.iter_tags()] if dynamic else []
        except ELFError:
            tags = []
    if "DT_RPATH" not in tags or "DT_RUNPATH" in tags or not dynamic:
        return path.open("rb")
    content, word = bytearray(path.read_bytes()), elf.elfclass // 8
    at = dynamic["p_offset"] + 2 * word * tags.index("DT_RPATH")
    content[at : at + word] = DT_RUNPATH.to_bytes(word, "little" if elf.little_endian else "big")
    return io.BytesIO(content)
