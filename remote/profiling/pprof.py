import gzip
import http.client
import socket
from collections import Counter
from collections.abc import Iterator
from typing import Any

# These are the numbers of the fields that are read, from pprof's profile.proto.
SAMPLE, LOCATION, FUNCTION, STRING = 2, 4, 5, 6
SAMPLE_LOCATIONS, SAMPLE_VALUES = 1, 2
ID, LOCATION_LINE, FUNCTION_NAME = 1, 4, 2


class Pprof:
    def __init__(self, connections: dict[str, http.client.HTTPSConnection]) -> None:
        self._connections = connections
        for connection in connections.values():
            connection.request("GET", "/debug/pprof/profile?seconds=86400")

    def stop(self) -> Counter[tuple[str, ...]]:
        """The server ends a profile early, and still sends it, when the caller closes its half of the connection."""
        stacks: Counter[tuple[str, ...]] = Counter()
        for name, connection in self._connections.items():
            socket.socket.shutdown(connection.sock, socket.SHUT_WR)  # This goes beneath TLS, which must go on reading.
            try:
                reply = connection.getresponse()
                body = reply.read()
            except http.client.HTTPException as error:
                raise OSError(f"{name} sent no profile: {error!r}") from error
            if reply.status != 200:
                raise OSError(f"{name} answered {reply.status} to /debug/pprof/profile; leave its --profiling on")
            for stack, nanoseconds in parse(gzip.decompress(body)):
                stacks[(name, *stack)] += nanoseconds // 1000
        return stacks


def parse(data: bytes) -> Iterator[tuple[list[str], int]]:
    """Each sample gives its functions from the outermost in, and its nanoseconds of CPU."""
    profile = _message(data)
    strings = [text.decode(errors="replace") for text in profile.get(STRING, [])]
    functions = {
        each[ID][0]: strings[each.get(FUNCTION_NAME, [0])[0]] for each in map(_message, profile.get(FUNCTION, []))
    }
    # A location has several lines where functions were inlined, the innermost first.
    locations = {
        each[ID][0]: [functions[line[ID][0]] for line in map(_message, each.get(LOCATION_LINE, []))] or ["[unknown]"]
        for each in map(_message, profile.get(LOCATION, []))
    }
    for sample in map(_message, profile.get(SAMPLE, [])):
        stack = [name for location in _numbers(sample.get(SAMPLE_LOCATIONS, [])) for name in locations[location]]
        yield stack[::-1], list(_numbers(sample[SAMPLE_VALUES]))[-1]


def _message(data: bytes) -> dict[int, list[Any]]:
    """A protocol buffer's values are keyed by field. pprof has only numbers and byte strings."""
    fields: dict[int, list[Any]] = {}
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        number, at = _varint(data, at)
        if key & 7 == 2:  # The number is the length of a byte string.
            fields.setdefault(key >> 3, []).append(data[at : at + number])
            at += number
        else:
            fields.setdefault(key >> 3, []).append(number)
    return fields


def _numbers(values: list[Any]) -> Iterator[int]:
    """A repeated field comes one value at a time, or packed into a byte string."""
    for value in values:
        if isinstance(value, int):
            yield value
            continue
        at = 0
        while at < len(value):
            number, at = _varint(value, at)
            yield number


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at
