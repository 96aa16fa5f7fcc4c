import errno
import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest

import sweeper
from benchmarks import history as simulation
from sweeper.analysis.trends import findings
from sweeper.analysis.trends.levels import find
from sweeper.cli import bisect
from sweeper.results.model import Build, Host, Results, Trial

from ....rigs.synthetic import in_turns, stored, sweep


def noisy(levels, seed=0):
    generator = random.Random(seed)
    return [level * generator.gauss(1, 0.04) for level in levels]


@pytest.mark.parametrize(
    ("levels", "places"),
    [
        ([100] * 12 + [70] * 8, [12]),
        ([100] * 10 + [140] * 6 + [100] * 10, [10, 16]),
        ([100] * 9 + [300] + [100] * 9, []),
    ],
)
def test_shifts_are_found_where_they_are(levels, places):
    assert [level.start for level in find(noisy(levels), 0.001, 0.005).held[1:]] == places


def test_noise_alone_seldom_shifts():
    assert sum(len(find(noisy([100] * 30, seed), 0.001, 0.005).held) > 1 for seed in range(100)) <= 2


@pytest.fixture
def nights(tmp_path):
    for day in range(10):
        stored(tmp_path / f"runs/night-{day}", sweep(f"n{day}", day=day, E2E_TPUT_JPS=50 if day < 6 else 35))
        stored(tmp_path / f"runs/other-{day}", sweep("x", day=day + 0.5, seed=day, host="node9", E2E_TPUT_JPS=500))
    return tmp_path / "runs"


def test_history_keeps_hosts_apart_and_names_the_run(cli, nights):
    (nights / "broken").mkdir()
    (nights / "broken/results.json").write_text("{")
    text = cli("history", nights).stdout
    assert (
        "Worse now: End-to-end throughput -30% at tier 100 since `night-6` (history of 20 runs)" in text
        and "Run broken cannot be read" in text
    )
    (shift,) = [line for line in text.splitlines() if "**worse**" in line]
    assert "`night-6`" in shift and "End-to-end" in shift and "-30%" in shift
    assert cli("history", nights, "--format", "html").stdout.count("<svg") == 2


def test_history_counts_a_copied_run_once_and_takes_thresholds_by_metric(cli, nights):
    shutil.copytree(nights / "night-9", nights / "latest")
    assert (
        "Nothing is wrong now, in a history of 20 runs"
        in cli("history", nights, "--threshold", "E2E_TPUT_JPS=50").stdout
    )
    assert "unknown metric BOGUS" in cli("history", nights, "--threshold", "BOGUS=5", exits=2).stderr


def test_a_folder_of_runs_gives_its_latest_match_as_the_baseline(cli, nights, tmp_path):
    candidate = stored(tmp_path / "pr", sweep("pr", day=20, E2E_TPUT_JPS=35))
    assert (
        "Unchanged: `pr` is not slower than `n9`"
        in cli("compare", "--baseline", nights, "--candidate", candidate).stdout
    )
    assert "than `n8`" in cli("compare", "--baseline", nights, "--candidate", nights / "night-9").stdout
    assert "than `n5`" in cli("compare", "--baseline", nights, "--candidate", nights / "night-6").stdout
    assert "ran after the candidate" in cli("compare", "--baseline", nights, "--candidate", nights / "night-0").stdout
    cli("compare", "--baseline", nights, "--candidate", stored(tmp_path / "far", sweep(host="node5")), exits=3)


@pytest.fixture
def history(cli, tmp_path):
    """Stores a run a night, each from a throughput or as given, and returns the findings."""

    def run(nights, *flags, exits=0):
        for day, night in enumerate(nights):
            if isinstance(night, int | float):
                night = sweep(f"n{day}", day=day, noise=0.03, trials=1, E2E_TPUT_JPS=night)
            stored(tmp_path / f"runs/night-{day}", night)
        found = cli("history", tmp_path / "runs", "--fail-on-regression", "--format", "json", *flags, exits=exits)
        run.first_line = cli("history", tmp_path / "runs", *flags).stdout.partition("\n")[0]
        answer = json.loads(found.stdout)
        assert (answer["passed"], answer["regressed"], "🔴" in run.first_line) == (exits == 0, exits == 1, exits == 1)
        assert exits == 0 or "🟢" not in run.first_line
        return answer["findings"]

    return run


def test_creep_is_drift_from_the_best_level(history):
    (drift,) = [
        each for each in history([50 * 0.93 ** (day // 10) for day in range(60)], exits=1) if each["kind"] == "drift"
    ]
    assert drift["change_pct"] == pytest.approx(-30, abs=4) and "since `night-9`" in history.first_line


def test_a_loss_with_no_step_in_it_is_slow_drift(history):
    assert [each["kind"] for each in history([50 - day / 12 for day in range(150)], exits=1)] == ["drift"]
    assert "by slow drift since `night-" in history.first_line


def test_the_first_line_gives_the_whole_of_a_loss_that_came_in_several_shifts(history):
    found = history([50] * 10 + [40] * 10 + [32] * 10, exits=1)
    assert sorted(each["kind"] for each in found) == ["drift", "shift", "shift"]
    assert re.search(r"-3[4-8]% at tier 100, in steps since `night-9`, the latest at `night-20` \(", history.first_line)


def test_the_first_line_gives_what_is_left_of_a_shift_that_was_partly_mended(history):
    found = history([50] * 10 + [30] * 10 + [40] * 10, exits=1)
    assert [(each["kind"], each["after"]["run"]) for each in found if each["worse"]] == [("shift", "night-10")]
    assert re.search(r"-(19|20|21)% at tier 100 since `night-10`, partly mended from -(39|40|41)%", history.first_line)


def test_a_night_that_got_better_is_no_step_of_a_drift(history):
    history([50] * 10 + [38] * 10 + [26] * 10 + [31] * 10, exits=1)
    assert "in steps since `night-9`, the latest at `night-20`" in history.first_line


@pytest.mark.parametrize("recovery", [[50], [43, 50], [37, 40, 43, 46, 50]])
def test_a_drift_that_was_mended_is_reported_at_its_worst_and_does_not_fail(history, recovery):
    found = history([50 * 0.93 ** (day // 10) for day in range(60)] + sorted(recovery * 10))
    (drift,) = [each for each in found if each["kind"] == "drift"]
    assert drift["change_pct"] == pytest.approx(-30, abs=4) and not drift["is_current"]


def test_a_bad_last_night_is_not_yet_confirmed_even_in_a_short_history(history):
    (found,) = history([50] * 8 + [25], exits=1)
    assert (found["kind"], found["before"]["build"], found["after"]["build"]) == ("latest", "n7", "n8")
    assert "not yet confirmed" in history.first_line


def test_a_mended_regression_is_reported_and_does_not_fail(history):
    found = history([50] * 10 + [30] * 5 + [50] * 5)
    assert [(each["worse"], each["is_current"]) for each in found] == [(True, False), (False, False)]
    assert "Nothing is wrong now" in history.first_line


def test_since_accepts_a_regression_that_is_to_stay(history):
    assert history([50] * 10 + [30] * 5, exits=1)[0]["after"]["run"] == "night-10"
    assert history([], "--since", "2026-01-11") == []


def test_a_failed_night_is_a_finding_and_fails_only_while_it_is_the_latest(history, tmp_path):
    failed = sweep(day=2).model_copy(
        update={"trials": [Trial(build="nightly", tier=100, status="failed", reason="it crashed")]}
    )
    assert history([50, 50, failed], exits=1)[0]["detail"] == "it crashed" and "`night-2`, failed" in history.first_line
    stored(tmp_path / "runs/later", sweep(day=3))
    assert [each["kind"] for each in history([])] == ["failed"]


def test_a_change_of_hosts_or_settings_is_said(history):
    moved = [sweep(day=day, host="node2", setup={"parallel": 8}, E2E_TPUT_JPS=20) for day in (3, 4)]
    (found,) = history([50, 50, 50, *moved])
    assert found["detail"] == "parallel: 32 to 8; hosts: node1 to node2" and found["after"]["run"] == "night-3"


def on_kernels(*stretches):
    """Ten nights of each throughput and kernel, on one host."""
    for day in range(10 * len(stretches)):
        throughput, kernel = stretches[day // 10]
        changes = {
            "hosts": [Host(name="node1", id="node1", kernel=kernel)],
            "builds": [Build(label="nightly", sha256=str(day), source=f"git:c{day}")],
        }
        yield sweep(day=day, seed=day, E2E_TPUT_JPS=throughput).model_copy(update=changes)


@pytest.mark.parametrize("nights", [11, 20])
def test_a_step_that_came_with_a_new_kernel_is_no_pass_and_blames_no_build(history, cli, nights):
    changed, step = history(list(on_kernels((50, "6.1"), (30, "6.12")))[:nights], exits=3)
    assert changed["detail"] == step["detail"] == "kernel: 6.1 to 6.12" and step["may_be_the_host"]
    assert "The host may be the cause" in history.first_line and "kernel: 6.1 to 6.12" in history.first_line
    assert step["bisect"] is None and "bisect" not in cli("history", "runs").stdout


@pytest.mark.parametrize(
    ("stretches", "run"),
    [
        ([(50, "a"), (30, "b"), (24, "b")], "night-20"),
        ([(50, "a"), (40, "a"), (50, "b")], "night-10"),
    ],
)
def test_a_host_neither_adds_to_a_builds_loss_nor_mends_it(history, stretches, run):
    history(on_kernels(*stretches), exits=1)
    assert re.search(rf"Worse now: End-to-end throughput -(19|20|21)% at tier 100 since `{run}` \(", history.first_line)


def test_small_steps_that_each_came_with_a_new_kernel_are_no_pass(history):
    found = history(on_kernels(*[(50 * 0.92**step, str(step)) for step in range(6)]), exits=3)
    assert [each["may_be_the_host"] for each in found if each["kind"] == "drift"] == [True]


def test_against_a_fixed_reference_a_slower_host_is_not_a_slower_scheduler(history):
    def night(day):
        host = 0.6 if day >= 8 else 1
        results = in_turns(
            seed=day, baseline={"E2E_TPUT_JPS": 50 * host}, E2E_TPUT_JPS=(35 if day >= 14 else 50) * host
        )
        builds = [
            Build(label="nightly", role="baseline", sha256="fixed"),
            Build(label="pr", role="candidate", sha256=str(day), source=f"git:c{day}"),
        ]
        command = "sweeper run --tiers 100 --build-command 'make install' --out x"
        return results.model_copy(update={"builds": builds, "started": sweep(day=day).started, "command": command})

    (found,) = history(map(night, range(20)), exits=1)
    assert (found["after"]["run"], round(found["change_pct"])) == ("night-14", -30)
    assert (
        found["bisect"]
        == "sweeper bisect --tiers 100 --gate E2E_TPUT_JPS --good c13 --bad c14 --build-command 'make install'"
    )


def test_a_short_form_of_the_simulation():
    steady, *changed = simulation.YEARS
    assert simulation.share_found(steady, 0.08, 20) <= 0.05
    assert [simulation.share_found(year, 0.03, 3) for year in changed] == [1] * 4


@pytest.mark.parametrize("is_measured", [True, False])
def test_the_noise_of_a_year_of_references_adds_up_to_no_drift(is_measured):
    assert simulation.share_alarming("Steady", 0.03, 4, is_measured) == 0


@pytest.mark.parametrize("nights", [[50] * 5 + [30], [50] * 3 + [30] * 3])
def test_a_large_change_shows_within_a_week(history, nights):
    assert [each["metric"] for each in history(nights, exits=1)] == ["E2E_TPUT_JPS"]


def test_a_short_history_says_what_it_cannot_show(history):
    assert history([50] * 5) == [] and "too few are alike" in history.first_line


def test_three_measured_runs_are_no_all_clear(history):
    history([50, 50, Results(trials=[], started=sweep(day=2).started), 5])
    assert "🟡 Too early to judge the latest run: it takes 4" in history.first_line


def against(reference, day, throughput=50):
    builds = [Build(label="nightly", role="baseline", sha256=reference), Build(label="pr", role="candidate")]
    return in_turns(seed=day, E2E_TPUT_JPS=throughput).model_copy(
        update={"builds": builds, "started": sweep(day=day).started}
    )


def test_memory_that_did_not_grow_is_a_figure_too(history):
    def night(day):
        results = against("fixed", day)
        for trial in results.trials:
            trial.metrics["PATH_LIST_QUEUE_GROWTH_MB"] = 0 if day == 9 else 0.5
        return results

    assert history(map(night, range(10)), exits=0) == []


@pytest.mark.parametrize("has_reference", [False, True])
@pytest.mark.parametrize(
    ("usual_kb", "last_kb", "exits"), [(15, 25, 0), (35, 36, 0), (40, 52, 0), (15, 50, 1), (2, 25, 1)]
)
def test_memory_must_grow_by_more_than_the_allocators_noise(history, has_reference, usual_kb, last_kb, exits):
    def night(day):
        results = against("fixed", day) if has_reference else sweep("pr", day=day, seed=day)
        for trial in results.trials:
            trial.metrics["CONTROLLER_KEPT_PER_JOB_KB"] = (
                15 if trial.build != "pr" else last_kb if day == 9 else usual_kb
            )
        return results

    found = history(map(night, range(10)), exits=exits)
    assert [each["metric"] for each in found] == ["CONTROLLER_KEPT_PER_JOB_KB"] * exits


def test_a_few_other_comparisons_do_not_hide_the_reference(history):
    nights = [against(f"other{day}" if day < 4 else "fixed", day, 50 if day < 14 else 30) for day in range(18)]
    assert [each["after"]["run"] for each in history(nights, exits=1) if each["is_current"]] == ["night-14"]


@pytest.mark.parametrize(("weekly_factor", "exits"), [(0.93, 1), (1, 0)])
def test_falling_further_behind_each_new_reference_is_a_loss(history, weekly_factor, exits):
    history([against(f"week{day // 7}", day, 50 * weekly_factor ** (day // 7)) for day in range(42)], exits=exits)
    assert exits == 0 or re.search("throughput -(29|30|31)%", history.first_line)


def released(costs, every=8, is_measured=True, host=lambda day: "node1", slowness=lambda day: 1):
    """A nightly of each cost, against the last one that was released. If not measured, that is a build of its own."""
    for day, cost in enumerate(costs):
        release = day - day % every - 1
        old, new = ({"CONTROLLER_CPU_PER_JOB_US": each * slowness(day)} for each in (costs[max(release, 0)], cost))
        builds = [
            Build(label="nightly", role="baseline", sha256=f"n{release}" if is_measured else f"v{release}"),
            Build(label="pr", role="candidate", sha256=f"n{day}"),
        ]
        alone = sweep(day=day, host=host(day))
        changes = {"builds": builds, "started": alone.started, "hosts": alone.hosts}
        yield in_turns(seed=day, noise=0.005, baseline=old, **new).model_copy(update=changes)


@pytest.mark.parametrize("is_measured", [True, False])
def test_the_losses_under_each_reference_add_up_whatever_the_host_does(history, is_measured):
    costs = [1000 * 1.08 ** ((day + 4) // 8) for day in range(32)]
    found = history(released(costs, is_measured=is_measured, slowness=lambda day: 1 - day / 100), exits=1)
    assert [each["change_pct"] for each in found if each["is_current"]] == [pytest.approx(36, abs=1.5)]
    assert ["never measured" in each["detail"] for each in found if each["kind"] == "conditions"] == [
        not is_measured
    ] * 3


@pytest.mark.parametrize("is_measured", [True, False])
@pytest.mark.parametrize(
    ("costs", "change_pct"),
    [
        pytest.param([100] * 4 + [150] * 5, 50, id="absorbed last night"),
        pytest.param([100] * 4 + [150] * 20, 50, id="absorbed long ago"),
        pytest.param([100] * 7 + [150] * 7, 50, id="on the old reference's last night"),
        pytest.param([100] * 8 + [150] * 6, 50, id="on the new reference's first night"),
        pytest.param([100] * 4 + [150] * 8 + [100] * 4, None, id="mended under the next"),
        pytest.param([100] * 4 + [60] * 12, None, id="a gain that a reference absorbs"),
    ],
)
def test_a_new_reference_neither_hides_a_loss_nor_makes_one(history, costs, change_pct, is_measured):
    found = history(released(costs, is_measured=is_measured), exits=1 if change_pct else 0)
    losses = [each["change_pct"] for each in found if each["is_current"]]
    assert losses == ([pytest.approx(change_pct, abs=2)] if change_pct else [])


def test_a_reference_that_is_soon_replaced_is_a_link_like_any_other(history):
    nights = list(released([100] * 9 + [150] * 15))
    del nights[11:16]
    history(nights, exits=1)
    assert re.search(r"\+(49|50|51)% at tier 100 since `night-9`", history.first_line)


def test_a_ratio_is_followed_over_a_new_host_each_night(history):
    nights = released([100] * 9 + [200] * 3, every=99, host="runner-{}".format, slowness=lambda day: 1 + day % 3)
    (shift,) = history(nights, exits=1)
    assert (shift["after"]["run"], shift["change_pct"]) == ("night-9", pytest.approx(100, abs=2))


@pytest.mark.parametrize(("has_reference", "exits"), [(True, 1), (False, 3)])
def test_default_slots_that_change_with_the_host_start_no_new_line(history, has_reference, exits):
    alone = [sweep(day=day, E2E_TPUT_JPS=50 if day < 9 else 25) for day in range(12)]
    nights = list(released([100] * 9 + [200] * 3, every=99)) if has_reference else alone
    for day, night in enumerate(nights):
        setup = night.setup.model_copy(update={"slots": 64 if day < 9 else 128})
        nights[day] = night.model_copy(update={"setup": setup, "plan": {"tiers": "1"}})
    history(nights, exits=exits)


def test_hosts_that_run_side_by_side_keep_a_ratio_each(history):
    small = released([100] * 12, every=99, host=lambda day: "small")
    large = released([100] * 8 + [150] * 4, every=99, host=lambda day: "large")
    large = [night.model_copy(update={"started": night.started.replace(hour=1)}) for night in large]
    assert [each["kind"] for each in history([*small, *large], exits=1) if each["is_current"]] == ["shift"]


def test_a_new_host_each_night_with_no_reference_is_no_pass(history):
    history([sweep(day=day, host=f"runner-{day}") for day in range(4)], exits=3)
    assert "Hosts or settings change before 4 runs are alike" in history.first_line


@pytest.mark.parametrize("nights", range(1, 6))
def test_the_first_nights_against_a_reference_pass(history, nights):
    assert history(released([100] * nights, host="runner-{}".format)) == []


def test_a_night_on_a_spare_host_is_said_and_its_failure_does_not_last(history):
    failed = [Trial(build="nightly", tier=100, status="failed", reason="it crashed")]
    spare = sweep(day=5, host="spare").model_copy(update={"trials": failed})
    assert [each["kind"] for each in history([50] * 5 + [spare] + [50] * 5)] == ["conditions", "failed"]


@pytest.mark.parametrize("bad_nights", [1, 5])
@pytest.mark.parametrize(
    "change", [{"host": "node2"}, {"setup": {"parallel": 8}}, {"tiers": (200,)}, {"E2E_TPUT_JPS": None}], ids=str
)
def test_a_loss_is_not_mended_by_measuring_it_no_longer(history, change, bad_nights):
    found = history([50] * 10 + [30] * bad_nights + [sweep(day=10 + bad_nights, **change)], exits=1)
    assert found[0]["was_left_behind"] and "Worse when last measured: End-to-end throughput" in history.first_line
    assert history([], "--since", f"2026-01-{11 + bad_nights}") == []


def test_a_tier_may_be_dropped_while_it_is_well(history):
    assert history([50] * 9 + [sweep(day=9, tiers=(200,))]) == []


def test_a_gate_that_is_no_longer_measured_is_no_pass(history):
    history([50] * 9 + [sweep(day=9, E2E_TPUT_JPS=None)], exits=3)
    assert "Run night-9 has no figure for the gate E2E_TPUT_JPS" in history.first_line.replace("\\_", "_")
    history([], "--gate", "SUBMIT_TPUT_JPS")
    history([], "--gate", "SUBMIT_TPUT_JPS,CONTROLLER_CPU_PER_JOB_US", exits=3)


@pytest.mark.parametrize(
    "damage",
    [lambda text: text.replace('"format_version": 1', '"format_version": 99'), lambda text: ""],
    ids=["newer", "empty"],
)
@pytest.mark.parametrize(("night", "exits"), [(5, 0), (11, 3)])
def test_a_run_that_cannot_be_read_is_no_pass_while_it_may_be_the_latest(history, cli, tmp_path, damage, night, exits):
    history([50] * 12)
    path = tmp_path / f"runs/night-{night}/results.json"
    path.write_text(damage(path.read_text()))
    history([], exits=exits)
    assert f"night-{night}" in cli("history", "runs").stdout
    assert sweeper.history("runs").passed == (exits == 0)
    cli("compare", "--baseline", "runs", "--candidate", stored(tmp_path / "pr", sweep("pr", day=20)), exits=exits)


def test_a_later_run_on_other_hosts_does_not_stand_in_for_one_that_cannot_be_read(cli, nights):
    path = nights / "night-9/results.json"
    path.write_text(path.read_text()[:-2])
    cli("history", nights, "--fail-on-regression", "--threshold", "50", exits=3)


def test_a_night_that_never_began_is_a_failure_of_its_line(history):
    (found,) = history([50, 50, Results(trials=[], started=sweep(day=2).started)], exits=1)
    assert (found["kind"], found["before"]["run"]) == ("failed", "night-1")


def test_a_night_that_never_began_leaves_its_line_described(history, cli):
    history([*(against("v1", day) for day in range(5)), Results(trials=[], started=sweep(day=5).started)], exits=1)
    report = cli("history", "runs").stdout
    assert "slurm, burst on node1" in report and "percentages of the reference" in report


def test_the_probes_of_a_search_are_no_runs(history, tmp_path):
    stored(tmp_path / "runs/search/steps/001", sweep(day=9, E2E_TPUT_JPS=5))
    (tmp_path / "runs/search/search.json").write_text("{}")
    assert history([50] * 9) == [] and "9 runs" in history.first_line


def test_the_printed_search_repeats_every_flag_that_bears_on_it():
    not_carried = {"tiers", "gate", "threshold", "good", "bad", "builds", "budget", "out", "resume", "wait", "profile"}
    not_carried |= {"faster", "format", "output", "charts", "interval", "prometheus-series", "prometheus-url"}
    flags = [
        param
        for param in bisect.command.params
        if param.opts[0].startswith("--") and param.opts[0][2:] not in not_carried
    ]
    given = [each.opts[0] if each.is_flag else f"{each.opts[0]} 'a b'" for each in flags]
    assert findings.CARRIED_FLAG.findall(" ".join(["sweeper run --out x", *given])) == given


def test_a_run_that_was_cut_short_is_no_baseline_while_a_whole_one_is_there(cli, tmp_path):
    stored(tmp_path / "runs/1", sweep("whole", day=1, tiers=(100, 1000)))
    stored(tmp_path / "runs/2", sweep("short", day=2))
    candidate = stored(tmp_path / "pr", sweep("pr", day=3, tiers=(100, 1000), E2E_TPUT_JPS={100: 50, 1000: 25}.get))
    assert (
        "`whole`"
        in cli("compare", "--baseline", "runs", "--candidate", candidate, "--fail-on-regression", exits=1).stdout
    )


def test_the_printed_search_repeats_the_runs_variables(history):
    command = "SWEEPER_HOSTS='node[1-8]' SWEEPER_REPEAT=3 SWEEPER_SCENARIO=busy sweeper run --slots 4"

    def night(day):
        builds = [Build(label="nightly", sha256=f"{day:064}", source=f"n{day}.tar.gz")]
        made = sweep(day=day, seed=day, E2E_TPUT_JPS=50 if day < 8 else 30)
        return made.model_copy(update={"builds": builds, "command": command})

    (found,) = history(map(night, range(12)), exits=1)
    assert found["bisect"].startswith("SWEEPER_HOSTS='node[1-8]' SWEEPER_SCENARIO=busy sweeper bisect --tiers 100")
    assert found["bisect"].endswith("--slots 4")


def test_a_source_that_names_every_night_gets_advice_in_place_of_a_search(history, cli):
    def night(day):
        builds = [Build(label="nightly", sha256=f"{day:064}", source="release:nightly")]
        return sweep(day=day, seed=day, E2E_TPUT_JPS=50 if day < 8 else 30).model_copy(update={"builds": builds})

    assert history(map(night, range(12)), exits=1)[0]["bisect"] is None
    assert "do not tell their builds apart" in cli("history", "runs").stdout


def test_a_night_that_was_cut_short_has_failed_and_clears_no_alarm(history):
    def night(day):
        rates = {100: 50, 1000: 30 if day > 6 else 50}
        results = sweep(day=day, seed=day, tiers=(100, 1000) if day < 11 else (100,), E2E_TPUT_JPS=rates.get)
        return results.model_copy(update={"planned_tiers": [100, 1000]})

    shift, failed = history(map(night, range(12)), exits=1)
    assert shift["is_current"] and not shift["was_left_behind"] and failed["detail"] == "it stopped before tier 1,000"


@pytest.mark.parametrize(("source", "details"), [("release:nightly", ["it crashed"]), ("pr:7", [])])
def test_a_candidate_that_fails_on_the_first_night_is_an_alarm_unless_it_is_a_pr(history, source, details):
    night = in_turns(trials=1).model_copy(update={"planned_tiers": [100, 1000]})
    night.trials[1] = Trial(build="pr", tier=100, status="failed", reason="it crashed")
    night.builds[1] = Build(label="pr", role="candidate", source=source)
    assert [each["detail"] for each in history([night], exits=len(details))] == details


def test_a_night_whose_folder_may_not_be_listed_is_no_pass(history, monkeypatch):
    def refuse(path, scandir=os.scandir):
        if Path(path).name == "latest":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    history([50] * 5)
    Path("runs/latest").mkdir()
    monkeypatch.setattr(os, "scandir", refuse)
    history([], exits=3)
