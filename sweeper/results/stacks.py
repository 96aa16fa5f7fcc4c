"""Reads folded stacks. Each line has a program, its frames from the outermost in, and a number of microseconds.

In the file of waits, the kind of wait and the role come before the program.
"""

import io
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, cast

from ..remote import protocol
from .model import Focus, Function, Profile, Trial, WaitKind, Waits, trial_file

WAITS_FILE = "waits.folded"
UNSAMPLED, CALLERS_UNKNOWN = "[not sampled]", "[callers unknown]"
MOST_FUNCTIONS, MOST_WAITING_FUNCTIONS, MOST_OFFSETS, MOST_PLACES = 300, 60, 12, 500
# A flame graph takes no more than this from one file, however large the file is.
MOST_STACKS, DEEPEST = 10_000, 60
OFFSET = re.compile(r"\+(0x[0-9a-f]+)(?=\])")

Stacks = dict[tuple[str, ...], float]
Lines = Callable[[], Iterable[tuple[str, int]]]  # A large profile is read twice, so that it need not be held.


class Sampled(NamedTuple):
    files: Mapping[str, bytes]
    wall_s: float | None = None  # The files cover this many seconds.
    wait_sample_s: float = 0  # One sample of the waits stands for at most this many seconds, on any host.


def cpu_file(focus: Focus) -> str:
    return f"{focus.role}.folded"


def units_of(trial: Trial, focus: Focus) -> float:
    return trial.metrics.get(f"PATH_{focus.path.upper()}_UNITS" if focus.path else "ACCEPTED") or trial.tier


def mean_of(trials: list[Trial], of_waits: bool = False) -> Stacks:
    """Returns each stack's microseconds a unit, as the mean of the trials whose file is still there."""
    focus = next((trial.profile.focus for trial in trials if trial.profile), Focus())
    name = WAITS_FILE if of_waits else cpu_file(focus)
    files = [(path, trial) for trial in trials if (path := trial_file(trial, name))]
    mean: Stacks = defaultdict(float)
    for path, trial in files:
        for stack, cost_us in _thinned(path):
            frames = OFFSET.sub("", stack).split(";", DEEPEST)[:DEEPEST]
            mean[tuple(map(sys.intern, frames))] += cost_us / units_of(trial, focus) / len(files)
    return mean


def summarize(sampled: Sampled, trial: Trial, focus: Focus) -> Profile:
    files, wall_s, wait_sample_s = sampled
    units, folded = units_of(trial, focus), files.get(cpu_file(focus), b"")
    functions = _functions(lambda: _parse(io.BytesIO(folded)), units, MOST_FUNCTIONS)
    if focus.role == "controller" and not focus.path and not focus.phases:
        # The CPU time that no sample covers gets a row too, so that a rise there is not missed.
        sampled_us = sum(cost_us for _, cost_us in _parse(io.BytesIO(folded))) / units
        rest_us = max(0, trial.metrics.get("CONTROLLER_CPU_PER_JOB_US", 0) - sampled_us)
        functions[UNSAMPLED] = Function(own_us=round(rest_us, 3))
    return Profile(
        sample_us=min((cost_us for _, cost_us in _parse(io.BytesIO(folded))), default=0) / units,
        functions=functions,
        focus=focus,
        wall_us=wall_s and 1e6 * wall_s / units,
        waits=_waits(files[WAITS_FILE], units) if WAITS_FILE in files else None,
        wait_sample_us=1e6 * wait_sample_s / units,
    )


def _waits(folded: bytes, units: float) -> list[Waits]:
    grouped = defaultdict(list)
    for stack, cost_us in _parse(io.BytesIO(folded)):
        kind, role, rest = stack.split(";", 2)
        grouped[kind, role].append((rest, cost_us))
    return [
        Waits(kind=cast(WaitKind, kind), role=role, functions=_functions(lines.copy, units, MOST_WAITING_FUNCTIONS))
        for (kind, role), lines in grouped.items()
    ]


def stands_in_for_its_program(name: str, function: Function) -> bool:
    """A program's name stands in for a function in a stack that has none of the program's own."""
    return name == function.program and not function.caller


def _parse(lines: Iterable[bytes]) -> Iterator[tuple[str, int]]:
    for line in lines:
        stack, _, count = line.rstrip().rpartition(b" ")
        if count.isdigit():
            yield stack.decode(errors="replace"), int(count)


def _split(stack: str) -> tuple[str, list[str], str | None]:
    """Returns the program, the build's own frames, and the system's function that the last of those called.

    The program stands in for its frames if none is its own, as while it is being loaded. A system function that
    stands alone is different: its stack could not be unwound, so nothing is known of who called it.
    """
    program, *frames = OFFSET.sub("", stack).split(";")
    own = [at for at, name in enumerate(frames) if not name.endswith(protocol.SYSTEM_CODE)]
    called = [name.removesuffix(protocol.SYSTEM_CODE) for name in frames[own[-1] + 1 if own else -1 :]]
    callee = next((name for name in called if not name.startswith("[")), None)
    stand_in = CALLERS_UNKNOWN if callee and len(frames) == 1 else program
    return program, [frames[at] for at in own] or [stand_in], callee


def _functions(lines: Lines, units: float, most: int) -> dict[str, Function]:
    own_us: Counter[str] = Counter()
    total_us: Counter[str] = Counter()
    for stack, cost_us in lines():
        frames = _split(stack)[1]
        own_us[frames[-1]] += cost_us
        for name in set(frames):
            total_us[name] += cost_us
    places = {name: Counter[tuple[str, int, str | None, str | None]]() for name, _ in total_us.most_common(most)}
    callees: dict[str, Counter[str]] = defaultdict(Counter)
    offsets: dict[str, Counter[str]] = defaultdict(Counter)
    for stack, cost_us in lines():
        program, frames, callee = _split(stack)
        for name, depth in {name: depth for depth, name in enumerate(frames) if name in places}.items():
            callers = (each for each in reversed(frames[:depth]) if each != name)
            # Callers that are seldom seen would otherwise take memory without end.
            place = program, depth, next(callers, None), next(callers, None)
            if place in places[name] or len(places[name]) < MOST_PLACES:
                places[name][place] += cost_us
            if callee:
                callees[name][callee] += cost_us
        if frames[-1] in places and (offset := OFFSET.search(stack)):
            offsets[frames[-1]][offset[1]] += cost_us

    def described(name: str) -> Function:
        program, depth, caller, outer_caller = places.pop(name).most_common(1)[0][0]
        callee, callee_us = max(callees.pop(name, {"": 0}).items(), key=lambda each: each[1])
        return Function(
            own_us=round(own_us[name] / units, 3),
            # A file's nameless code is many functions, so what they call is not charged to it.
            total_us=round((own_us if name.startswith("[") else total_us)[name] / units, 3),
            caller=caller,
            outer_caller=outer_caller,
            callee=callee if 2 * callee_us > total_us[name] else None,
            program=program,
            depth=depth,
            offsets={
                at: round(cost_us / units, 3) for at, cost_us in offsets.pop(name, Counter()).most_common(MOST_OFFSETS)
            },
        )

    return {name: described(name) for name in list(places)}


def _thinned(path: Path) -> Iterator[tuple[str, int]]:
    """A stack that is too thin to draw gives its time to the next one.

    The file is sorted, so the stacks of a frame are neighbours, and its time is out by under one part in MOST_STACKS
    of the whole.
    """
    with path.open("rb") as file:
        least_us = sum(cost_us for _, cost_us in _parse(file)) / MOST_STACKS
        file.seek(0)
        carried_us = 0
        for stack, cost_us in _parse(file):
            carried_us += cost_us
            if carried_us > least_us:
                yield stack, carried_us
                carried_us = 0
