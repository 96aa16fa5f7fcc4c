import errno
import json
import os
import tempfile
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sweeper
from sweeper.base.errors import SweeperError, UsageError
from sweeper.results import store
from sweeper.results.model import FORMAT_VERSION, Build, Results, Trial
from sweeper.results.redaction import Redactor
from sweeper.running.output.outdir import OutDir

from ...rigs import generated_docs, synthetic
from ...rigs.program import FIXTURES, ROOT
from ...rigs.synthetic import stored, sweep

TRIALS = st.builds(
    Trial,
    build=st.text(),
    tier=st.integers(1, 10**6),
    status=st.sampled_from(["ok", "failed", "interrupted", "skipped"]),
    reason=st.none() | st.text(),
    metrics=st.dictionaries(st.text().map("OWN{}".format), st.integers(-(2**53), 2**53) | st.floats(1e-30, 1e30)),
)


@given(st.lists(TRIALS, max_size=4))
def test_what_is_saved_is_what_is_loaded(trials):
    with tempfile.TemporaryDirectory() as folder:
        store.save(Results(trials=trials), Path(folder))
        assert store.load(Path(folder)).model_dump() == Results(trials=trials).model_dump()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_results_of_every_format_version_open_whole(version, cli):
    path = FIXTURES / f"results-v{version}/results.json"
    stored = json.loads(path.read_text())
    assert sweeper.load(path).model_dump(mode="json", exclude_unset=True) == stored
    assert json.loads(cli("report", path, "--format", "json").stdout)["verdict"] == "regressed"
    jsonschema.validate(stored, json.loads((ROOT / "docs/results.schema.json").read_text()))


def edited(change):
    """The first release's results, with its first trial or its gating changed."""
    document = json.loads((FIXTURES / "results-v1/results.json").read_text())
    trial = document["trials"][0]
    for key, value in change.items():
        (trial["metrics"] if key.isupper() else trial if key in trial else document["gating"])[key] = value
    Path("results.json").write_text(json.dumps(document))
    return "results.json"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"COMPLETED": 1}, "1 of 100 jobs ended as intended"),
        ({"ACCEPTED": 1, "COMPLETED": 1}, "1 jobs were accepted, not 100"),
        ({"FAILED": 9}, "9 jobs failed"),
        ({"metrics": {"ACCEPTED": 100, "COMPLETED": 1}}, "1 jobs were completed, not 100"),
        ({"COMPLETED": 1, "CANCELLED": 99}, None),
    ],
)
def test_a_stored_trial_that_lost_jobs_has_failed_whatever_it_says(change, reason):
    trial = sweeper.load(edited(change)).trials[0]
    assert (trial.status, trial.reason) == ("failed" if reason else "ok", reason)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"TIER_N": 7}, "trials.1: TIER_N is 7, but the tier is 100"),
        ({"E2E_TPUT_JPS": -5}, "trials.1: E2E_TPUT_JPS is -5, and cannot be negative"),
        ({"E2E_TPUT_JPS": 1e308}, "1e+308 is not a measurement"),
        ({"E2E_TPUT_JPS": 10**400}, "is not a measurement"),
        ({"E2E_TPUT_JPS": True}, "not True"),
        ({"looks": "9" * 400}, "looks: should be a valid integer"),
        ({"started": "0001-01-01T00:00:00+23:00"}, "started: date value out of range"),
        ({"build": "\ud800"}, "invalid JSON"),
        ({"tier": 10**400}, "is not a measurement"),
        ({"duration_s": -1}, "duration_s: should be greater than or equal to 0"),
        ({"threshold_pct": -10}, "threshold_pct: should be greater than 0"),
        ({"thresholds_pct": {"E2E_TPUT_JPS": 0}}, "E2E_TPUT_JPS: should be greater than 0"),
    ],
    ids=range(12),
)
def test_stored_results_that_cannot_be_true_are_refused(cli, change, message):
    assert message in cli("report", edited(change), exits=2).stderr


def test_a_failed_write_leaves_the_earlier_results(tmp_path, monkeypatch):
    folder = synthetic.stored(tmp_path / "run", synthetic.sweep(trials=2))

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(sweeper.SweeperError, match="No space left"):
        store.save(synthetic.sweep(trials=3), folder)
    assert len(store.load(folder).trials) == 2
    assert os.listdir(folder) == ["results.json"]


def test_two_sweeps_begun_in_one_second_get_a_folder_each():
    first, second = (OutDir(None, False, Redactor()) for _ in range(2))
    second.path = first.path
    for out in (first, second):
        out.begin(Results(trials=[]))
    assert first.path != second.path


def test_resuming_keeps_a_candidates_own_failure():
    failures = [Trial(build="new", tier=1, status="failed", host_fault=fault) for fault in (False, True)]
    synthetic.stored(Path("out"), Results(trials=failures, builds=[Build(label="new", role="candidate")]))
    out = OutDir(Path("out"), True, Redactor())
    with out.owned(0, print):
        out.begin(Results(trials=[]))
    assert [trial.host_fault for trial in out.results.trials] == [False] and len(out.results.warnings) == 1


def test_the_generated_docs_are_current():
    assert [path.name for path, text in generated_docs.pages().items() if path.read_text() != text] == [], (
        "run `make docs`"
    )


def test_a_sweep_is_not_resumed_on_another_cluster(tmp_path):
    out = OutDir(stored(tmp_path / "out", sweep(setup={"cluster": "alpha"})), True, Redactor())
    with out.owned(0, print), pytest.raises(UsageError, match="begun on the cluster alpha"):
        out.begin(sweep(setup={"cluster": "beta"}))


def test_a_round_is_saved_whole_before_its_logs_can_fail(tmp_path):
    out = OutDir(tmp_path / "out", False, Redactor())
    with out.owned(0, print):
        out.begin(sweep(trials=0))
        (tmp_path / "out/trials").touch()
        with pytest.raises(SweeperError, match="cannot create"):
            out.add(sweep(trials=2).trials, [{"output.log": b"x"}] * 2)
    assert len(store.load(tmp_path / "out").trials) == 2
