"""Gives each function one name in every build, and writes stacks as flamegraph.pl and speedscope read them."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ..protocol import SYSTEM_CODE, SYSTEM_PATH, Sampling

Stacks = Counter[tuple[str, ...]]  # Each stack, from its outermost frame in, has its microseconds.

# A compiler or linker adds these to a name, and they differ between two builds of one function.
# The hash of a Rust crate, in square brackets, is written without its leading zeros.
# The body of an async function in Rust is a closure, so a closure counts as the function that it is in.
DECORATION = re.compile(
    r"(::h[0-9a-f]{16}|@.*|\.(?:llvm|constprop|isra|part|cold|lto_priv)(?:\.\d+)?)+$|(?<=\w)\[[0-9a-f]{1,16}\](?=::)"
    r"|::\{\{closure\}\}|::\{closure#\d+\}"
)
# Rust and Go link their own libraries into the program, and C its entry point.
LINKED_IN = re.compile(
    r"[<&]*(std|core|alloc|hashbrown|tokio|mio)::|(runtime|syscall|sync|time|internal)[./]|__r(ust|dl)_|_start$"
)
MANGLED = ("_R", "_Z")


class Frame(NamedTuple):
    symbol: str | None
    file: str
    offset: int


def names(innermost_first: Iterable[Frame], sampling: Sampling) -> list[str]:
    """Code with no symbol is named by its file. The build's innermost frame then has its offset too."""
    found: list[str] = []
    has_own = False
    for symbol, file, offset in innermost_first:
        is_own = _is_the_schedulers_file(file, sampling) and _is_the_schedulers_symbol(symbol or "", sampling)
        place = f"+{offset:#x}" if is_own and not has_own else ""
        unversioned = re.sub(r"(?<=\.so)[\d.]+$", "", os.path.basename(file).strip("[]"))
        name = (symbol or f"[{unversioned}{place}]") + ("" if is_own else SYSTEM_CODE)
        has_own |= is_own
        if name not in found[-1:]:
            found.append(name)
    return found[::-1] or [f"[kernel]{SYSTEM_CODE}"]


def _is_the_schedulers_file(file: str, sampling: Sampling) -> bool:
    """A build may carry other projects' libraries, such as libmunge.so.2. Those are known by their names."""
    name = os.path.basename(file)
    return file.startswith(f"{sampling.build}/") and (
        sampling.scheduler in name or not re.match(r"lib.*\.so\.\d", name)
    )


def _is_the_schedulers_symbol(symbol: str, sampling: Sampling) -> bool:
    """Rust links other projects' crates into the program. A function's name, mangled or not, includes its crate's."""
    is_in_a_crate = "::" in symbol or symbol.startswith(MANGLED)
    return (sampling.scheduler in symbol or not is_in_a_crate) and not symbol.endswith("@plt")


def folded(stacks: Stacks) -> bytes:
    symbols = {name.removesuffix(SYSTEM_CODE) for stack in stacks for name in stack}
    demangled = _demangled(symbols)
    plain: dict[str, str] = {}
    for symbol in symbols:
        name = " ".join(DECORATION.sub("", demangled.get(symbol, symbol)).replace(";", ":").split())
        plain[symbol] = name + SYSTEM_CODE if LINKED_IN.match(name) else name
        plain[symbol + SYSTEM_CODE] = name + SYSTEM_CODE
    lines: Counter[str] = Counter()
    for stack, microseconds in stacks.items():
        lines[";".join(plain[name] for name in stack)] += microseconds
    return "".join(f"{line} {microseconds}\n" for line, microseconds in sorted(lines.items())).encode(errors="replace")


def _demangled(symbols: set[str]) -> dict[str, str]:
    mangled = [name for name in symbols if name.startswith(MANGLED)]
    if not mangled or not shutil.which("c++filt", path=SYSTEM_PATH):
        return {}
    done = subprocess.run(
        ["c++filt", "--no-params"], env={"PATH": SYSTEM_PATH}, input="\n".join(mangled), capture_output=True, text=True
    )
    return dict(zip(mangled, done.stdout.splitlines()))
