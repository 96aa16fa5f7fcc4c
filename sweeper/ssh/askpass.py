"""Answers ssh's prompts during one login, over a private socket, so that no secret is in a file or an environment."""

import contextlib
import os
import re
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

from .secrets import PASSPHRASE_VARIABLE, PASSWORD_VARIABLE, Secrets
from .stream import refused_login
from .target import Target

# ssh puts "(user@host) " before a prompt that the server wrote, so a server cannot ask for a key's passphrase.
PASSPHRASE_PROMPT = re.compile(r"Enter passphrase for key '(.*)': ")
PASSWORD_PROMPT = re.compile(r"(?:(\S+)'s |\((\S+)\) )?(?!.*(?:one.time|otp|new )).*password.*", re.I | re.S)


class Askpass:
    def __init__(self, folder: Path, target: Target, secrets: Secrets) -> None:
        self.listener = socket.create_server(str(folder / "askpass"), family=socket.AF_UNIX)
        self.locked_keys: list[str] = []
        self.environment = {name: os.environ[name] for name in {*os.environ} - {PASSWORD_VARIABLE, PASSPHRASE_VARIABLE}}
        self.environment.setdefault("DISPLAY", "none")  # Before 8.4, ssh runs SSH_ASKPASS only if this is set.
        self.environment.update(SSH_ASKPASS=str(Path(__file__).with_suffix(".sh")), SSH_ASKPASS_REQUIRE="force")
        self.environment.update(ASKPASS_PYTHON=sys.executable, ASKPASS_SOCKET=self.listener.getsockname())
        self._target, self._secrets = target, secrets
        self._answers: dict[str, Iterator[str]] = {}

    def answer(self, ssh_pid: int) -> None:
        with contextlib.suppress(ConnectionError), self.listener.accept()[0] as asker, asker.makefile("rb") as question:
            asker.sendall(os.fsencode(self._reply(question.read().decode(errors="replace"), ssh_pid)))

    def _reply(self, question: str, ssh_pid: int) -> str:
        pid, _, prompt = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "", question).partition(" ")
        if key := PASSPHRASE_PROMPT.fullmatch(prompt):
            once = filter(None, [self._secrets.passphrase(key[1], self._target)])
            if not (passphrase := next(self._answers.setdefault(question, once), "")):
                self.locked_keys.append(key[1])
            return passphrase  # An empty passphrase makes ssh go on to its next key.
        if prompt.startswith("Confirm user presence"):  # A FIDO key waits for a touch, not for an answer.
            print(prompt, file=sys.stderr)
            return ""
        if password := PASSWORD_PROMPT.fullmatch(prompt):
            jump = None if int(pid) == ssh_pid else password[1] or password[2] or "the jump host"
            reply = next(self._answers.setdefault(question, self._secrets.passwords(self._target, jump)), None)
        else:  # A code works only once, and a wrong PIN that was repeated for every host would lock its token.
            reply = self._secrets.ask(prompt, self._target)
        if reply is None:
            raise refused_login(self._target, f"no accepted answer to {prompt.strip()!r}", self.locked_keys)
        return reply
