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
from sweeper.results import store
from sweeper.results.model import FORMAT_VERSION, Build, Results, Trial
from sweeper.results.redaction import Redactor
from sweeper.running.outdir import OutDir

from ..rigs import generated_docs, synthetic
from ..rigs.program import FIXTURES, ROOT

TRIALS = st.builds(
    Trial,
    build=st.text(),
    tier=st.integers(1, 10**6),
    status=st.sampled_from(["ok", "failed", "interrupted", "skipped"]),
    reason=st.none() | st.text(),
    metrics=st.dictionaries(st.text(), st.integers(-(2**53), 2**53) | st.floats(1e-30, 1e30)),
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
