from ...clients.base import Client
from .base import Transport
from .programs import Programs
from .scheduled import Scheduled
from .submit_hosts import SubmitHosts
from .threads import Threads

TRANSPORTS: list[type[Transport]] = [SubmitHosts, Scheduled, Programs, Threads]


def open_transports(client: Client) -> tuple[Transport, Transport]:
    """Calls made at once, and scheduled calls, each get the first transport that suits them. One may serve both."""
    candidates = [kind(client) for kind in TRANSPORTS]
    at_once = next(each for each in candidates if each.suits(is_scheduled=False))
    scheduled = next(each for each in candidates if each.suits(is_scheduled=True))
    for transport in {at_once, scheduled}:
        transport.open()
    return at_once, scheduled
