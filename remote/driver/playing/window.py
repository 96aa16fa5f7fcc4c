"""Marks the part of a trial that is profiled."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from ...clients import spawn
from ...clients.base import Client
from ...protocol import DRIVERS_WINDOW, Window


class ProfiledWindow:
    def __init__(self, client: Client) -> None:
        self._client, self._spec = client, client.spec

    @contextlib.contextmanager
    def around(self, phase: str) -> Iterator[None]:
        if [phase] == self._spec.profiled_phases[:1]:
            self._profiler, self._began = self._client.profiler(), time.time()
            spawn.observers.clear()
        yield
        if [phase] == self._spec.profiled_phases[-1:]:
            from ...profiling import frames  # Only a profiled trial pays for the import.

            window = Window(self._began, time.time(), list(spawn.observers))
            Path(self._spec.path(DRIVERS_WINDOW)).write_text(json.dumps(window))
            for name, stacks in (self._profiler.stop() if self._profiler else {}).items():
                Path(self._spec.path(name)).write_bytes(frames.folded(stacks))
