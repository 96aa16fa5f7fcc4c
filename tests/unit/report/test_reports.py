import csv
import html
import io
import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given
from hypothesis import strategies as st

import sweeper
from sweeper.analysis import judging
from sweeper.analysis.rules import Rules
from sweeper.report import formats
from sweeper.report.documents import answer
from sweeper.results import model, store
from sweeper.results.model import Gating, Trial
from sweeper.results.redaction import Redactor

from ...rigs.program import FIXTURES
from ...rigs.synthetic import in_turns, stored, sweep

REAL = FIXTURES / "results-v1"
NASTY = "=1+1|`x` <script>alert(1)</script> @octocat #1 $a_b$ \\| **b**"


def as_github_renders(baseline, candidate):
    text, _ = formats.render(judging.of_sides(baseline, [candidate], Rules()), "markdown")
    return cmarkgfm.github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE)


def hostile(text):
    results = sweep(text, host=text)
    failed = Trial(build=text, tier=100, status="failed", reason=text, log_tail=f"```\n{text}")
    return results.model_copy(update={"trials": [*results.trials, failed], "warnings": [f"x {text}"], "command": text})


@given(st.text("|`\\<>@#*_[]()!&$~ab/-", min_size=1, max_size=12) | st.just(NASTY))
def test_a_label_changes_no_structure_and_mentions_nobody(label):
    page, plain = (as_github_renders(sweep(), hostile(text)) for text in (label, "plain"))
    assert re.findall(r"</?\w+", page) == re.findall(r"</?\w+", plain)
    assert label in [html.unescape(text) for text in re.findall(r"<code>(.*?)</code>", page)]
    assert not re.search(r"[@#]\w", html.unescape(re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL)))


def test_a_name_in_angle_brackets_can_be_read_in_a_terminal():
    text, _ = formats.render(judging.of_sides(sweep(), [sweep("<T as Future>::poll")], Rules()), "markdown")
    assert "`<T as Future>::poll`" in text


@pytest.mark.parametrize("tiers", [150, 400])
def test_a_long_report_drops_detail_and_keeps_the_verdict(tiers):
    more = {f"PHASE_P{number}_WALL_S": 1 for number in range(5)}
    old = sweep(tiers=range(1, tiers + 1), trials=3, **more)
    new = sweep("pr", tiers=range(1, tiers + 1), trials=3, E2E_TPUT_JPS=lambda tier: 5 if tier == tiers else 50, **more)
    text, _ = formats.render(judging.of_sides(old, [new], Rules()), "markdown")
    assert len(text) <= 65536 and text.startswith("### 🔴 Regressed") and "**regressed**" in text and "left out" in text


def test_the_controllers_counters_are_left_to_the_html(cli, tmp_path):
    old = stored(tmp_path / "a", sweep(RPC_STATS_TOTAL_US=1000))
    new = stored(tmp_path / "b", sweep("pr", RPC_STATS_TOTAL_US=9000, E2E_TPUT_JPS=30))
    text, page = (
        cli("compare", "--baseline", old, "--candidate", new, "--format", form).stdout for form in ("markdown", "html")
    )
    assert "RPC stats" not in text and "RPC stats" in page and "of which no profile was taken" in text


def test_a_clear_regression_that_is_not_gated_is_in_the_first_line_and_changes_no_verdict(cli, tmp_path):
    results = in_turns(baseline={"BACKFILL_CYCLE_AVG_US": 500}, BACKFILL_CYCLE_AVG_US=6000, noise=0.001)
    first = cli("report", stored(tmp_path / "a", results), "--strict").stdout.partition("\n")[0]
    assert re.search(r"Unchanged: .*; worse but not gated: Backfill cycle time \+1,[01]\d\d% at tier 100$", first)


@pytest.mark.parametrize(
    ("cycles_us", "is_named"),
    [((3000, 12000, 4000, 9000), True), ((500, 2000, 700, 1500), False), ((25, 100, 35, 75), False)],
)
def test_a_far_worse_metric_is_on_the_first_screen_though_the_rounds_are_too_few(cli, tmp_path, cycles_us, is_named):
    results = in_turns(trials=4, gating=Gating(open_ended=True), baseline={"BACKFILL_CYCLE_AVG_US": 500})
    for trial, cycle_us in zip(results.trials[1::2], cycles_us, strict=True):
        trial.metrics["BACKFILL_CYCLE_AVG_US"] = cycle_us
    first, _, screen = cli("report", stored(tmp_path / "a", results)).stdout.partition("<details")[0].partition("\n")
    named = re.search(r"Unchanged: .* not gated: Backfill cycle time \+1,[01]\d\d% at tier 100 \(not certain\)$", first)
    assert (bool(named), "Backfill cycle time" in screen) == (is_named, is_named)


def test_two_trials_give_no_absurd_interval(cli, tmp_path):
    text = cli("report", stored(tmp_path / "a", in_turns(trials=2, noise=0.5))).stdout
    assert "Submit RPC time" in text and "too few trials" not in text and not re.search(r"\d,\d{3}%", text)


def test_an_inconclusive_report_says_what_is_ruled_out_and_how_to_settle_it(cli, tmp_path):
    results = in_turns(trials=6, noise=0.06, gating=Gating(open_ended=True))
    results = results.model_copy(update={"command": "sweeper run --budget 2m --tiers 100"})
    folder = stored(tmp_path / "sweeper-results/20260101-000000", results)
    text, changes = (
        cli("report", folder).stdout,
        json.loads(cli("report", folder, "--format", "json").stdout)["changes"],
    )
    worst = max(-each["low_pct"] if each["better"] == "higher" else each["high_pct"] for each in changes)
    assert f"`pr` is at most {math.ceil(worst)}% slower" in text.partition("\n")[0]
    rounds, minutes = map(int, re.search(r"About (\d+) rounds in all .* take (\d+) min more", text).groups())
    assert rounds == max(each["trials_needed"] or 0 for each in changes) and minutes == math.ceil((rounds - 6) / 3)
    budget = re.search(r"sweeper run --tiers 100 --out sweeper-results/20260101-000000 --resume --budget (\d+)m", text)
    assert int(budget[1]) > 2 + minutes


@pytest.mark.parametrize(
    ("name", "flags", "start"),
    [("a.html", [], "<!"), ("a.JSON", [], "{"), ("a.txt", [], "###"), ("a.html", ["--format", "markdown"], "###")],
)
def test_the_outputs_name_chooses_the_format_unless_a_flag_does(cli, tmp_path, name, flags, start):
    cli("report", stored(tmp_path / "a", in_turns()), "--output", tmp_path / name, *flags)
    assert (tmp_path / name).read_text().startswith(start)


def test_a_folder_of_runs_is_refused_with_the_name_of_one(cli, tmp_path):
    runs = [stored(tmp_path / "runs" / name, in_turns()) for name in ("20260101", "20260102")]
    assert f"name one of the runs in it, such as {runs[1]}" in cli("report", tmp_path / "runs", exits=2).stderr


@pytest.mark.parametrize("flags", [["--threshold", "9"], ["--gate", "E2E_TPUT_JPS,SUBMIT_TPUT_JPS"]])
def test_a_sweep_that_is_judged_by_other_rules_is_not_offered_for_resuming(cli, tmp_path, flags):
    results = in_turns(trials=6, noise=0.08, gating=Gating(open_ended=True, gates=["E2E_TPUT_JPS"]))
    folder = stored(tmp_path / "a", results.model_copy(update={"command": "sweeper run --tiers 100"}))
    assert "--resume" in cli("report", folder).stdout
    text = cli("report", folder, *flags).stdout
    assert "a new sweep with these gates and thresholds would take about" in text and "--resume" not in text


def test_markdown_leaves_repeats_and_detail_to_the_page(cli):
    text, page = (cli("report", REAL, "--format", form, "--charts", "charts").stdout for form in ("markdown", "html"))
    assert len(text.splitlines()) < 90
    for title in ("Submit time", "Total time", "Queue wait, max", "Timeline"):
        assert title in page and title not in text


@pytest.mark.parametrize(
    ("metric", "warning"), [("SLOTS_FULL_PCT", "Slots, not the scheduler"), ("HARNESS_BUSY_PCT", "driver took")]
)
def test_a_limit_other_than_the_scheduler_is_warned_of(cli, tmp_path, metric, warning):
    text = cli("report", stored(tmp_path / "a", sweep(tiers=(10, 90), **{metric: lambda tier: tier}))).stdout
    assert re.search(rf"{warning}.* tier 90\b", text)


@pytest.mark.parametrize("load", [{"HARNESS_BUSY_PCT": 90}, {"ARRIVAL_PLANNED_JPS": 200, "ARRIVAL_REACHED_JPS": 120}])
@pytest.mark.parametrize(("mode", "is_named"), [("fresh", True), ("existing", False)])
def test_clients_that_were_the_limit_point_to_submit_hosts_where_those_work(cli, tmp_path, load, mode, is_named):
    text = cli("report", stored(tmp_path / "a", sweep(setup={"mode": mode}, **load))).stdout
    assert ("--submit-hosts spreads the clients" in text) == is_named


@pytest.mark.parametrize(("reached", "is_warned_of"), [(120, True), (190, False)])
def test_an_arrival_rate_that_was_not_reached_is_warned_of(cli, tmp_path, reached, is_warned_of):
    text = cli("report", stored(tmp_path / "a", sweep(noise=0, ARRIVAL_PLANNED_JPS=200, ARRIVAL_REACHED_JPS=reached)))
    assert (f"asks for 200.0 arrivals a second, and nightly got {reached}.0" in text.stdout) == is_warned_of


def test_html_is_self_contained_and_its_charts_are_saved(cli):
    cli("report", REAL, "--format", "html", "--output", "page.html")
    page = Path("page.html").read_text()
    assert page.count("<svg") == 7 and not re.search(r'(src|href)="(?!#|data:)', page)
    assert page.index("<table>") < page.index("against its threshold")
    for chart in page.split("<svg")[2:]:
        assert "#0072b2" in chart and "#d55e00" in chart
    assert [path.read_bytes()[1:4] for path in Path("page-charts").iterdir()] == [b"PNG"] * 7


def test_labels_stay_text_in_html_csv_and_junit(cli, tmp_path):
    folder = stored(tmp_path / "a", hostile(NASTY))
    assert "<script" not in cli("report", folder, "--format", "html").stdout
    rows = list(csv.DictReader(io.StringIO(cli("report", folder, "--format", "csv").stdout)))
    assert {row["build"] for row in rows} == {"'" + NASTY} and rows[-1]["E2E_TPUT_JPS"] == ""
    suite = ElementTree.fromstring(cli("report", folder, "--format", "junit").stdout)[0]
    assert (suite.get("tests"), suite.get("errors"), suite.find("*/error").get("message")) == ("6", "1", NASTY)


def test_exports_have_their_readers_shapes(cli, tmp_path):
    folder = stored(tmp_path / "a", sweep(noise=0))

    def export(*form):
        return json.loads(cli("report", folder, "--format", *form).stdout)

    assert export("bencher")["burst/100"]["e2e-tput-jps"] == {"value": 50, "lower_value": 50, "upper_value": 50}
    assert [(each["name"], each["unit"], each["value"]) for each in export("github-action-benchmark")] == [
        ("burst/100/SUBMIT_TPUT_JPS", "jobs/s", 300),
        ("burst/100/E2E_TPUT_JPS", "jobs/s", 50),
    ]
    assert [each["value"] for each in export("github-action-benchmark", "--direction", "smaller")] == [1200, 7]
    assert export("perfdash")["dataItems"] == [
        {"data": {"Perc50": 7000}, "unit": "ms", "labels": {"Metric": "dispatch_wait", "Benchmark": "burst/100"}}
    ]


def test_stored_results_can_be_redacted(cli):
    suite = FIXTURES / "suite.json"
    assert "node1" in cli("compare", "--baseline", suite, "--candidate", suite).stdout
    assert "node1" not in cli("compare", "--baseline", suite, "--candidate", suite, "--redact-hosts").stdout


def test_redaction_covers_pooled_files_and_spares_columns_and_keys(cli, tmp_path):
    first, second = (stored(tmp_path / str(seed), sweep(seed=seed, host=f"secret{seed}")) for seed in (1, 2))
    assert (
        "secret"
        not in cli("compare", "--baseline", first, "--baseline", second, "--candidate", first, "--redact-hosts").stdout
    )
    redactor = Redactor()
    redactor.learn("host-1", ["controller"])
    assert redactor.file("a.csv", b"controller_cpu_s\ncontroller") == b"controller_cpu_s\nhost-1"
    assert redactor.file("a.log", b"CONTROLLER_CPU_S=1.5\nON=controller") == b"CONTROLLER_CPU_S=1.5\nON=host-1"


def test_redacted_hosts_that_differ_still_differ(cli, tmp_path):
    for name in ("alpha", "beta"):
        stored(tmp_path / name, sweep(host=name))
    text = cli("compare", "--baseline", "alpha", "--candidate", "beta", "--redact-hosts").stdout
    assert "Different hosts: host-1 for the baseline, host-2 for the candidate" in text


@pytest.mark.parametrize(
    "command",
    [
        "report a --output a/results.json",
        "report a/results.json --output a/../a/results.json",
        "compare --baseline a --candidate b.log --output b.log",
        "history . --output a/results.json",
        "check a --suggest --output a/results.json",
        "run --tiers 1 --out a --resume --output a/results.json",
    ],
)
def test_a_report_never_replaces_its_input(cli, tmp_path, command):
    inputs = [stored(tmp_path / "a", sweep()) / "results.json", Path(shutil.copy(FIXTURES / "tier.log", "b.log"))]
    before = [path.read_text() for path in inputs]
    assert "would replace" in cli(*command.split(), exits=2).stderr
    assert [path.read_text() for path in inputs] == before


def test_exports_of_a_sweep_that_stopped_early_claim_nothing(cli, tmp_path):
    whole = store.load(FIXTURES / "results-v1")
    stored(tmp_path / "one", whole.model_copy(update={"trials": model.side(whole, "baseline").trials}))
    assert json.loads(cli("report", "one", "--format", "bencher").stdout) == {}
    stored(tmp_path / "short", sweep().model_copy(update={"planned_tiers": [100, 1000]}))
    junit = ElementTree.fromstring(cli("compare", "--baseline=short", "--candidate=short", "--format=junit").stdout)
    assert "stopped before tier 1,000" in junit.find(".//testcase[@name='verdict']/skipped").get("message")


def test_shell_completion_offers_commands_flags_and_formats():
    def complete(words):
        env = {"_SWEEPER_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return subprocess.run([sys.executable, "-m", "sweeper"], env=env, capture_output=True, text=True).stdout.split()

    assert complete("sweeper hi") == ["plain,history"]
    assert complete("sweeper run --tie") == ["plain,--tiers"]
    assert complete("sweeper report --format bench") == ["plain,bencher", "plain,benchstat"]


def test_help_imports_nothing_heavy():
    imported = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sweeper", "--help"], capture_output=True, text=True
    )
    assert "Commands" in imported.stdout and not re.search(r"pydantic|paramiko|jinja2|scipy|rich", imported.stderr)


def test_a_sweep_that_was_cut_short_rules_nothing_out_and_says_how_to_go_on(cli, tmp_path):
    results = in_turns(trials=6, noise=0.06, gating=Gating(open_ended=True))
    results = results.model_copy(update={"planned_tiers": [100, 1000], "command": "sweeper run --repeat 6 --out x"})
    text = cli("report", stored(tmp_path / "x", results)).stdout
    assert "is at most" not in text and "sweeper run --repeat 6 --out x --resume" in text


def test_the_first_table_has_the_largest_other_regressions_and_a_lost_backfill(cli, tmp_path):
    worse = {f"CLASS_{name}_WAIT_MEAN_S": factor for factor, name in enumerate("ABCDE", 2)}
    before = dict.fromkeys(worse, 1) | {"BACKFILLED_JOBS": 80}
    folder = stored(tmp_path / "out", in_turns(baseline=before, BACKFILLED_JOBS=0, **worse))
    first_table, _, folded = cli("report", folder).stdout.partition("<details>")
    assert [f"Class {name}: wait, mean (s)" in first_table for name in "abcde"] == [False, False, True, True, True]
    assert "Backfilled" in first_table and "Class a: wait" in folded and "too few trials" not in first_table


@pytest.mark.parametrize("name", ["hosts", "submit-hosts"])
@pytest.mark.parametrize(
    "form", ["sweeper run --{flag} '{0}'", "sweeper run '--{flag}={0}'", "SWEEPER_{key}='{0}' sweeper"]
)
def test_a_range_of_hosts_is_redacted_from_the_command(name, form):
    redactor = Redactor()
    redactor.learn("host-1", ["login1"])
    command = form.format("login[1-2]", flag=name, key=name.upper().replace("-", "_"))
    redacted = redactor.results(sweep().model_copy(update={"command": command})).command
    assert redacted == command.replace("login[1-2]", "HOSTS").replace("'", "")


def test_junit_gives_a_change_from_zero_in_the_metrics_unit():
    report = sweeper.render(
        sweeper.compare(sweep(QUEUE_WAIT_P50_S=0), sweep("pr", noise=0, QUEUE_WAIT_P50_S=3), gate=["QUEUE_WAIT_P50_S"]),
        "junit",
    )
    assert "0 to 3 (+3 s)" in report


def test_json_says_why_a_sweep_of_two_builds_has_no_comparison():
    results = in_turns()
    stopped = results.model_copy(update={"trials": results.trials[:1]})
    assert "There is no comparison" in json.loads(sweeper.render(stopped, "json"))["warnings"][0]


@pytest.mark.parametrize(
    ("verdict", "low", "high", "shown"),
    [
        ("regressed", 40, 900, "+40% or worse"),
        ("regressed", -95, -40, "-40% or worse"),
        ("improved", -95, -40, "-40% or better"),
    ],
)
def test_a_proved_change_with_a_wide_interval_shows_its_nearer_end(verdict, low, high, shown):
    (change, *_) = sweeper.compare(sweep(), sweep("pr")).changes
    wide = change.model_copy(
        update={"verdict": verdict, "change_pct": (low + high) / 2, "low_pct": low, "high_pct": high}
    )
    assert answer.interval_of(wide) == shown
