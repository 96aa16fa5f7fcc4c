from __future__ import annotations

from ...clients.base import CallFailed, Client, CommandClient
from .base import Transport
from .kept_open import KeptOpen
from .programs import Programs
from .scheduled import Scheduled
from .submit_hosts import SubmitHosts
from .threads import Threads

TRANSPORTS: list[type[Transport]] = [SubmitHosts, Scheduled, Programs, Threads]


class Transports:
    """Calls made at once, and scheduled calls, each get the first transport that suits them. One may serve both."""

    def __init__(self, client: Client) -> None:
        candidates = [kind(client) for kind in TRANSPORTS]
        self.at_once = next(each for each in candidates if each.suits(is_scheduled=False))
        self.scheduled = next(each for each in candidates if each.suits(is_scheduled=True))
        self._usual = {self.at_once, self.scheduled}
        for transport in self._usual:
            transport.open()
        # The obstacle says why each submit starts a program. It is None if none does.
        self.obstacle = self._keep_open(client) if isinstance(client, CommandClient) else None

    def close(self) -> None:
        for transport in self._usual:
            transport.close()

    def _keep_open(self, client: CommandClient) -> str | None:
        if not client.spec.kept_open:
            return "no kept-open client was asked for"
        kept_open = KeptOpen(client, self.at_once)
        try:
            kept_open.open()
        except (CallFailed, OSError) as error:
            return str(error)
        self.at_once = self.scheduled = kept_open
        return None
