"""Profiles one host's part of a trial. It runs in the trial's folder, and takes a Sampling as JSON."""

import json
import os
import sys
import time
from pathlib import Path

from ..protocol import CPU_STACKS, IS_SAMPLING, PROFILED_WINDOW, WAIT_SAMPLE_S, WAIT_STACKS, Sampling, Window
from . import frames, waits
from .perf import Perf


def profile(sampling: Sampling) -> None:
    perf = Perf(sampling) if sampling.programs else None
    Path(IS_SAMPLING).touch()
    while not (window := _window()):
        time.sleep(0.05)
    if perf:
        Path(CPU_STACKS).write_bytes(frames.folded(perf.stop(window)))
    if os.path.exists(waits.SAMPLES):
        try:
            stacks, sample_s = waits.unwound(window, sampling)
            Path(WAIT_STACKS).write_bytes(frames.folded(stacks))
            Path(WAIT_SAMPLE_S).write_text(str(sample_s))
        except (OSError, ImportError) as error:
            print(f"WARNING: Waits could not be sampled: {error}")


def _window() -> "Window | None":
    """sweeper writes the window once the load has ended."""
    try:
        return Window(*json.loads(Path(PROFILED_WINDOW).read_text()))
    except (FileNotFoundError, ValueError):
        return None


if __name__ == "__main__":
    try:
        asked = Sampling(*json.loads(sys.argv[1]))
        profile(asked._replace(build=os.path.realpath(asked.build)))
    except OSError as error:
        sys.exit("ERROR: " + " ".join(str(error).split()))
