"""From the gate that regressed to its phase, role, kind of cost and function."""

from types import SimpleNamespace

import pytest

import sweeper
from sweeper.analysis.causes import leads
from sweeper.results import model, stacks
from sweeper.running import profiling

from ....rigs.synthetic import in_turns

LISTING, LISTER = "PATH_LIST_QUEUE_CONTROLLER_CPU_US", "PATH_LIST_QUEUE_CLIENT_CPU_US"
INGEST = "PATH_INGEST_GROWTH_MB"
USUAL = {
    **{"ACCEPTED": 100, "SUBMIT_TPUT_JPS": 500, "NET_TPUT_JPS": 100, "STALLED_S": 0.1, LISTING: 1000, LISTER: 4000},
    **{"CONTROLLER_CPU_PER_JOB_US": 2000, "NODE_CPU_PER_JOB_US": 9000, "CLIENT_CPU_PER_JOB_US": 6000},
    **{"PHASE_SUBMIT_WALL_S": 0.2, "PHASE_RELEASE_WALL_S": 0.3, "PHASE_DRAIN_WALL_S": 0.5},
    **{"PHASE_SUBMIT_CLIENT_CPU_US": 3000, "PHASE_RELEASE_CLIENT_CPU_US": 3000},
    **{"CONTROLLER_MEMORY_PER_JOB_KB": 10, "CONTROLLER_KEPT_PER_JOB_KB": 20, "PHASE_SUBMIT_MEMORY_KB": 10},
}
TIMELINE = [
    model.Phase(name=name, action=action, began_s=0, ended_s=1)
    for name, action in (("submit", "submit"), ("release", "release"), ("drain", "wait"))
]
SLOW_SUBMITS = {"SUBMIT_TPUT_JPS": 250, "PHASE_SUBMIT_WALL_S": 0.4}
PACKING = {"ctl;main;dump;pack": 800, "ctl;main;parse;xrealloc;realloc [system]": 200}
IDLE = {"sleep;controller;ctl;background;usleep [system]": 2000, "peer;controller;ctl;listen;poll [system]": 2000}
IDLE_FOR_LONGER = {stack: 2 * waited_us for stack, waited_us in IDLE.items()}


def measured(**changed):
    results = in_turns(noise=0.001, baseline=USUAL, **USUAL | changed)
    trials = [trial.model_copy(update={"timeline": TIMELINE}) for trial in results.trials]
    return results.model_copy(update={"trials": trials})


def lead_of(results):
    compared = sweeper.compare(results)
    return leads.follow(compared.changes, compared.candidate_results)


def profiled(results, before, after, wall_s=(0.2, 0.4), focus=None, wait_sample_s=0):
    """The stacks have microseconds for each of 100 units. They are of waits if the lead asks for those."""
    focus = focus or lead_of(results).focus
    for at, trial in enumerate(results.trials[:4]):
        lines = (f"{stack} {cost_us}\n" for stack, cost_us in (after if at % 2 else before).items() for _ in range(100))
        files = {stacks.WAITS_FILE if focus.waits else stacks.cpu_file(focus): "".join(lines).encode()}
        profile = stacks.summarize(stacks.Sampled(files, wall_s[at % 2], wait_sample_s), trial, focus)
        results.profiled.append(trial.model_copy(update={"profile": profile.model_copy(update={"sample_us": 2})}))
    compared = sweeper.compare(results)
    return compared.causes[0], sweeper.render(compared).partition("<details")[0]


@pytest.mark.parametrize(
    ("changed", "path", "phases", "role", "waits", "loss_us"),
    [
        ({LISTING: 3000}, "list_queue", [], "controller", False, 2000),
        ({LISTING: 3000, LISTER: 9000}, "list_queue", [], "client", False, 5000),
        ({LISTING: 3000, LISTER: 5000}, "list_queue", [], "controller", False, 2000),
        ({LISTING: 3000, "NODE_CPU_PER_JOB_US": 19_000}, "list_queue", [], "controller", False, 2000),
        ({"NODE_CPU_PER_JOB_US": 19_000}, None, ["release", "drain"], "node", False, 10_000),
        ({"CLIENT_CPU_PER_JOB_US": 9000, "PHASE_SUBMIT_CLIENT_CPU_US": 6000}, None, ["submit"], "client", False, 3000),
        (SLOW_SUBMITS | {"PHASE_DRAIN_WALL_S": 1.5}, None, ["submit"], None, True, 2000),
        (SLOW_SUBMITS | {"PHASE_SUBMIT_CLIENT_CPU_US": 5000}, None, ["submit"], "client", True, 2000),
        (
            SLOW_SUBMITS | {"PHASE_SUBMIT_CLIENT_CPU_US": 4000, "NODE_CPU_PER_JOB_US": 10_500},
            None,
            ["submit"],
            "client",
            True,
            2000,
        ),
        ({"NET_TPUT_JPS": 50, "PHASE_DRAIN_WALL_S": 1.5}, None, ["drain"], None, True, 10_000),
    ],
)
def test_the_gate_says_where_to_look(changed, path, phases, role, waits, loss_us):
    lead = lead_of(measured(**changed))
    assert (lead.focus.path, lead.focus.phases, lead.focus.role, lead.focus.waits) == (path, phases, role, waits)
    assert lead.loss_us == pytest.approx(loss_us, rel=0.02)


def test_a_cost_in_libc_is_blamed_on_the_builds_function_and_not_on_a_helper_that_all_use():
    growing = {"ctl;main;dump;pack;grow;xrealloc;realloc [system];memcpy [system]": 1500}
    cause, screen = profiled(measured(**{LISTING: 3000}), PACKING, PACKING | growing)
    assert (cause.kind, cause.function, cause.share_pct) == ("cpu", "grow", pytest.approx(75, abs=1))
    assert "in the path list_queue, `ctl` spends more CPU time in `realloc`, from `grow`, from `pack`" in screen
    assert "explains 75% of the loss of 2.00 ms" in screen and "**Next:** look at `grow`." in screen


@pytest.mark.parametrize(("chain", "named"), [("check;hash;update;absorb", "check"), ("check;hash;absorb", "absorb")])
def test_a_chain_of_new_calls_is_named_so_that_its_beginning_shows(chain, named):
    cause, screen = profiled(measured(**{LISTING: 3000}), PACKING, PACKING | {f"ctl;main;parse;{chain}": 1900})
    assert cause.function == named and "`check`" in screen


def test_a_chain_that_was_hardly_used_is_as_good_as_new():
    seldom = PACKING | {"ctl;main;parse;check;hash": 10}
    cause, screen = profiled(measured(**{LISTING: 3000}), seldom, seldom | {"ctl;main;parse;check;hash;a;b": 1900})
    assert (cause.function, cause.ends_in) == ("check", "b") and "in `b`, several calls below `check`, from" in screen


@pytest.mark.parametrize("other", [{}, {"ctl;thread;other": 3000}])
def test_old_code_that_got_far_slower_is_named_where_it_is(other):
    stack = "ctl;thread;serve;a;b;c;loop"
    cause, _ = profiled(measured(**{LISTING: 3000}), other | {stack: 10}, other | {stack: 1910})
    assert (cause.function, cause.ends_in) == ("loop", None)


@pytest.mark.parametrize(
    ("added_us", "words", "next_step"),
    [
        (700, "**Part of the cause**: in the", "look at `extra`"),
        (280, "explains 14% of the loss", "find the commit"),
        (150, "**Cause**: not found", "find the commit"),
    ],
)
def test_next_points_only_at_a_function_that_explains_a_quarter(added_us, words, next_step):
    _, screen = profiled(measured(**{LISTING: 3000}), PACKING, PACKING | {"ctl;main;extra": added_us})
    assert words in screen and f"**Next:** {next_step}" in screen
    assert "Not looked at: time in the kernel, if the profiler was not allowed to sample it; waits." in screen


def next_round(results):
    return profiling.next_round(SimpleNamespace(profile=None, variants=[0, 1]), results)


def test_cpu_time_that_no_sample_holds_is_looked_for_among_the_waits():
    results = measured(**SLOW_SUBMITS, CONTROLLER_CPU_PER_JOB_US=6000)
    cause, screen = profiled(results, PACKING, PACKING)
    assert cause.is_unsampled and "Not looked at: time in the kernel" in screen
    assert next_round(results).focus.waits
    results.profiled[:] = [trial.model_copy(update={"duration_s": 15}) for trial in results.profiled]
    assert not next_round(results).focus.waits  # After two such rounds, too little time is left for the waits.
    del results.profiled[2:]
    focus = next_round(results).focus
    assert (focus.gate, focus.waits) == ("SUBMIT_TPUT_JPS", True)
    syncing = IDLE_FOR_LONGER | {"disk;controller;ctl;submit;save;fsync [system]": 1900}
    results.profiled.clear()
    cause, screen = profiled(results, IDLE, syncing, focus=focus)
    assert "waits more for the disk in `fsync`, from `save`" in screen and next_round(results) is None


def test_cpu_time_that_is_sampled_keeps_its_lead():
    results = measured(**SLOW_SUBMITS, CONTROLLER_CPU_PER_JOB_US=6000)
    cause, _ = profiled(results, PACKING, PACKING | {f"ctl;helper{at}": 200 for at in range(20)})
    assert not cause.is_unsampled and next_round(results).focus.gate == "CONTROLLER_CPU_PER_JOB_US"


def test_a_wait_that_few_samples_show_is_named_only_after_more_rounds():
    results, slow = (
        measured(**SLOW_SUBMITS),
        IDLE_FOR_LONGER | {"peer;controller;ctl;submit;decode;poll [system]": 1200},
    )
    cause, _ = profiled(results, IDLE, slow, wait_sample_s=0.03)
    assert cause.kind == "unknown" and next_round(results).number == 3
    results.profiled.extend([trial.model_copy(update={"round": 9, "round_id": "9"}) for trial in results.profiled[:2]])
    assert next_round(results).number == 4
    for number in (10, 11):
        changes = {"round": number, "round_id": str(number)}
        results.profiled.extend([trial.model_copy(update=changes) for trial in results.profiled[:2]])
    assert sweeper.compare(results).causes[0].function == "decode" and next_round(results) is None


def test_a_wait_for_the_disk_needs_fewer_samples():
    slow = IDLE_FOR_LONGER | {"disk;controller;ctl;submit;save;fsync [system]": 1600}
    assert profiled(measured(**SLOW_SUBMITS), IDLE, slow, wait_sample_s=0.03)[0].function == "save"


def test_waits_that_cannot_be_sampled_get_no_further_rounds():
    results = measured(**SLOW_SUBMITS)
    profiled(results, {}, {})
    results.profiled.extend([trial.model_copy(update={"round": 9, "round_id": "9"}) for trial in results.profiled[:2]])
    assert next_round(results) is None


def test_the_search_for_a_cause_ends_when_another_round_would_not_fit_its_time():
    results = measured(**SLOW_SUBMITS)
    profiled(results, IDLE, IDLE_FOR_LONGER)
    for duration_s, goes_on in ((16, True), (17, False)):
        results.profiled[:] = [trial.model_copy(update={"duration_s": duration_s}) for trial in results.profiled]
        assert bool(next_round(results)) == goes_on


def test_a_sleep_is_named_before_its_victims_and_idle_threads_are_not():
    slow = {
        "sleep;controller;ctl;submit;check;usleep [system]": 1900,
        "lock;controller;ctl;submit;lock_jobs;pthread_cond_wait [system]": 30_000,
        "peer;client;sbatch;main;receive;poll [system]": 60_000,
    }
    cause, screen = profiled(measured(**SLOW_SUBMITS), IDLE, IDLE_FOR_LONGER | slow)
    assert (cause.kind, cause.function, cause.victims) == ("sleep", "check", ["lock_jobs"])
    assert "`ctl` sleeps more in `usleep`, from `check`" in screen and "behind it for a lock, in `lock_jobs`" in screen


def test_what_was_looked_at_is_said_if_nothing_explains_the_loss():
    cause, screen = profiled(measured(**SLOW_SUBMITS), IDLE, IDLE_FOR_LONGER)
    assert cause.kind == "unknown" and "lies in the phase submit. No role's CPU time rose by enough" in screen
    assert "Not looked at: waits that hold no thread" in screen


def test_jobs_that_wait_beside_idle_slots_point_at_a_timer():
    results = measured(NET_TPUT_JPS=50, PHASE_DRAIN_WALL_S=1.5, STALLED_S=1)
    cause, screen = profiled(results, IDLE, IDLE_FOR_LONGER)
    assert (cause.kind, round(cause.share_pct)) == ("timer", 90)
    assert "in the phase drain, jobs wait more while slots stand idle" in screen and "look for a timer" in screen


def test_idle_slots_are_reported_even_if_waits_could_not_be_sampled():
    results = measured(NET_TPUT_JPS=50, PHASE_DRAIN_WALL_S=1.5, STALLED_S=1)
    unsampled = stacks.summarize(stacks.Sampled({}), results.trials[0], lead_of(results).focus)
    results.profiled.extend(trial.model_copy(update={"profile": unsampled}) for trial in results.trials[:4])
    screen = sweeper.render(sweeper.compare(results))
    assert "jobs wait more while slots stand idle. That is" in screen and "a sleep in the scheduler is not" in screen


def test_a_stripped_build_gets_the_offset_that_grew_although_all_have_moved():
    before = {"sleep;controller;ctl;[ctl+0x100];usleep [system]": 200}
    after = {
        "sleep;controller;ctl;[ctl+0x140];usleep [system]": 400,
        "sleep;controller;ctl;[ctl+0x90];usleep [system]": 1900,
    }
    cause, screen = profiled(measured(**SLOW_SUBMITS), before, after)
    assert cause.function == "ctl+0x90" and "An unstripped build" in screen


@pytest.mark.parametrize(("kept_kb", "words"), [(52, "It did not come back: 3"), (20, "It came back")])
def test_memory_needs_no_profile(kept_kb, words):
    results = measured(CONTROLLER_MEMORY_PER_JOB_KB=42, PHASE_SUBMIT_MEMORY_KB=42, CONTROLLER_KEPT_PER_JOB_KB=kept_kb)
    screen = sweeper.render(sweeper.compare(results)).partition("<details")[0]
    assert lead_of(results) is None and words in screen
    assert "in the phase submit, the controller's memory grows by " in screen
    assert sweeper.compare(results).causes[0].added_kb == pytest.approx(32, abs=0.1)


def test_the_next_step_is_the_named_function_even_if_more_memory_was_lost():
    results = measured(**{LISTING: 3000, "CONTROLLER_MEMORY_PER_JOB_KB": 90, "PHASE_SUBMIT_MEMORY_KB": 90})
    largest, screen = profiled(results, PACKING, PACKING | {"ctl;main;dump;pack;grow": 1500})
    assert largest.kind == "memory" and "**Next:** look at `grow`." in screen


@pytest.mark.parametrize(("hashes", "next_step"), [("aa", "the settings that differ"), ("ab", "`grow`")])
def test_the_next_step_is_not_a_function_if_both_sides_have_the_same_code(hashes, next_step):
    results = measured(**{LISTING: 3000})
    builds = [
        build.model_copy(update={"sha256": sha256 * 64, "settings": {"SlurmctldDebug": level}})
        for build, sha256, level in zip(results.builds, hashes, ("info", "debug5"), strict=True)
    ]
    slow = PACKING | {"ctl;main;dump;pack;grow": 1500}
    cause, screen = profiled(results.model_copy(update={"builds": builds}), PACKING, slow)
    assert cause.function == "grow" and f"**Next:** look at {next_step}." in screen


def test_the_rest_of_a_wall_time_is_looked_for_in_another_role_that_got_busier():
    wall = "PATH_LIST_QUEUE_WALL_US"
    usual = USUAL | {wall: 5000, LISTING: 2500}
    results = in_turns(noise=0.001, baseline=usual, **usual | {wall: 13_000, LISTING: 5500, LISTER: 7500})
    focus = lead_of(results).focus
    assert (focus.gate, focus.role) == (wall, "client")
    slow = PACKING | {"ctl;main;extra": 3500}
    _, screen = profiled(results, PACKING, slow, focus=focus.model_copy(update={"waits": False}))
    rest = "The rest may lie in the CPU time of the controller, which changed too and was not sampled."
    assert rest in screen
    compared = sweeper.compare(results)
    a_wait = compared.causes[0].model_copy(update={"kind": "sleep", "role": "controller"})
    assert rest in sweeper.render(compared.model_copy(update={"causes": [a_wait]}))


def test_a_busier_database_points_at_the_builds_queries():
    _, screen = profiled(measured(**{LISTING: 3000}), PACKING, PACKING | {"mariadbd;serve;dispatch": 1500})
    assert "`mariadbd` spends more" in screen and "**Next:** look at the queries that the build sends" in screen


def with_luck(release_kb, **changed):
    """Of the 20 KiB that equal builds grow by after the submits, the candidate has this much more in the release."""
    usual = USUAL | {"PHASE_RELEASE_MEMORY_KB": 10, "PHASE_DRAIN_MEMORY_KB": 10, INGEST: 10, "PATH_INGEST_UNITS": 2048}
    luck = {"PHASE_RELEASE_MEMORY_KB": 10 + release_kb, "PHASE_DRAIN_MEMORY_KB": 10 - release_kb}
    results = in_turns(noise=0.001, baseline=usual, **usual | luck | changed)
    trials = [trial.model_copy(update={"timeline": TIMELINE}) for trial in results.trials]
    return sweeper.compare(results.model_copy(update={"trials": trials}))


@pytest.mark.parametrize("release_kb", [-9, 9.9])
@pytest.mark.parametrize("ingest_mb", [10, 74])
def test_a_leak_is_placed_and_sized_whatever_luck_does_in_other_phases(release_kb, ingest_mb):
    leak = {"PHASE_SUBMIT_MEMORY_KB": 42, "CONTROLLER_KEPT_PER_JOB_KB": 52, INGEST: ingest_mb}
    (cause,) = with_luck(release_kb, **leak).causes
    assert cause.phases == ["submit"] and [cause.added_kb, cause.kept_kb] == pytest.approx([32, 32], abs=0.2)


def test_a_paths_leak_keeps_its_path_if_no_phase_shows_it():
    (cause,) = with_luck(0, **{INGEST: 74, "CONTROLLER_KEPT_PER_JOB_KB": 52}).causes
    assert (cause.kind, cause.path) == ("memory", "ingest")


def test_luck_in_a_phase_is_not_blamed_for_what_a_path_grew_by():
    compared = with_luck(9.9, **{INGEST: 18})
    assert (compared.causes[0].path, compared.causes[0].added_kb) == ("ingest", pytest.approx(4, abs=0.1))
    assert "Whether it comes back after the path was not measured." in sweeper.render(compared)


def test_a_longer_wait_is_weighed_by_the_trials_time_and_the_report_says_so():
    usual = USUAL | {"TOTAL_WALL_S": 1}
    slow = usual | {"DISPATCH_WAIT_P50_S": 14, "TOTAL_WALL_S": 1.2}
    results = in_turns(noise=0.001, gating=model.Gating(gates=["DISPATCH_WAIT_P50_S"]), baseline=usual, **slow)
    cause, screen = profiled(results, IDLE, IDLE_FOR_LONGER | {"sleep;controller;ctl;start;usleep [system]": 1900})
    assert cause.loss_in == "TOTAL_WALL_S" and "ms in total time." in screen


def test_markdown_has_no_row_that_says_only_that_the_trials_were_few():
    compared = sweeper.compare(in_turns(trials=3, noise=0.3, seed=3, baseline=USUAL, **USUAL | {LISTING: 10**9}))
    text = sweeper.render(compared)
    assert compared.verdict == "regressed" and "too few" not in text and "needs" not in text and "n/a" not in text


def test_a_named_function_is_not_hidden_by_the_nameless_code_that_calls_it():
    after = {"ctl;[renamed];accept;extra": 1900, "ctl;[renamed+0x20]": 200}
    assert profiled(measured(**{LISTING: 3000}), {"ctl;[ctl+0x20]": 200}, after)[0].function == "extra"


def test_stacks_that_could_not_be_unwound_are_no_cause():
    cause, screen = profiled(measured(**{LISTING: 3000}), PACKING, PACKING | {"ctl;__poll [system]": 2000})
    assert cause.kind == "unknown" and "look at" not in screen


def test_a_slower_start_is_not_blamed_on_a_function_with_the_programs_name():
    loading = {"ctl;_dl_start [system];_dl_relocate_object [system]": 2000}
    _, screen = profiled(measured(**{LISTING: 3000}), PACKING, PACKING | loading)
    assert "`ctl` spends more CPU time in libraries or the loader, with none of its own" in screen
    assert "**Next:** look at the libraries that `ctl` uses, and" in screen


@pytest.mark.parametrize(("library_us", "own_us"), [(900, 240), (1100, 900)])
def test_a_librarys_own_tasks_and_a_function_that_rose_are_both_named(library_us, own_us):
    risen = {"ctl;tokio::run [system];hyper::poll [system]": library_us, "ctl;tokio::run [system];ctl::assign": own_us}
    results = measured(**{LISTING: 3000})
    _, screen = profiled(results, PACKING, PACKING | risen)
    shares = {cause.function: round(cause.share_pct) for cause in sweeper.compare(results).causes}
    assert shares == {"ctl::assign": own_us / 20, "ctl": library_us / 20}
    assert screen.count("The rest was not found") == (library_us < 1000)
    assert "`ctl` is the time in libraries" in sweeper.render(sweeper.compare(results))


def test_a_sync_in_a_librarys_own_task_is_a_part_of_the_cause():
    syncing = IDLE_FOR_LONGER | {"disk;controller;ctl;tokio::run [system];fsync [system]": 900}
    assert "waits more for the disk in libraries" in profiled(measured(**SLOW_SUBMITS), IDLE, syncing)[1]


@pytest.mark.parametrize("calls", ["{}", "{0};{0}_inner", "{};pack"])
def test_a_function_that_was_only_renamed_is_not_blamed(calls):
    before, after = (PACKING | {f"ctl;main;dump;{calls.format(name)}": 2500} for name in ("old_name", "new_name"))
    cause, _ = profiled(measured(**{LISTING: 3000}), before, after | {"ctl;main;parse;extra": 1900})
    assert cause.function == "extra"


def test_a_function_that_replaced_another_explains_only_what_it_adds():
    before, after = PACKING | {"ctl;main;old_name": 500}, PACKING | {"ctl;main;new_name": 2000}
    cause, _ = profiled(measured(**{LISTING: 3000}), before, after)
    assert (cause.function, cause.added_us) == ("new_name", pytest.approx(1500))


def test_a_sync_that_was_always_there_and_got_longer_is_named():
    syncing = "disk;controller;ctl;submit;save;fsync [system]"
    cause, _ = profiled(measured(**SLOW_SUBMITS), IDLE | {syncing: 1200}, IDLE_FOR_LONGER | {syncing: 3200})
    assert (cause.kind, cause.function, cause.added_us) == ("disk", "save", pytest.approx(2000, rel=0.01))


def test_a_stall_in_the_drain_is_no_cause_of_slow_submits():
    assert profiled(measured(**SLOW_SUBMITS, STALLED_S=1), IDLE, IDLE_FOR_LONGER)[0].kind == "unknown"


def test_a_leak_in_a_listing_is_given_for_each_call():
    growth, units = "PATH_LIST_QUEUE_GROWTH_MB", {"PATH_LIST_QUEUE_UNITS": 8}
    compared = sweeper.compare(in_turns(noise=0.001, baseline={growth: 0} | units, **{growth: 16} | units))
    assert compared.verdict == "regressed" and compared.causes[0].path == "list_queue"
    assert compared.causes[0].added_kb == pytest.approx(2048, rel=0.01)
