"""Asks for each password and passphrase once, however many hosts connect at the same time."""

import contextlib
import getpass
import os
import sys
import threading
from collections.abc import Iterator

from .target import Target

PASSWORD_VARIABLE = "SWEEPER_SSH_PASSWORD"
PASSPHRASE_VARIABLE = "SWEEPER_SSH_PASSPHRASE"


class Secrets:
    def __init__(self) -> None:
        self._asking = threading.RLock()
        self._answers: dict[str, str | None] = {}

    def passwords(self, target: Target, jump: str | None = None) -> Iterator[str]:
        """Yields the password that this user gave for another host, then this host's own. A jump host shares none."""
        who = jump or f"{target.user}@{target.name}"
        if (shared := self._once(jump or target.user, PASSWORD_VARIABLE, f"{who}'s password: ", target)) is not None:
            yield shared
            yield from filter(None, [self._once(f"own {who}", "", f"Refused. {who}'s password: ", target)])

    def passphrase(self, path: str, target: Target) -> str | None:
        return self._once(f"key {path}", PASSPHRASE_VARIABLE, f"Passphrase for {path}: ", target)

    def ask(self, prompt: str, target: Target) -> str | None:
        if target.ssh_settings.get("batchmode") == "no" and sys.stdin and sys.stdin.isatty():
            with self._asking, contextlib.suppress(EOFError):
                return getpass.getpass(prompt)
        return None

    def _once(self, subject: str, variable: str, prompt: str, target: Target) -> str | None:
        with self._asking:
            if subject not in self._answers:
                self._answers[subject] = os.environ[variable] if variable in os.environ else self.ask(prompt, target)
            return self._answers[subject]
