"""Submits are sent from the driver itself, since starting a program for each takes most of the machine."""

from __future__ import annotations

import select
import socket
import struct
import time
from collections.abc import Iterator
from typing import Any

from ...calls import MOST_ARRIVALS_IN_FLIGHT
from ...clients.base import CallFailed, CommandClient, Outcome, Request
from ...clock import now
from ..ledger import Job
from .base import Calls, Transport

# Each shape of job is recorded by running the client's program. Nearly every job of a log is a shape of its own.
MOST_SHAPES, MOST_SHAPES_OF_A_LOG = 250, 10_000
# A connection that is closed the usual way keeps its port for a minute, and a host has only 28,000 of them.
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class KeptOpen(Transport):
    """Each submit is a copy of a recorded request, on a connection of its own. Other calls go the usual way."""

    client: CommandClient

    def __init__(self, client: CommandClient, usual: Transport) -> None:
        super().__init__(client)
        self.usual = usual
        self._requests: dict[tuple[str, ...], Request] = {}

    def suits(self, is_scheduled: bool) -> bool:
        return True

    def open(self) -> None:
        """Opening submits nothing. It raises CallFailed with the reason if submits cannot be sent this way."""
        if self.spec.shared:
            raise CallFailed("the cluster is not sweeper's own")
        if self.spec.driver_endpoint:
            raise CallFailed("the submit hosts make the calls")
        shapes, most = {}, MOST_SHAPES_OF_A_LOG if self.spec.replays else MOST_SHAPES
        for job in self._distinct_jobs():
            shapes[tuple(self.client.submit_command(job.job_class, job.index, False))] = job
            if len(shapes) > most:
                raise CallFailed(f"the jobs have more than {most:,} shapes")
        self._recorder = self.client.recorder()
        found = socket.getaddrinfo(*self._recorder.address, type=socket.SOCK_STREAM)[0]
        self._family, self._address = found[0], found[4]
        for held in {phase.held for phase in self.spec.phases if phase.action == "submit"}:
            for job in shapes.values():
                self._request(job, held)

    def query(self, kind: str, job_id: str) -> None:
        self.usual.query(kind, job_id)

    def send(self, calls: Calls) -> None:
        if calls.action != "submit":
            self.usual.send(calls)
            return
        most = MOST_ARRIVALS_IN_FLIGHT if calls.is_scheduled else self.spec.parallel
        if self.spec.replays:  # A log's jobs must reach every variant in the log's order.
            most = 1
        flight, upcoming = _InFlight(calls, self.spec.call_timeout_s), None
        while True:
            due_in_s = self.spec.call_timeout_s
            if len(flight) < most and (upcoming := upcoming or next(calls.jobs, None)):
                due_in_s = (upcoming.planned or 0) - now() if calls.is_scheduled else 0
                if due_in_s <= 0:
                    self._begin(upcoming, calls, flight)
                    upcoming = None
            elif not flight:
                return
            flight.advance(due_in_s)

    def _begin(self, job: Job, calls: Calls, flight: _InFlight) -> None:
        calls.began(job, now())
        try:
            flight.add(_Exchange(job, self._request(job, calls.held), self._family, self._address))
        except (CallFailed, OSError) as error:
            calls.answered(job, CallFailed(f"a submit could not be sent: {error}"), now())

    def _request(self, job: Job, held: bool) -> Request:
        command = self.client.submit_command(job.job_class, job.index, held)
        if (key := tuple(command)) not in self._requests:
            self._requests[key] = self._recorder.record(command)
        return self._requests[key]

    def _distinct_jobs(self) -> Iterator[Job]:
        for each in self.spec.classes:
            may_differ = each.varied or each.per_node or each.array
            for index in range(0, each.count if may_differ else min(each.count, 1), each.array or 1):
                if (job := Job(each.of_job(index), index)).submits:
                    yield job


class _Exchange:
    """An exchange is one request and its reply. It never blocks."""

    def __init__(self, job: Job, request: Request, family: int, address: Any) -> None:
        self.job, self.began = job, time.monotonic()
        self._request, self.unsent, self._reply = request, request.message(), b""
        self.connection = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        self.connection.connect_ex(address)  # A failure shows in the first send.

    def advance(self) -> Outcome | None:
        """The result is None while the exchange is under way."""
        try:
            if self.unsent:
                self.unsent = self.unsent[self.connection.send(self.unsent) :]
                return None
            if not (chunk := self.connection.recv(4096)):
                return CallFailed("the controller closed the connection without an answer")
            self._reply += chunk
            return self._request.job_id(self._reply)
        except BlockingIOError:
            return None
        except OSError as error:
            return CallFailed(f"the connection to the controller failed: {error}")
        except CallFailed as error:
            return error


class _InFlight:
    def __init__(self, calls: Calls, timeout_s: float) -> None:
        self._calls, self._timeout_s, self._poller = calls, timeout_s, select.poll()
        self._exchanges: dict[int, _Exchange] = {}  # The keys are sockets, oldest first.

    def __len__(self) -> int:
        return len(self._exchanges)

    def add(self, exchange: _Exchange) -> None:
        descriptor = exchange.connection.fileno()
        self._exchanges[descriptor] = exchange
        self._poller.register(descriptor)
        self._step(descriptor)

    def advance(self, patience_s: float) -> None:
        """This waits at most so long for any exchange to move, and ends the oldest if its time is up."""
        oldest = next(iter(self._exchanges), None)
        left_s = patience_s if oldest is None else self._exchanges[oldest].began + self._timeout_s - time.monotonic()
        for descriptor, _ in self._poller.poll(max(0, min(patience_s, left_s)) * 1000):
            self._step(descriptor)
        if left_s <= 0 and oldest in self._exchanges:
            self._end(oldest, CallFailed(f"the controller gave no answer within {self._timeout_s:g} s"))

    def _step(self, descriptor: int) -> None:
        exchange = self._exchanges[descriptor]
        if (outcome := exchange.advance()) is None:
            self._poller.modify(descriptor, select.POLLOUT if exchange.unsent else select.POLLIN)
        else:
            self._end(descriptor, outcome)

    def _end(self, descriptor: int, outcome: Outcome) -> None:
        exchange = self._exchanges.pop(descriptor)
        self._poller.unregister(descriptor)
        exchange.connection.close()
        self._calls.answered(exchange.job, outcome, now())
