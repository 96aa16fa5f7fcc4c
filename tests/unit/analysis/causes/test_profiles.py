import random
import re
import tracemalloc
from datetime import timedelta

import pytest
from sweeper.remote.profiling import frames, perf
from sweeper.remote.protocol import Sampling

import sweeper
from sweeper.report.documents import profiles
from sweeper.results import model, stacks

from ....rigs.synthetic import in_turns, stored

USUAL = {"ctl;main;parse": 900, "ctl;main;schedule": 2000, "ctl;main;save;write": 500, "ctl;main;tiny": 3}
FOCUS, FILE = model.Focus(), "controller.folded"
SCRIPT = """\
    7
\tffffffff81 vfs_write ([kernel.kallsyms])
\t      f830 write@@GLIBC_2.2.5 (/usr/lib/libc.so.6)
\t      1234 [unknown] (/opt/my build (2)/bin/ctl)
\t      1200 [unknown] (/opt/my build (2)/bin/ctl)
\t      1100 [unknown] (/opt/my build (2)/bin/ctl)
\tffffffffff [unknown] ([unknown])

    5 PERF_RECORD_FORK(8:8):(5:5)
    8
\t      99 spawn (/usr/bin/python3)

    8 PERF_RECORD_COMM exec: submit:8/8
    8
\t      10 <[u8; 4] as ctl::Foo>::bar (/opt/my build (2)/bin/submit)

    5 PERF_RECORD_FORK(9:9):(5:5)
    9 PERF_RECORD_COMM exec: poll:9/9
    9
\t      10 main (/opt/my build (2)/bin/poll)

"""


def profiled(folder, before, after, seed=0, rounds=2):
    """100 jobs a trial, with samples of 200 µs, and a machine whose speed is off by 5% either way."""
    generator, results = random.Random(seed), in_turns(E2E_TPUT_JPS=30, seed=seed)
    for at, trial in enumerate(results.trials[: 2 * rounds]):
        speed = generator.gauss(1, 0.05)
        samples = {stack: cost * speed / 2 for stack, cost in (after if at % 2 else before).items()}
        text = "".join(f"{stack} {200 * max(1, round(generator.gauss(n, n**0.5)))}\n" for stack, n in samples.items())
        trial = trial.model_copy(update={"metrics": {"ACCEPTED": 100}, "directory": str(at)})
        results.profiled.append(
            trial.model_copy(update={"profile": stacks.summarize(stacks.Sampled({FILE: text.encode()}), trial, FOCUS)})
        )
        if folder:
            (folder / str(at)).mkdir(parents=True)
            (folder / str(at) / FILE).write_text(text)
    return results


def test_perfs_samples_become_stacks_of_all_programs_but_sweepers_own():
    sampling = Sampling({"7": "ctl", "5": ""}, 200, True, "/opt/my build (2)", "ctl")
    assert frames.folded(perf.parse(SCRIPT.splitlines(keepends=True), sampling, {9})).splitlines() == [
        b"ctl;[ctl];[ctl+0x1234];write [system] 200",
        b"submit;<[u8: 4] as ctl::Foo>::bar 200",
    ]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("munge/lib/libmunge.so.2", "encode [system]"),
        ("lib/libmunge.so.2.0.0", "encode [system]"),
        ("lib/libslurm.so.45.0.0", "encode"),
        ("lib/slurm/libslurmfull.so", "encode"),
        ("lib/slurm/auth_munge.so", "encode"),
    ],
)
def test_another_projects_library_is_not_the_schedulers_code_though_the_build_carries_it(file, name):
    sampling = Sampling({}, 200, True, "/slurm", "slurm")
    assert frames.names([frames.Frame("encode", f"/slurm/{file}", 0)], sampling) == [name]


@pytest.mark.parametrize(
    ("symbol", "is_own"),
    [
        ("spurctld::raft::persist", True),
        ("<spur_core::job::Job as core::clone::Clone>::clone", True),
        ("_ZN8spurctld4raft7persist17h0123456789abcdefE", True),
        ("main", True),
        ("<hyper_util::Connection<I> as core::future::Future>::poll", False),
        ("_ZN10serde_json3ser6format17h0123456789abcdefE", False),
    ],
)
def test_another_projects_crate_is_not_the_schedulers_code_though_it_is_linked_in(symbol, is_own):
    (name,) = frames.names([frames.Frame(symbol, "/b/spurctld", 0)], Sampling({}, 200, True, "/b", "spur"))
    assert name == (symbol if is_own else f"{symbol} [system]")


@pytest.mark.parametrize("name", ["a::b::{{closure}}::{{closure}}::h0123456789abcdef", "a::b::{closure#0}"])
def test_a_closure_counts_as_its_function(name):
    assert frames.DECORATION.sub("", name) == "a::b"


@pytest.mark.parametrize(
    "name", ["a::b::h0123456789abcdef", "a::b.llvm.123", "a::b.isra.0.cold", "a::b@plt", "a[0123456789abcdef]::b"]
)
def test_a_function_has_one_name_in_every_build(name):
    assert frames.DECORATION.sub("", name) == "a::b"


@pytest.mark.parametrize("digits", ["123456789abcdef", "9f"])
def test_a_crates_hash_goes_whatever_its_length(digits):
    assert frames.DECORATION.sub("", f"<a[{digits}]::T as b[{digits}]::U>::f") == "<a::T as b::U>::f"


@pytest.mark.parametrize("name", ["[dd]", "f<int[16]>", "main.Set[face].Add", "a::name[abi:cxx11]::b", "a::head"])
def test_what_only_looks_like_a_hash_stays(name):
    assert frames.DECORATION.sub("", name) == name


def test_the_entry_point_of_c_is_not_the_builds_own():
    assert frames.folded({("ctl", "_start", "main", "_start_job"): 1}) == b"ctl;_start [system];main;_start_job 1\n"


def test_a_planted_function_is_first_and_equal_builds_name_none():
    for seed in range(30):
        assert sweeper.compare(profiled(None, USUAL, USUAL, seed, 3)).functions == []
        first = sweeper.compare(profiled(None, USUAL, USUAL | {"ctl;main;accept;extra": 680}, seed)).functions[0]
        assert (first.function, first.caller, first.baseline_us) == ("extra", "accept", 0)
        assert first.candidate_us == pytest.approx(680, rel=0.25)


def test_a_uniform_slowdown_is_not_hidden_by_shares():
    doubled = {stack: 2 * cost for stack, cost in USUAL.items()}
    assert [each.function for each in sweeper.compare(profiled(None, USUAL, doubled)).functions] == [
        "schedule",
        "parse",
        "write",
    ]


def test_the_flame_graph_has_room_for_code_that_vanished():
    drawn = profiles.frames({("d", "gone"): 30, ("d", "kept"): 10}, {("d", "kept"): 20, ("d", "new"): 50})
    assert drawn == [
        ("d", 0, 0, 1, 40, 70),
        ("gone", 1, 0, 0.3, 30, 0),
        ("kept", 1, 0.3, 0.2, 10, 20),
        ("new", 1, 0.5, 0.5, 0, 50),
    ]


def test_a_large_profile_is_summarised_and_drawn_in_less_memory_than_its_file_takes(monkeypatch, tmp_path):
    monkeypatch.setattr(stacks, "MOST_STACKS", 200)
    middle = ";".join(f"function_{depth}" for depth in range(40))
    lines = sorted(f"ctl;{'often' if at % 4 else 'seldom'};{at};{middle};leaf 200\n" for at in range(5000))
    folded = "".join(lines).encode()
    (tmp_path / FILE).write_bytes(folded)
    trial = model.Trial(build="a", tier=100, status="ok", metrics={"ACCEPTED": 100}, directory=".")
    model.stored_in(model.Results(trials=[trial]), tmp_path)
    tracemalloc.start()
    try:
        profile, mean = stacks.summarize(stacks.Sampled({FILE: folded}), trial, FOCUS), stacks.mean_of([trial])
        drawn = {frame.function: frame.after_us for frame in profiles.frames(mean, mean) if frame.depth == 1}
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < len(folded)
    leaf = profile.functions["leaf"]
    assert (leaf.own_us, leaf.caller, profile.sample_us) == (10_000, "function_39", 2)
    assert drawn == pytest.approx({"often": 7500, "seldom": 2500}, abs=10_000 / 200)


def test_a_stack_on_two_lines_counts_twice():
    trial = model.Trial(build="a", tier=1, status="ok", metrics={"ACCEPTED": 1})
    assert (
        stacks.summarize(stacks.Sampled({FILE: b"ctl;f 200\nctl;f 400\n"}), trial, FOCUS).functions["f"].own_us == 600
    )


def test_names_stay_text_and_profiled_trials_count_for_nothing(cli, tmp_path):
    results = profiled(tmp_path / "files", USUAL | {"ctl;gone": 100}, USUAL | {"ctl;<script>|@x": 900})
    folder = stored(tmp_path / "out", results)
    for each in (tmp_path / "files").iterdir():
        each.rename(folder / each.name)
    text, page = (cli("report", folder, "--format", form).stdout for form in ("markdown", "html"))
    assert "of 5 rounds" in text and "Functions that cost more" in text and "<script" not in text + page
    assert re.search(r"<title>gone: \d+\.\d to 0\.0 ", page) and "&lt;script&gt;|@x: 0.0 to" in page


def test_a_slowdown_that_no_function_explains_is_said_to_be_so(cli, tmp_path):
    assert "No function's cost rose" in cli("report", stored(tmp_path / "out", profiled(None, USUAL, USUAL))).stdout


@pytest.mark.parametrize(
    "apart, baseline, candidate, rounds",
    [
        (False, "abc", "b", 2),
        (False, "a", "ab", 2),
        (False, "ba", "ab", 4),
        (True, "abc", "b", 2),
        (True, "a", "ab", 2),
        (True, "ba", "ab", 2),  # Taken apart, only one sweep's pair is kept for each round's number.
    ],
)
def test_pooled_sweeps_profiles_are_paired_within_their_own_rounds(cli, tmp_path, apart, baseline, candidate, rounds):
    slow_day = {stack: 2 * cost for stack, cost in USUAL.items()}
    for name, seed, costs in (("a", 1, USUAL), ("b", 2, slow_day), ("c", 3, USUAL)):
        results = profiled(None, costs, costs, seed)
        for at, trial in enumerate(results.profiled):
            started = results.started + timedelta(days=seed, minutes=at)
            results.profiled[at] = trial.model_copy(update={"started": started} | ({"round_id": None} if apart else {}))
        stored(tmp_path / name, results)
    sides = [f"--baseline={name}" for name in baseline] + [f"--candidate={name}" for name in candidate]
    text = cli("compare", *sides).stdout
    assert f"No function's cost rose above the sampling noise in {rounds} profiled rounds" in text
