import bz2
import gzip
import lzma
import os
from pathlib import Path

import pytest

from sweeper.base import textfile
from sweeper.base.errors import UsageError

from ...rigs.program import FIXTURES, Sweeper

WITH_1_GB_OF_ADDRESSES = ("sh", "-c", 'ulimit -v 1000000 && exec "$@"', "sh")
LOG = (FIXTURES / "tier.log").read_text()
LABEL = 'label = "Müller, 5 µs, 3 €"\n'
TEXTS = {
    "empty": "",
    "short": LABEL,
    "log": LOG + LABEL,
    "long": LOG * 1000 + LABEL,
    "in colour": "".join(f"\x1b[32m{line}\x1b[0m\n" for line in (LOG + LABEL).splitlines()),
    "with NULs": LOG + LABEL + "\0" * 4,
}


def read(data):
    Path("saved").write_bytes(data)
    return textfile.read_text(Path("saved"))


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_reads_the_same_in_each_encoding(text, encoding):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "damage"),
    [
        *[(encoding, damage) for encoding in ("utf-8", "utf-8-sig") for damage in (b"\xff\n", b"\x81\n", b"\xe2\x82")],
        ("utf-16", b"x"),
        ("utf-16-be", b"\0"),
    ],
)
def test_a_stray_byte_or_a_cut_off_character_spoils_nothing_before_it(encoding, damage):
    assert read(LOG.encode(encoding) + damage).startswith(LOG)


@pytest.mark.parametrize("start", ["\x1b[1m日本語\x1b(B\x1b[m\n", "\b" * 200])
def test_valid_utf_8_is_never_taken_for_anything_else(start):
    assert read((start + LABEL).encode()) == start + LABEL


def report_with_little_memory(path):
    # OpenBLAS reserves address space for each core.
    return Sweeper(Path.cwd(), "report", path, prefix=WITH_1_GB_OF_ADDRESSES, env={"OPENBLAS_NUM_THREADS": "1"})


def test_an_ordinary_log_is_reported_under_a_memory_limit():
    assert "| 366,429 |" in report_with_little_memory(FIXTURES / "tier.log").exits(0).stdout


def test_an_endless_device_is_refused_under_a_memory_limit():
    assert "/dev/zero: too large for the memory" in report_with_little_memory("/dev/zero").exits(2).stderr


def test_a_file_that_fits_in_memory_but_cannot_be_decoded_there_is_refused():
    with open("large.log", "wb") as file:
        file.truncate(450 * 10**6)
    assert "large.log: too large for the memory" in report_with_little_memory("large.log").exits(2).stderr


def test_an_endless_device_is_refused_at_the_size_limit(monkeypatch):
    monkeypatch.setattr(textfile, "LARGEST_FILE_BYTES", 10**7)
    with pytest.raises(UsageError, match="the most that sweeper reads"):
        textfile.read_text(Path("/dev/zero"))


def test_a_pipe_is_read_to_its_end():
    reader, writer = os.pipe()
    os.write(writer, b"TIER_N=1\r\n")
    os.close(writer)
    with open(reader):
        assert textfile.read_text(Path(f"/dev/fd/{reader}")) == "TIER_N=1\n"


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_file_is_read_whole_or_refused(module):
    packed = module.compress(LOG.encode("utf-16"))
    assert read(packed) == LOG
    for damaged in (packed[:-20], packed[:30] + bytes(30) + packed[60:]):
        with pytest.raises(UsageError, match="saved: cannot be decompressed"):
            read(damaged)


def test_the_size_limit_is_on_what_a_file_decompresses_to(monkeypatch):
    monkeypatch.setattr(textfile, "LARGEST_FILE_BYTES", 10**5)
    with pytest.raises(UsageError, match="the most that sweeper reads"):
        read(gzip.compress(b"x" * 10**6))
