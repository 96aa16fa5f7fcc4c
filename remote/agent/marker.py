"""A marker file records what must be undone in a workspace.

It stays locked while its agent lives, so that a later agent can tell an abandoned workspace from a busy one.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from typing import IO

from .commands import Command, Runner, is_hook
from .facts import host_id
from .processes import Group

MARKER = ".sweeper"


class Marker:
    def __init__(self, file: IO[str], tag: int, commands: list[Command]) -> None:
        self._file, self.tag, self.commands = file, tag, commands

    @staticmethod
    def create(file: IO[str], tag: int) -> Marker:
        fcntl.flock(file, fcntl.LOCK_EX)
        made = Marker(file, tag, [])
        made.save()
        return made

    @staticmethod
    def adopt(file: IO[str]) -> Marker | None:
        """A marker cannot be adopted if its agent is alive, or is on another host that shares the file system."""
        with contextlib.suppress(OSError, ValueError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # An agent that was killed as it saved may have left the end of a longer record.
            saved, _ = json.JSONDecoder().raw_decode(file.read())
            if saved["host"] == host_id():
                return Marker(file, saved["tag"], saved["commands"])
        return None

    def save(self) -> None:
        self._file.seek(0)
        json.dump({"host": host_id(), "tag": self.tag, "commands": self.commands}, self._file)
        self._file.truncate()
        self._file.flush()

    def run(self, command: Command, runner: Runner, group: Group) -> list[str]:
        """A hook is struck off before it runs. sweeper's own command stays on the record until it has succeeded."""
        if is_hook(command):
            self._strike_off(command)
            return runner.run(command, group)
        failures = runner.run(command, group)
        if not failures:
            self._strike_off(command)
        folder = os.path.dirname(self._file.name)
        return [f"{each}. `sweeper clean` tries again, for as long as {folder} is there" for each in failures]

    def _strike_off(self, command: Command) -> None:
        self.commands.remove(command)
        with contextlib.suppress(OSError):  # A full disk must not stop the clean-up.
            self.save()
