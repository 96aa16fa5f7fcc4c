"""A probe and a transport that the driver has never heard of take part in a whole trial, once they are registered."""

import csv
import threading
from pathlib import Path

import pytest
from sweeper.remote.clients.base import COMPLETED, PENDING, CallFailed, Counters, Counts
from sweeper.remote.driver import probes, transports
from sweeper.remote.driver.ledger import Ledger
from sweeper.remote.driver.playing import agent, turns
from sweeper.remote.driver.playing.engine import Engine
from sweeper.remote.driver.probes.base import Probe
from sweeper.remote.driver.summary.metrics import summarize
from sweeper.remote.driver.transports.base import Transport
from sweeper.remote.protocol import PROBE_FILES
from sweeper.remote.spec import Milestone, Phase, TrialFailed

from sweeper.remote import clock

from ....rigs.driver import make_spec, record, values

PHASES = [
    Phase("submit", "submit", True, ["job"], [Milestone("accepted", "accepted", 30)]),
    Phase("drain", "release", False, ["job"], [Milestone("empty", "finished", 30)]),
]


class Scheduler:
    """This client cannot submit or release, so jobs reach it only through the session."""

    tick_s = 0

    def accounted_jobs(self):
        return None

    def __init__(self, spec):
        self.spec, self.states, self.heard = spec, {}, []

    def confirm_held(self, job_ids):
        assert job_ids == list(self.states)

    def counts(self):
        ended = list(self.states.values()).count(COMPLETED)
        return Counts(ended, ended)

    def records(self):
        return {job_id: record(state) for job_id, state in self.states.items()}

    def counters(self):
        return Counters({}, None, None)

    def cycle(self):
        return None


class Session(Transport):
    def suits(self, is_scheduled):
        return True

    def open(self):
        self.client.heard.append("open")

    def send(self, calls):
        for job in calls.jobs:
            calls.began(job, clock.now())
            job_id = f"job-{job.index}"
            self.client.states[job_id] = PENDING if calls.held else COMPLETED
            self.client.heard.append(f"{calls.action} {job.index}")
            calls.answered(job, job_id, clock.now())

    def close(self):
        self.client.heard.append("close")


class Diary(Probe):
    def prepare(self):
        self.entries, self._unsavable = ["prepare"], lambda: None

    def start(self):
        self.entries.append("start")

    def phase_begins(self, phase):
        self.entries.append(f"before-{phase.name}")

    def sample(self):
        return {"quick": 1}

    def sample_slowly(self):
        return {"slow": 2}

    def pause(self):
        self.entries.append("pause")

    def resume(self):
        self.entries.append("resume")

    def phase_ended(self, phase):
        self.entries.append(f"after-{phase.name}")

    def stop(self):
        self.entries.append("stop")

    def finish(self):
        return {"diary.txt": " ".join(self.entries).encode()}

    def add_metrics(self, block, ledger, wall_s):
        block.add("DIARY_ENTRIES", len(self.entries))

    def add_phase_metrics(self, block, ledger, position, prefix):
        block.add(prefix + "POSITION", position)


@pytest.fixture
def registered(monkeypatch):
    """The agent begins each of the driver's turns at once."""
    monkeypatch.setattr(agent, "is_there", lambda: True)
    monkeypatch.setattr(agent, "ask", lambda **_: {})
    monkeypatch.setattr(turns, "TURN_S", 60)
    monkeypatch.setattr(clock, "gaps", list(clock.gaps))
    probes.PROBES.append(Diary)
    transports.TRANSPORTS.insert(0, Session)
    yield
    probes.PROBES.remove(Diary)
    transports.TRANSPORTS.remove(Session)


def test_their_calls_metrics_and_files_come_through(registered):
    client = Scheduler(make_spec(phases=PHASES, in_turns=True))
    Engine(client.spec, client).play().save("measured")
    found = values(summarize(client.spec, Ledger.load("measured")))

    calls = [f"{action} {index}" for action in ("submit", "release") for index in range(4)]
    assert client.heard == ["open", *calls, "close"]
    assert Path(PROBE_FILES, "diary.txt").read_text() == (
        "prepare start before-submit after-submit pause resume before-drain after-drain stop"
    )
    assert (found["COMPLETED"], found["DIARY_ENTRIES"], found["PHASE_DRAIN_POSITION"]) == ("4", "9", "1")
    last_row = list(csv.DictReader(Path("series.csv").read_text().splitlines()))[-1]
    assert (last_row["quick"], last_row["slow"]) == ("1", "2")


def test_a_client_without_programs_is_called_on_threads_and_only_a_release_is_repeated():
    class Forgetful(Scheduler):
        def submit(self, job_class, index, held):
            self.heard.append(f"submit {index}")
            self.states[f"job-{index}"] = PENDING
            if index == 3:
                raise CallFailed("no answer")
            return f"job-{index}"

        def release(self, job_id):
            self.heard.append(f"release {job_id}")
            if self.heard.count("release job-0") == 1:
                raise CallFailed("no answer")
            self.states[job_id] = COMPLETED

    client = Forgetful(make_spec(phases=PHASES))
    found = values(summarize(client.spec, Engine(client.spec, client).play()))
    assert client.heard == [f"submit {at}" for at in range(4)] + [f"release job-{at}" for at in (0, 0, 1, 2, 3)]
    assert (found["COMPLETED"], found["SUBMITS_RECONCILED"]) == ("4", "1")


def test_prometheus_series_become_columns(registered):
    Path("metrics").write_text('jobs{state="a"} 2\njobs{state="b"} 3\ncut 1e')
    wanted = {"prometheus_url": Path("metrics").absolute().as_uri(), "prometheus_series": ["jobs", "cut"]}
    client = Scheduler(make_spec(phases=PHASES, **wanted))
    summarize(client.spec, Engine(client.spec, client).play())
    last_row = list(csv.DictReader(Path("series.csv").read_text().splitlines()))[-1]
    assert (last_row["jobs"], last_row["cut"]) == ("5.0", "")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_probe_that_breaks_the_watching_thread_fails_the_trial(registered, monkeypatch):
    def sample_slowly(self):
        self._thread = threading.current_thread()
        broke.set()
        raise RuntimeError("a fault of the probe")

    def stop(self):
        assert broke.wait(30)
        self._thread.join()

    broke = threading.Event()
    monkeypatch.setattr(Diary, "sample_slowly", sample_slowly)
    monkeypatch.setattr(Diary, "stop", stop)
    client = Scheduler(make_spec(phases=PHASES))
    with pytest.raises(TrialFailed, match="stopped watching"):
        Engine(client.spec, client).play()
