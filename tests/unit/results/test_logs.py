import itertools
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sweeper.remote.driver.summary.block import Block, nearest_rank

import sweeper
from sweeper.base.errors import UsageError
from sweeper.results.block import parse_log

from ...rigs.program import FIXTURES

LOG = (FIXTURES / "tier.log").read_text()
SUITE = json.loads((FIXTURES / "suite.json").read_text())


def load(content):
    Path("saved.log").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [trial.metrics for trial in sweeper.load("saved.log").trials]


def each_line(form):
    return "".join(form.format(line) + "\n" for line in LOG.splitlines())


def test_the_tier_block_is_read_whole():
    (metrics,) = load(LOG)
    assert len(metrics) == 32
    assert (metrics["SUBMIT_TPUT_JPS"], metrics["QUEUE_WAIT_P50_S"], metrics["COMPLETED_SAMPLED"]) == (159.9, 3, 100)


def test_the_suite_file_and_the_json_line_say_what_the_block_says():
    line = "noise\nPERF_METRICS_JSON=" + json.dumps(SUITE["tiers"][0]).replace("parallel", "submitters")
    assert load(json.dumps(SUITE)) == load(line) == load(LOG)


@pytest.mark.parametrize(
    "saved",
    [
        LOG.replace("\n", "\r\n"),
        LOG.encode("utf-8-sig"),
        LOG.replace("\n", "\r\n").encode("utf-16"),
        LOG.encode("utf-16-be"),
        each_line("\x1b[1;32m{}\x1b[0m"),
        each_line("2026-07-06T09:12:44.1234567Z {}"),
        each_line("perf\tRun it\t2026-07-06T09:12:44.1234567Z {}"),
        each_line("  {} \n"),
        "HOME=/root\nN=300  SLEEP=0s\n" + LOG + "\nRETRIES=3\nRETRIES=4\n",
        LOG.replace("[bench] done", "COMMIT=1234e567"),
        LOG.replace("=236", "=" + "0" * 5000 + "236"),
        LOG.replace("[bench] done", "CUDA_VISIBLE_DEVICES=0,1"),
        each_line("node01: {}"),
        each_line("2026-07-06T09:12:44Z  0: {}"),
        "Running: TIER_N=300\n" + LOG,
        '{"level": "info"}\n' + LOG,
    ],
    ids=itertools.count(),
)
def test_a_log_reads_the_same_however_it_was_saved(saved):
    assert load(saved) == load(LOG)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (LOG.replace("159.9", "159,9"), "saved.log:8: SUBMIT_TPUT_JPS=159,9 has a decimal comma"),
        (LOG.replace("159.9", "NaN"), "saved.log:8: SUBMIT_TPUT_JPS is NaN"),
        (LOG.replace("159.9", "1e999"), "not a measurement"),
        (LOG.replace("159.9", "-1"), "cannot be negative"),
        (LOG.replace("159.9", ""), "should be a number"),
        (LOG.replace("PEAK_IN_QUEUE", "ACCEPTED"), "saved.log:17: ACCEPTED is given twice"),
        (LOG.partition("DRAIN_WALL_S")[0], "saved.log:13: the block that starts on line 3 is cut off"),
        (LOG.partition("/6/6/6")[0], "saved.log:21: TURNAROUND_S is cut off"),
        (LOG + LOG.replace("PEAK_IN_QUEUE=236\n", ""), "lacks PEAK_IN_QUEUE"),
        (LOG.partition("ACCEPTED=300\n")[2], "outside any block"),
        ("-----BEGIN SWEEPER BLOCK-----\nTIER_N=1\n", "no END line"),
        ('x\nPERF_METRICS_JSON={"tier_n": 3', "saved.log:2: the JSON is cut off"),
        ('PERF_METRICS_JSON={"tier_n": 3, "tier_n": 4}', "saved.log:1: tier_n is given twice"),
        (json.dumps(SUITE, indent=1).replace("159.9", "NaN"), "saved.log:21: NaN"),
        ('{\n"format_version": 2, "trials": []}', "saved.log:2: format version 2 is newer"),
        (LOG.replace("159.9", "1e308"), "saved.log:8: SUBMIT_TPUT_JPS is 1e+308, which is not a measurement"),
        (LOG.replace("159.9", "1e-320"), "not a measurement"),
        (LOG.replace("159.9", "9" * 5000), "not a measurement"),
        (json.dumps(SUITE, indent=1).replace("159.9", "9" * 400), "saved.log:21: 99999"),
        (json.dumps(SUITE).replace("159.9", "-1"), "SUBMIT_TPUT_JPS is -1, and cannot be negative"),
        (each_line("node01: {}").replace("159.9", "NaN"), "saved.log:8: SUBMIT_TPUT_JPS is NaN"),
        (each_line("bench-1  | {}"), "saved.log:3: TIER_N should start its line; remove the 'bench-1  | '"),
        (f"```json\n{json.dumps(SUITE)}\n```", "saved.log:2: the JSON has other text around it, such as a markdown"),
        ('{"tiers": [],\n}', """near '{"tiers": [], }'"""),
        ("", "no results in it"),
        (LOG.replace("ACCEPTED", "WARMUP=0\nACCEPTED").partition("DRAIN")[0], "lacks DRAIN_WALL_S"),
        (LOG.partition("DRAIN")[0] + "EXIT_CODE=1", "lacks DRAIN_WALL_S"),
        ("TIER_N=1\nOWN=1\nMORE=1\nTIER_N=1\nOWN=2", "lacks MORE"),
        ("TIER_N=1\n\nOWN=1\n\nMORE=1\n\nTIER_N=1\n\nOWN=2", "lacks MORE"),
    ],
    ids=itertools.count(),
)
def test_a_damaged_log_is_refused_with_file_and_line(saved, message):
    with pytest.raises(UsageError) as error:
        load(saved)
    assert message in str(error.value)


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_an_archive_of_logs_is_named_as_one(form):
    with pytest.raises(UsageError, match="this is an archive"):
        sweeper.load(shutil.make_archive("logs", form, FIXTURES, "released"))


def test_the_interleaved_lines_of_two_hosts_are_a_trial_each():
    slower = LOG.replace("159.9", "80.5")
    lines = zip(LOG.splitlines(), slower.splitlines(), strict=True)
    assert load("".join(f"node01: {one}\nnode02: {other}\n" for one, other in lines)) == load(LOG + slower)


@pytest.mark.parametrize(
    "line", ["\r" * 300_000 + "x", "NOTE=a" + " " * 10**6 + "b", "NOTE=" + "1" * 10**6 + "x"], ids=range(3)
)
def test_a_long_run_of_one_character_is_read_in_one_pass(line):
    assert load(LOG.replace("ACCEPTED", f"{line}\nACCEPTED")) == load(LOG)


def test_a_variable_below_one_of_several_blocks_is_no_part_of_it():
    bare = LOG.removesuffix("[bench] done\n")
    assert load(f"{bare}{bare}\nEXIT_CODE=0") == load(LOG) * 2
    own = "TIER_N=1\nOWN=1\n\nLATE=2\n"
    assert load(f"{own}done\nRETRIES=3\n{own}") == [{"TIER_N": 1, "OWN": 1, "LATE": 2}] * 2


def test_zeros_that_mean_not_measured_are_absent():
    (metrics,) = load(LOG.replace("AVG_US=1221", "AVG_US=0").replace("SAMPLED=100 C", "SAMPLED=0 C"))
    assert not [name for name in metrics if name.startswith(("SUBMITJOB_RPC", "QUEUE_WAIT", "RUN_TIME"))]


@pytest.mark.parametrize("counts", ["ACCEPTED=299 FAILED=0", "ACCEPTED=300 COMPLETED=299"])
def test_a_block_that_lost_jobs_is_no_sample(counts):
    load(LOG.replace("ACCEPTED=300", counts))
    assert sweeper.load("saved.log").trials[0].status == "failed"


def test_a_file_over_1_gb_is_refused_unread():
    with open("huge.log", "wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(UsageError, match="larger than 1 GB"):
        sweeper.load("huge.log")


def test_percentiles_are_nearest_rank():
    assert [nearest_rank([15, 20, 35, 40, 50], percent) for percent in (0, 30, 40, 50, 100)] == [15, 20, 20, 35, 50]


NUMBERS = st.floats(0, 1e9).map(lambda value: round(value, 3))
NOISE = st.text(st.characters(exclude_characters="=-"))


@given(st.dictionaries(st.from_regex(r"OWN_[A-Z]{1,6}", fullmatch=True), NUMBERS), st.lists(NUMBERS, min_size=1), NOISE)
def test_what_the_driver_writes_is_what_the_parser_reads(values, waits, noise):
    block = Block()
    for key, value in {"TIER_N": 10, **values}.items():
        block.add(key, value)
    block.add_spread("DISPATCH_WAIT_S", waits)
    (parsed,) = parse_log(f"{noise}\nLOGIN=1\n{block}\n{noise}\nLOGOUT=1", "log")
    assert {key: value for key, value in parsed.items() if "WAIT" not in key} == {"TIER_N": 10, **values}
    assert (parsed["DISPATCH_WAIT_MIN_S"], parsed["DISPATCH_WAIT_MAX_S"]) == (min(waits), max(waits))


@given(st.integers(0, len(LOG)))
def test_a_log_cut_anywhere_is_refused_or_right(length):
    try:
        parsed = parse_log(LOG[:length], "log")
    except UsageError:
        return
    assert parsed in ([], parse_log(LOG, "log"))


@given(st.lists(st.sampled_from(LOG.splitlines()) | st.text() | st.text().map("PERF_METRICS_JSON={}".format)))
def test_any_text_gives_blocks_with_a_tier_or_a_message(lines):
    try:
        assert all(block["TIER_N"] >= 1 for block in parse_log("\n".join(lines), "log"))
    except UsageError as error:
        assert str(error).startswith("log:")


def test_labelled_blocks_count_beside_plain_ones_and_labelled_progress_does_not():
    text = "INFO: TIER_N=5\nTIER_N=5\nFAILED=0\nnode01: TIER_N=5\nnode01: FAILED=9\n"
    assert [each["FAILED"] for each in parse_log(text, "log")] == [0, 9]


def test_a_comma_in_a_metric_that_other_blocks_have_is_named():
    with pytest.raises(UsageError, match="log:4: LAT_MS has a decimal comma or a thousands separator"):
        parse_log("TIER_N=5\nLAT_MS=999\nTIER_N=5\nLAT_MS=1,001\n", "log")
