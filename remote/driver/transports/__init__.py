from ...clients.base import Client
from .base import Transport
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
        for transport in {self.at_once, self.scheduled}:
            transport.open()

    def close(self) -> None:
        for transport in {self.at_once, self.scheduled}:
            transport.close()
