"""Reads results in any form that sweeper knows, and writes its own."""

import contextlib
import os
import re
import tarfile
import tempfile
import zipfile
from pathlib import Path

from ..base.errors import SweeperError, UsageError
from ..base.textfile import read_text
from ..base.validation import validated
from . import block, checks, suite
from .model import FORMAT_VERSION, Results, Trial, folder_of, stored_in

RESULTS_FILE = "results.json"
SEARCH_FILE = "search.json"
AGAINST_BASE = "against-base"  # This subfolder holds the sweep that compared a PR with the PR's base.


def load(path: Path) -> Results:
    """Reads a result folder, a results.json, Spur's suite file, or a log."""
    if path.is_dir():
        if (path / SEARCH_FILE).exists():
            raise UsageError(f"{path}: this is a search, whose reports are in it: report.md, report.html and its JSON")
        if not (path / RESULTS_FILE).exists():
            last = max(path.glob(f"*/{RESULTS_FILE}"), default=None)
            hint = f"; name one of the runs in it, such as {last.parent}" if last else ""
            raise UsageError(f"{path}: this folder has no {RESULTS_FILE}{hint}")
        path /= RESULTS_FILE
    text = read_text(path)
    # The logs in an archive would read as one, whatever builds they are of.
    if "\0" in text and path.is_file() and (tarfile.is_tarfile(path) or zipfile.is_zipfile(path)):
        raise UsageError(f"{path}: this is an archive; unpack it, and name the results in it")
    if re.match(r'\s*\{\s*("|$)', text) and _is_json_document(text):
        return _load_json(text, path)
    blocks = block.parse_log(text, str(path))
    if not blocks:
        raise UsageError(_why_no_results(text, path))
    return suite.from_blocks(blocks, path.stem)


def load_deciding(path: Path) -> Results:
    """Loads the sweep that gives the verdict: the one against a PR's base, if that has superseded the one at `path`."""
    results = load(path)
    folder = folder_of(results)
    if not (results.superseded and folder and (folder / AGAINST_BASE).exists()):
        return results
    deciding = load(folder / AGAINST_BASE)
    return deciding.model_copy(update={"warnings": [results.superseded, *deciding.warnings]})


def find_runs(folder: Path) -> list[Path]:
    """Finds the result folders at or below `folder`. A folder that may not be listed counts, since it may be one."""
    found = []

    def count_as_unreadable(error: OSError) -> None:
        if isinstance(error, PermissionError) and Path(error.filename).name != "lost+found":
            found.append(Path(error.filename))

    for parent, folders, files in os.walk(folder, onerror=count_as_unreadable):
        if SEARCH_FILE in files and Path(parent) != folder:  # A search's probes are no runs of their own.
            folders.clear()
        elif RESULTS_FILE in files:
            found.append(Path(parent))
            folders[:] = [name for name in folders if name not in ("trials", AGAINST_BASE)]
    return sorted(found)


def save(results: Results, folder: Path) -> None:
    write_atomically(folder / RESULTS_FILE, results.model_dump_json(indent=1, exclude_none=True).encode())


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, the file holds either what it held or all of `data`."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise SweeperError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def require_writable(folder: Path, flag: str) -> None:
    """Checks without creating anything, so that a refused command leaves nothing behind."""
    existing = next(each for each in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(each))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise UsageError(f"{flag}: cannot write in {existing}: {error.strerror}") from error


def _is_json_document(text: str) -> bool:
    """A log may open with a line of JSON, but only a log has a line that opens a block."""
    return not re.search(r'^[^"\n]*(TIER_N|PERF_METRICS_JSON)=', text, re.MULTILINE)


def _why_no_results(text: str, path: Path) -> str:
    for number, line in enumerate(text.split("\n"), 1):
        if re.search(r'"(tiers|format_version)"\s*:', line):
            return f"{path}:{number}: the JSON has other text around it, such as a markdown fence; save it alone"
        if found := re.search(r"(TIER_N|PERF_METRICS_JSON)\s*=", line):
            return f"{path}:{number}: {found[1]} should start its line; remove the {line[: found.start()][-60:]!r}"
    return f"{path}: no results in it: no block that starts at TIER_N=, and no PERF_METRICS_JSON= line"


def _load_json(text: str, path: Path) -> Results:
    document = checks.decode_json(text, str(path))
    if "format_version" in document:
        version = document["format_version"]
        if isinstance(version, int) and version > FORMAT_VERSION:
            line = text.count("\n", 0, text.find('"format_version"')) + 1
            raise UsageError(
                f"{path}:{line}: format version {version} is newer than this sweeper reads "
                f"({FORMAT_VERSION}); upgrade sweeper"
            )
        results = validated(Results, text.encode(), str(path))
        trials = [
            _checked(trial, results.setup.scenario, f"{path}: trials.{number}")
            for number, trial in enumerate(results.trials, 1)
        ]
        return stored_in(results.model_copy(update={"trials": trials}), path.parent)
    if "tiers" in document:
        return suite.parse_suite(document, str(path), path.stem)
    raise UsageError(f"{path}: neither sweeper's results (no format_version) nor a suite file (no tiers)")


def _checked(trial: Trial, scenario: str | None, place: str) -> Trial:
    """A trial whose own figures say that it is not ok has failed, as it would have when it ran."""
    for key, value in trial.metrics.items():
        checks.require_measurement(key, value, place)
    if trial.metrics.get("TIER_N", trial.tier) != trial.tier:
        raise UsageError(f"{place}: TIER_N is {trial.metrics['TIER_N']:g}, but the tier is {trial.tier}")
    reason = checks.shortfall({"TIER_N": trial.tier} | trial.metrics)
    accepted = trial.metrics.get("ACCEPTED", trial.tier)
    if scenario in ("burst", "checkup") and accepted < trial.tier:  # Another may set its own number of jobs.
        reason = reason or f"{accepted:g} jobs were accepted, not {trial.tier}"
    if trial.status == "ok" and reason:
        return trial.model_copy(update={"status": "failed", "reason": reason})
    return trial.model_copy(update={"metrics": suite.without_placeholders(trial.metrics)})
