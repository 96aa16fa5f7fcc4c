"""The clients' parsers, on output recorded from the real programs after five jobs had run."""

import ast
import sys

import pytest
from sweeper.remote.clients import batch, spawn
from sweeper.remote.clients.base import CallFailed
from sweeper.remote.spec import JobClass, Node, Spec

from sweeper.remote import clients, prometheus

from ....rigs.program import FIXTURES, ROOT

RECORDED = {"slurm-22.05.8": "slurm", "spur-v0.8.0": "spur", "spur-main": "spur"}


def job_class(count=5):
    return JobClass("job", count, 0, 1, 0, 1, 2, 0, None, None, False)


def make_spec(folder, **changes):
    fields = {
        **dict(directory=str(folder), client={}, job_name="recorded", tier=5, sleep_s=0, parallel=4, interval_s=1),  # noqa: C408
        **dict(call_timeout_s=5, shared=False, nodes=[Node("n1", str(folder), 2)], daemons=[], classes=[job_class()]),  # noqa: C408
        **dict(phases=[], figures={}, prometheus_url=None, prometheus_series=[]),  # noqa: C408
    }
    return Spec(**fields | changes)


@pytest.fixture(params=RECORDED)
def client(request, tmp_path, monkeypatch):
    def replay(argv, *_, **__):
        tool = next(word for word in argv if word in ("sdiag", "squeue", "sinfo"))
        return (FIXTURES / "recorded" / request.param / f"{tool}.txt").read_text()

    monkeypatch.setattr(batch.shutil, "which", str)
    monkeypatch.setattr(spawn, "call", replay)
    batch.locate.cache_clear()
    yield clients.connect(make_spec(tmp_path, client={"kind": RECORDED[request.param]}))
    batch.locate.cache_clear()


def test_counters(client):
    assert client.counts() == (5, 5)
    counters = client.counters()
    assert (
        counters.submit.calls == 6
        and counters.submit.total_us > 0
        and counters.cycle.calls > 0
        and len(counters.rpcs) > 4
    )


def test_records(client):
    records = sorted(client.records().items(), key=lambda item: int(item[0]))
    assert [record.state for _, record in records] == ["completed"] * 4 + ["failed", "pending"]
    first, held = records[0][1], records[-1][1]
    assert 1.7e9 < first.submitted <= first.started <= first.ended < first.submitted + 30
    assert first.cpus == 1
    assert (held.started, held.ended) == (None, None)


def test_a_silent_sdiag_is_no_count(client, monkeypatch):
    monkeypatch.setattr(spawn, "call", lambda *_, **__: "")
    for call in (client.counts, client.counters):
        with pytest.raises(CallFailed, match="no output"):
            call()


def test_prometheus_series_are_summed_by_their_labels():
    text = (FIXTURES / "recorded/spur-main/rpc.prom").read_text()
    assert prometheus.total(text, 'spur_rpc_stats{operation="SubmitJob"}') == 6
    assert prometheus.total(text, "spur_rpc_stats") > 6
    assert prometheus.total(text, "spur_rpc") is None


def test_the_remote_side_is_python_3_9_and_standard_library_only():
    for path in (ROOT / "remote").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                assert all(alias.name.partition(".")[0] in sys.stdlib_module_names for alias in node.names), path
            elif isinstance(node, ast.ImportFrom) and not node.level:
                assert node.module.partition(".")[0] in sys.stdlib_module_names, path


def test_blank_lines_before_the_counters_are_passed_once(client, monkeypatch):
    expected, sdiag = client.counters(), client.ask("sdiag")
    monkeypatch.setattr(client, "ask", lambda *_: "\n" * 300_000 + "-\n" + sdiag)
    assert client.counters() == expected


@pytest.mark.parametrize("garbled", ["\u00b2", "9" * 5000], ids=["superscript", "long"])
def test_a_garbled_number_is_not_measured(client, monkeypatch, garbled):
    monkeypatch.setattr(client, "listing", lambda: f"1|recorded|COMPLETED|{garbled}|{garbled}|{garbled}|n1|{garbled}")
    assert client.records()["1"].started is None
    assert batch.number(f"Cycles: {garbled}", "Cycles") is None
    assert prometheus.total(f"calls {garbled}\ncalls 2", "calls") == 2
