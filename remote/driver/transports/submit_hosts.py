"""The submit hosts share a trial's calls, and their times are put on the driver's clock."""

from __future__ import annotations

import contextlib
import hmac
import itertools
import json
import queue
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ...clients.base import CallFailed, CommandClient, Outcome
from ...clock import now
from ...spec import DriverEndpoint, HostLost
from ..ledger import Job
from .base import Calls, Transport

CONNECTING_S, GREETING_S = 60, 2
CLOCK_READINGS = 5
# A host is sent this many calls for each of its submitters, so that none of them waits for the network.
CALLS_IN_HAND = 1.5
# A planned arrival is sent this long, and a round trip, before its time.
AHEAD_S = 0.05
SILENCE_S = 10  # A host may be silent this long beyond a call's own timeout.


class Answer(NamedTuple):
    began: float
    ended: float
    outcome: Outcome


class Link:
    """A link leads to one host's submitter. Its answers have that host's times."""

    def __init__(self, name: str, connection: socket.socket, patience_s: float) -> None:
        self.lost = HostLost(f"the submit host {name} was lost")
        self._connection, self._patience_s = connection, patience_s
        self._waiting: dict[int, Callable[[Answer | None], None]] = {}
        self._numbers, self._sending = itertools.count(), threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()
        self.round_trip_s, self.offset_s = min(self._clock_reading() for _ in range(CLOCK_READINGS))

    def send(
        self, call: list[Any], moment: float, is_scheduled: bool, deliver: Callable[[Answer | None], None]
    ) -> None:
        """None is delivered if the host is lost."""
        with self._sending:
            number = next(self._numbers)
            self._waiting[number] = deliver
            try:
                self._connection.sendall(json.dumps([number, moment, is_scheduled, call]).encode() + b"\n")
            except OSError:
                raise self.lost from None

    def call(self, call: list[Any]) -> Answer:
        answers: queue.SimpleQueue[Answer | None] = queue.SimpleQueue()
        self.send(call, 0, True, answers.put)
        with contextlib.suppress(queue.Empty):
            if answer := answers.get(timeout=self._patience_s):
                return answer
        raise self.lost

    def _clock_reading(self) -> tuple[float, float]:
        sent = time.monotonic()
        theirs, received = self.call(["clock"]).ended, time.monotonic()
        return received - sent, theirs - (sent + received) / 2

    def _read(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            for line in self._connection.makefile():
                number, began, ended, output, has_failed = json.loads(line)
                self._waiting.pop(number)(Answer(began, ended, CallFailed(output) if has_failed else output))
        with self._sending:
            self._connection.close()
            for deliver in self._waiting.values():
                deliver(None)


class SubmitHosts(Transport):
    client: CommandClient

    def suits(self, is_scheduled: bool) -> bool:
        return self.spec.driver_endpoint is not None

    def open(self) -> None:
        endpoint, self._patience_s = self.spec.driver_endpoint, self.spec.call_timeout_s + SILENCE_S
        assert endpoint
        self._links = [Link(name, each, self._patience_s) for name, each in zip(endpoint.hosts, _accept_all(endpoint))]
        self._in_turn = itertools.cycle(self._links)
        self._lead_s = max(link.round_trip_s for link in self._links)

    def query(self, kind: str, job_id: str) -> None:
        outcome = next(self._in_turn).call(["query", kind, job_id]).outcome
        if isinstance(outcome, CallFailed):
            raise outcome

    def close(self) -> None:
        """A lost host fails the trial, since its queries would otherwise just be missing."""
        for link in self._links:
            link.call(["clock"])

    def send(self, calls: Calls) -> None:
        """All hosts begin at one moment, and each call goes to the host that has the fewest in hand."""
        answers: queue.SimpleQueue[tuple[Link, Job, Answer | None]] = queue.SimpleQueue()
        in_hand = dict.fromkeys(self._links, 0)
        shift_s = {link: link.offset_s + time.monotonic() - now() for link in self._links}
        begins, heard, upcoming = now() + self._lead_s, now(), next(calls.jobs, None)

        def send(link: Link, job: Job, moment: float) -> None:
            arguments = [job.job_class.name, job.index, calls.held] if calls.action == "submit" else [job.id]
            call = [calls.action, *arguments]
            link.send(call, moment + shift_s[link], calls.is_scheduled, lambda answer: answers.put((link, job, answer)))

        while upcoming or any(in_hand.values()):
            link, idle_s = min(in_hand, key=in_hand.__getitem__), self._patience_s
            if upcoming and (calls.is_scheduled or in_hand[link] < CALLS_IN_HAND * self.spec.parallel):
                moment = (upcoming.planned or begins) if calls.is_scheduled else begins
                if (idle_s := min(idle_s, moment - self._lead_s - AHEAD_S - now())) <= 0:
                    heard = heard if any(in_hand.values()) else now()
                    send(link, upcoming, moment)
                    in_hand[link] = in_hand.pop(link) + 1  # The link moves to the end, so that ties go round.
                    upcoming = next(calls.jobs, None)
                    if answers.empty():
                        continue
            try:
                link, job, answer = answers.get(timeout=max(0, idle_s))
            except queue.Empty:
                if any(in_hand.values()) and now() - heard >= self._patience_s:
                    raise max(in_hand, key=in_hand.__getitem__).lost from None
                continue
            if answer is None:
                raise link.lost
            in_hand[link], heard = in_hand[link] - 1, now()
            calls.began(job, answer.began - shift_s[link])
            calls.answered(job, calls.outcome_of(answer.outcome, self.client), answer.ended - shift_s[link])


def _accept_all(endpoint: DriverEndpoint) -> list[socket.socket]:
    """The port is open only until all have come, and a caller without the trial's secret is turned away."""
    connected: dict[int, socket.socket] = {}
    family = socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET
    deadline, place = time.monotonic() + CONNECTING_S, f"{endpoint.address} port {endpoint.port}"
    with socket.create_server((endpoint.address, endpoint.port), family=family) as listener:
        listener.settimeout(GREETING_S)
        while absent := [name for at, name in enumerate(endpoint.hosts) if at not in connected]:
            if time.monotonic() > deadline:
                raise HostLost(
                    f"the submit host {absent[0]} did not call {place} within {CONNECTING_S} s; see its submitter.log"
                )
            with contextlib.suppress(OSError, ValueError):
                connection = listener.accept()[0]
                connection.settimeout(GREETING_S)
                secret, position = connection.makefile("rb").readline(200).split()
                if hmac.compare_digest(secret, endpoint.secret.encode()):
                    connection.settimeout(None)
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    connected[int(position)] = connection
    return [connected[at] for at in range(len(endpoint.hosts))]
