"""A Go server profiles itself."""

import gzip
import http.client
import io
import socket
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..protocol import CPU_STACKS, WAIT_STACKS
from .frames import Stacks

Connect = Callable[[], http.client.HTTPSConnection]

# These are the numbers of the fields that are read, from pprof's profile.proto.
SAMPLE, LOCATION, FUNCTION, STRING = 2, 4, 5, 6
SAMPLE_LOCATIONS, SAMPLE_VALUES = 1, 2
ID, LOCATION_LINE, FUNCTION_NAME = 1, 4, 2
BYTE_STRING = 2  # This is a wire type.


class Pprof:
    def __init__(self, servers: dict[str, Connect]) -> None:
        self._servers, self._sampling = servers, {name: connect() for name, connect in servers.items()}
        self._waited_before = self._waited()
        for connection in self._sampling.values():
            connection.request("GET", "/debug/pprof/profile?seconds=86400")

    def stop(self) -> dict[str, Stacks]:
        """The server ends a profile early, and still sends it, when the caller closes its half of the connection."""
        waited, stacks = self._waited(), Stacks()
        for name, connection in self._sampling.items():
            socket.socket.shutdown(connection.sock, socket.SHUT_WR)  # This goes beneath TLS, which must go on reading.
            for stack, nanoseconds in _answer(name, connection):
                stacks[(name, *stack)] += nanoseconds // 1000
        return {CPU_STACKS: stacks, **({WAIT_STACKS: waited - self._waited_before} if waited else {})}

    def _waited(self) -> Stacks:
        """The block profile has those who waited, and the mutex profile those who kept them waiting."""
        stacks: Stacks = Counter()
        for name, connect in self._servers.items():
            connection = connect()
            for profile in ("block", "mutex"):
                connection.request("GET", f"/debug/pprof/{profile}")
                for stack, nanoseconds in _answer(name, connection):
                    kind = "holder" if profile == "mutex" else "lock" if stack[-1].startswith("sync.") else "peer"
                    stacks[(kind, "controller", name, *stack)] += nanoseconds // 1000
            connection.close()
        return stacks


def _answer(name: str, connection: http.client.HTTPSConnection) -> Iterator[tuple[list[str], int]]:
    try:
        reply = connection.getresponse()
        body = reply.read()
    except http.client.HTTPException as error:
        raise OSError(f"{name} sent no profile: {error!r}") from error
    if reply.status != 200:
        raise OSError(f"{name} answered {reply.status} under /debug/pprof; leave its --profiling on")
    return parse(gzip.decompress(body))


def parse(data: bytes) -> Iterator[tuple[list[str], int]]:
    """Each sample gives its functions from the outermost in, and its nanoseconds."""
    profile = _message(data)
    strings = [text.decode(errors="replace") for text in profile[STRING]]
    functions = {each[ID][0]: strings[each.get(FUNCTION_NAME, [0])[0]] for each in map(_message, profile[FUNCTION])}
    # A location has several lines where functions were inlined, the innermost first.
    locations = {
        each[ID][0]: [functions[line[ID][0]] for line in map(_message, each[LOCATION_LINE])] or ["[unknown]"]
        for each in map(_message, profile[LOCATION])
    }
    for sample in map(_message, profile[SAMPLE]):
        stack = [name for location in _numbers(sample[SAMPLE_LOCATIONS]) for name in locations[location]]
        yield stack[::-1] or ["[unknown]"], list(_numbers(sample[SAMPLE_VALUES]))[-1]


def _message(data: bytes) -> dict[int, list[Any]]:
    """A protocol buffer's values are keyed by field. pprof has only numbers and byte strings."""
    fields: dict[int, list[Any]] = defaultdict(list)
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        field, wire_type = divmod(_varint(stream), 8)
        number = _varint(stream)  # For a byte string, the number is its length.
        fields[field].append(stream.read(number) if wire_type == BYTE_STRING else number)
    return fields


def _numbers(values: list[Any]) -> Iterator[int]:
    """A repeated field comes one value at a time, or packed into a byte string."""
    for value in values:
        if isinstance(value, int):
            yield value
            continue
        stream = io.BytesIO(value)
        while stream.tell() < len(value):
            yield _varint(stream)


def _varint(stream: io.BytesIO) -> int:
    value = shift = 0
    while True:
        (byte,) = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
        shift += 7
