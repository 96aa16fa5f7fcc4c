"""Finds KEY=VALUE blocks and PERF_METRICS_JSON lines in a log."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ..base.errors import UsageError
from . import checks, metrics, suite

BEGIN = "-----BEGIN SWEEPER BLOCK-----"
END = "-----END SWEEPER BLOCK-----"
JSON_PREFIX = "PERF_METRICS_JSON="
HAS_A_COMMA = "has a decimal comma or a thousands separator; write it as in 1234.5"

ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\([A-Z0-9]|[\u200b\u2060\x00]")
# `gh run view --log` puts the job and the step before the time.
TIMESTAMP = re.compile(
    r"^(?:[^\t]*\t[^\t]*\t)?\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?"
)
# pdsh, clush and `srun --label` put a label before each line.
LABEL = re.compile(r"([\w.@:-]+): (.*)")
LABELLED_START = re.compile(rf": (?:TIER_N|{JSON_PREFIX}|{BEGIN})")
KEY = r"[A-Z][A-Z0-9_]*"
SPREAD = re.compile(rf"({KEY})\s+min/p50/p95/p99/max\s*=\s*(.*)")
FIRST_PAIR = re.compile(rf"({KEY})\s*=\s*")
NEXT_PAIR = re.compile(rf"\s({KEY})=")
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity)", re.IGNORECASE)

# Older scripts print no RELEASE_WALL_S.
KNOWN_ORDER = [
    name for metric in metrics.TIER_BLOCK for name in metrics.expand(metric.name) if name != "RELEASE_WALL_S"
]


@dataclass
class Block:
    line: int
    framed: bool = False
    values: dict[str, float] = field(default_factory=dict)
    key_lines: dict[str, int] = field(default_factory=dict)
    with_commas: dict[str, int] = field(default_factory=dict)  # These unknown keys held a list, on these lines.


def parse_log(text: str, source: str) -> list[dict[str, float]]:
    """Returns the metrics of each block, in order. `source` names the log in errors."""
    reader = _Reader(source)
    blocks = list(reader.blocks(enumerate(text.split("\n"), 1)))
    if LABELLED_START.search(text) or not blocks:
        blocks = sorted(blocks + _labelled(text, reader, blocks), key=lambda block: block.line)
    unframed = [block for block in blocks if not block.framed]
    blocks_with = Counter(key for block in unframed for key in block.values)
    for block in unframed:
        for key in _stray_keys(block):
            if blocks_with[key] < len(unframed):
                del block.values[key]
    keys_of_file = list(dict.fromkeys(key for block in unframed for key in block.values))
    for block in unframed:
        _require_whole(block, keys_of_file, source)
    for block in blocks:
        checks.require_tier(block.values, f"{source}:{block.line}")
    return [suite.without_placeholders(block.values) for block in blocks]


def _labelled(text: str, reader: "_Reader", plain: list[Block]) -> list[Block]:
    """Finds labelled blocks. Each must be as whole as any `plain` one, since "INFO: TIER_N=100" is only progress."""
    found: list[Block] = []
    for lines in _by_label(text):
        try:
            found += reader.blocks(lines)
        except UsageError:
            if not plain:
                raise
    wanted = set(filter(metrics.is_known, plain[0].values)) if plain else set()
    return [block for block in found if wanted <= block.values.keys()]


def _by_label(text: str) -> Iterable[list[tuple[int, str]]]:
    """Returns the numbered lines of each host, which may be interleaved with the others'."""
    found: dict[str, list[tuple[int, str]]] = {}
    for number, raw in enumerate(text.split("\n"), 1):
        if labelled := LABEL.fullmatch(_undecorated(raw)):
            found.setdefault(labelled[1], []).append((number, labelled[2]))
    return found.values()


def _undecorated(line: str) -> str:
    return TIMESTAMP.sub("", ESCAPE.sub("", line).strip()).strip()


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._line = 0

    def blocks(self, lines: Iterable[tuple[int, str]]) -> Iterator[Block]:
        block: Block | None = None
        for self._line, raw in lines:
            if block is None and "=" not in raw and "SWEEPER BLOCK" not in raw:
                continue
            line = _undecorated(raw)
            framed = block is not None and block.framed
            # Past the known list's end, other text closes a block: a variable further down is no metric.
            if block and not framed and line and KNOWN_ORDER[-1] in block.values and not _has_pairs(line):
                yield block
                block = None
            if line == END and block and framed:
                yield block
                block = None
            elif line == BEGIN or line.startswith(JSON_PREFIX) or (re.match(r"TIER_N\s*=", line) and not framed):
                yield from self._unclosed(block)
                block = Block(self._line, framed=line == BEGIN)
                if line.startswith(JSON_PREFIX):
                    block.framed = True  # JSON that parses is whole.
                    block.values = suite.parse_line(line.removeprefix(JSON_PREFIX), self._source, self._line)
                    yield block
                    block = None
                    continue
            if block:
                self._read_line(block, line)
            elif (pair := FIRST_PAIR.match(line)) and pair[1] in ("SUBMIT_TPUT_JPS", "E2E_TPUT_JPS"):
                raise self._error(f"{pair[1]} is outside any block; a block starts at TIER_N")
        yield from self._unclosed(block)

    @property
    def _place(self) -> str:
        return f"{self._source}:{self._line}"

    def _error(self, problem: str) -> UsageError:
        return UsageError(f"{self._place}: {problem}")

    def _unclosed(self, block: Block | None) -> Iterator[Block]:
        if block and block.framed:
            raise UsageError(f"{self._source}:{block.line}: the block is cut off: it has no END line")
        if block:
            yield block

    def _read_line(self, block: Block, line: str) -> None:
        if spread := SPREAD.fullmatch(line):
            points = [point.strip() for point in spread[2].split("/")]
            if len(points) != len(metrics.POINTS) or not all(points):
                raise self._error(f"{spread[1]} is cut off: it needs five values, min/p50/p95/p99/max")
            for name, point in zip(metrics.POINTS, points, strict=True):
                self._store(block, metrics.spread_key(spread[1], name), point, required=True)
        elif first := FIRST_PAIR.match(line):
            parts = [first[1], *NEXT_PAIR.split(line[first.end() :])]
            for key, value in zip(parts[::2], parts[1::2], strict=True):
                self._store(block, key, value.strip(), required=metrics.is_known(key))

    def _store(self, block: Block, key: str, text: str, required: bool) -> None:
        if NOT_FINITE.fullmatch(text):
            raise self._error(f"{key} is {text}, which is not a measurement")
        if re.fullmatch(r"[-+]?[\d.]+(,[\d.]+)+", text):
            if required:
                raise self._error(f"{key}={text:.40} {HAS_A_COMMA}")
            block.with_commas[key] = self._line
        if not NUMBER.fullmatch(text):
            if required:
                raise self._error(f"{key} should be a number, not {text!r:.40}")
            return
        if not required and not checks.is_in_range(float(text)):  # A commit may be named 1234e56.
            return
        if key in block.values:
            raise self._error(f"{key} is given twice in one block, first on line {block.key_lines[key]}")
        checks.require_measurement(key, float(text), self._place)
        block.values[key] = int(text.lstrip("0") or 0) if text.isdigit() else float(text)
        block.key_lines[key] = self._line


def _has_pairs(line: str) -> bool:
    return bool(FIRST_PAIR.match(line) or SPREAD.fullmatch(line))


def _stray_keys(block: Block) -> list[str]:
    """Returns the unknown keys after a gap at the block's end. Unless every block has them, they are stray text."""
    last_known = max((line for key, line in block.key_lines.items() if metrics.is_known(key)), default=0)
    steps = list(pairwise(sorted(set(block.key_lines.values()))))
    spacing = min((after - before for before, after in steps), default=1)
    start = next((after for before, after in steps if before >= last_known and after - before > spacing), math.inf)
    return [key for key, line in block.key_lines.items() if line >= start]


def _require_whole(block: Block, keys_of_file: list[str], source: str) -> None:
    lacking = [key for key in keys_of_file if key not in block.values]
    # A script of one's own prints the keys it likes. One that follows the known list must finish it.
    keys = [key for key in block.values if key != "RELEASE_WALL_S"]
    if "SUBMITJOB_RPC_COUNT_DELTA" in keys:  # No script gets this far down the list by chance.
        keys = [key for key in keys if key in KNOWN_ORDER]
    if keys == KNOWN_ORDER[: len(keys)]:
        lacking += KNOWN_ORDER[len(keys) :]
    if lacking and lacking[0] in block.with_commas:
        raise UsageError(f"{source}:{block.with_commas[lacking[0]]}: {lacking[0]} {HAS_A_COMMA}")
    if lacking:
        end = max(block.key_lines.values(), default=0)
        raise UsageError(
            f"{source}:{end}: the block that starts on line {block.line} is cut off: it lacks {lacking[0]}"
        )
