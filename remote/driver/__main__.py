"""usage: python3 -m remote.driver ready|measure|summarize|salvage|cancel|room SPEC_JSON

ready      waits until the cluster takes jobs
measure    plays the scenario and saves what it saw
summarize  prints the block, and writes jobs.csv, series.csv and timeline.json
salvage    writes jobs.csv and series.csv from what a failed trial saw
cancel     cancels the trial's jobs
room       prints how many more jobs the cluster accepts
"""

import signal
import sys
import time
from collections.abc import Callable

from .. import clients, spec
from ..clients.base import ENDED, CallFailed, Client
from ..spec import HostLost, Spec, TrialFailed
from .ledger import Ledger
from .playing.engine import Engine
from .playing.paths import Paths
from .summary import metrics, tables

READY_TIMEOUT_S = 120
CANCEL_ATTEMPTS = 5


def connect_when_ready(trial: Spec) -> Client:
    client, began = clients.connect(trial), time.monotonic()
    while True:
        try:
            lacking = client.not_ready()
        except CallFailed as error:
            lacking = str(error)
        waited = time.monotonic() - began
        if lacking is None:
            return client
        if waited > (5 if trial.shared else READY_TIMEOUT_S):
            raise TrialFailed(f"the cluster was not ready after {waited:.0f} s: {lacking}")
        time.sleep(min(0.25, 0.02 + waited / 20))


def measure(trial: Spec) -> None:
    client = connect_when_ready(trial)
    client.prepare()
    engine = Engine(trial, client)

    def save_and_end(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            engine.known_so_far().save(trial.path("measured"))
        finally:
            signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, save_and_end)
    try:
        ledger = engine.play()
        if trial.paths:
            ledger.of_paths = _play_paths(trial.of_paths)
        ledger.save(trial.path("measured"))
    except (TrialFailed, CallFailed):
        engine.list_once_more()
        engine.known_so_far().save(trial.path("measured"))
        raise


def _play_paths(trial: Spec) -> Ledger:
    client = clients.connect(trial)
    client.prepare()
    return Paths(trial, client).play()


def cancel(trial: Spec) -> None:
    """The queue is listed after each try, since a submit that was under way may land after the first."""
    client = clients.connect(trial)
    for attempt in range(CANCEL_ATTEMPTS):
        try:
            client.cancel(trial.classes)
            time.sleep(0.2 * (attempt + 1))
            if all(record.state in ENDED or record.leaving for record in client.records().values()):
                return
        except CallFailed as error:
            print(error)
            time.sleep(1)
    raise TrialFailed(f"jobs named {trial.job_name} are still in the queue")


STEPS: dict[str, Callable[[Spec], object]] = {
    "ready": connect_when_ready,
    "measure": measure,
    "summarize": lambda trial: print(metrics.summarize(trial, Ledger.load(trial.path("measured")))),
    "salvage": lambda trial: tables.salvage(trial, Ledger.load(trial.path("measured"))),
    "cancel": cancel,
    "room": lambda trial: print(f"ROOM={connect_when_ready(trial).room()}"),
}


def main(arguments: list[str]) -> int:
    if len(arguments) != 2 or arguments[0] not in STEPS:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        STEPS[arguments[0]](spec.load(arguments[1]))
    except (TrialFailed, CallFailed, OSError) as error:
        print("HOST ERROR:" if isinstance(error, HostLost) else "ERROR:", " ".join(str(error).split()), flush=True)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
