"""usage: python3 -m remote.driver.submitter SPEC_JSON POSITION

Makes a trial's client calls on a submit host, as the driver asks, and tells it when each began and ended.
A request is a line of JSON: its number, its time by this host's clock, whether it is on a schedule, and the call.
"""

import contextlib
import json
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .. import clients, spec
from ..calls import MOST_ARRIVALS_IN_FLIGHT
from ..clients import spawn
from ..clients.base import CommandClient
from ..spec import DriverEndpoint, Spec

RETRY_S = 0.1


class Submitter:
    def __init__(self, trial: Spec, driver: socket.socket) -> None:
        client = clients.connect(trial)
        assert isinstance(client, CommandClient)
        client.prepare()
        self._trial, self._client, self._driver = trial, client, driver
        self._classes = {each.name: each for each in trial.classes}
        self._answering = threading.Lock()

    def serve(self) -> None:
        in_order, on_time = ThreadPoolExecutor(self._trial.parallel), ThreadPoolExecutor(MOST_ARRIVALS_IN_FLIGHT)
        with contextlib.suppress(OSError):
            for line in self._driver.makefile():
                number, moment, is_scheduled, call = json.loads(line)
                (on_time if is_scheduled else in_order).submit(self._answer, number, moment, call)
        for pool in (in_order, on_time):
            pool.shutdown(cancel_futures=True)

    def _answer(self, number: int, moment: float, call: list[Any]) -> None:
        time.sleep(max(0, moment - time.monotonic()))
        began, has_failed = time.monotonic(), False
        try:
            output = self._make(*call)
        except Exception as error:  # An unanswered call would look like a lost host.
            output, has_failed = str(error), True
        answer = json.dumps([number, began, time.monotonic(), output, has_failed]) + "\n"
        with self._answering:
            self._driver.sendall(answer.encode())

    def _make(self, action: str, *arguments: Any) -> str:
        client = self._client
        if action == "submit":
            name, index, held = arguments
            argv = client.submit_command(self._classes[name].of_job(index), index, held)
            return spawn.call(argv, self._trial.call_timeout_s)
        if action == "release":
            client.release(*arguments)
        elif action == "query":
            client.query(*arguments)
        return ""  # Any other call only reads the clock.


def connect_to_driver(endpoint: DriverEndpoint, position: int) -> socket.socket:
    """The driver listens only once its cluster is ready. If it never does, the trial's end ends this too."""
    while True:
        with contextlib.suppress(OSError):
            driver = socket.create_connection((endpoint.address, endpoint.port))
            driver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            driver.sendall(f"{endpoint.secret} {position}\n".encode())
            return driver
        time.sleep(RETRY_S)


if __name__ == "__main__":
    loaded = spec.load(sys.argv[1])
    assert loaded.driver_endpoint
    Submitter(loaded, connect_to_driver(loaded.driver_endpoint, int(sys.argv[2]))).serve()
