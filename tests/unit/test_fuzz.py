"""Any input gives a result or a named error. Each is a real one with some parts changed, so that it gets far."""

import contextlib
import copy
import json
import math
import re
import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sweeper.remote.clients.base import CallFailed

from sweeper import scenarios
from sweeper.analysis import judging, limits
from sweeper.analysis.comparing import pooling
from sweeper.analysis.rules import Rules
from sweeper.base.errors import LONGEST_LINE, SweeperError, UsageError
from sweeper.planning.settings import Settings, gather
from sweeper.remote import prometheus
from sweeper.report import formats
from sweeper.results import store
from sweeper.scenarios import replay, sizing, traces
from sweeper.scenarios.aliases import Aliases
from sweeper.schedulers.slurm import site_config

from ..rigs.program import FIXTURES
from .remote.clients.test_clients import client  # noqa: F401

# Every example writes the same file anew, so they can share a folder.
fuzzed = settings(max_examples=settings().max_examples // 4, suppress_health_check=list(HealthCheck))

AWKWARD = ["", "0", "-1", "1.5", "1e30", "1e-30", "1e308", "1e-320", "nan", "1,5", "²", "٣", "9" * 400, "9" * 5000]
WORDS = st.sampled_from([*AWKWARD, *"\0\n\r|=/[]{}'\"\\:@~", "~\0", "a{99999999999}"]) | st.text(max_size=8)
NUMBERS = st.sampled_from([0, -1, 1, 10**29, 10**400, 1e29, 1e-29, 1e308, 1e-320]) | st.integers() | st.floats()
VALUES = st.recursive(
    NUMBERS | WORDS | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def changed_text(draw, text):
    parts = re.split(r"([\w.]+)", text)
    for _ in range(draw(st.integers(1, 3))):
        parts[draw(st.integers(0, len(parts) - 1))] = draw(WORDS | st.sampled_from(parts))
    return "".join(parts)


@st.composite
def changed_document(draw, document):
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 2))):
        table, key = draw(st.sampled_from(list(places(document))))
        if draw(st.integers(0, 5)):
            table[key] = draw(NUMBERS | WORDS | VALUES)
        elif len(table) > 1:
            del table[key]
    return document


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def saved(text):
    Path("given").write_text(text)
    return Path("given")


@contextlib.contextmanager
def or_refused(naming, kind=UsageError):
    try:
        yield
    except kind as error:
        assert re.match(naming, str(error)) and max(map(len, str(error).split("\n"))) <= LONGEST_LINE


def small_results():
    document = json.loads((FIXTURES / "results-v1/results.json").read_text())
    kept = ("TIER_N", "ACCEPTED", "E2E_TPUT_JPS", "TOTAL_WALL_S", "QUEUE_WAIT_P50_S", "CONTROLLER_CPU_S")
    trials = [trial | {"metrics": {key: trial["metrics"][key] for key in kept}} for trial in document["trials"][:4]]
    return document | {"trials": trials, "plan": {}}


LOG, SUITE = ((FIXTURES / name).read_text() for name in ("tier.log", "suite.json"))
RESULTS = {
    "log": changed_text(LOG + LOG.replace("159.9", "150.1")),
    "line": changed_document(json.loads(SUITE)["tiers"][0]).map(lambda tier: f"PERF_METRICS_JSON={json.dumps(tier)}"),
    "suite": changed_text(SUITE) | changed_document(json.loads(SUITE)).map(json.dumps),
    "results": changed_document(small_results()).map(json.dumps),
}


@pytest.mark.parametrize("kind", RESULTS)
@fuzzed
@given(st.data())
def test_results_that_can_be_read_can_be_compared_and_reported(kind, data):
    with or_refused("given"):
        results = store.load(saved(data.draw(RESULTS[kind])))
        with or_refused("nothing to compare", SweeperError):
            sides = [pooling.pool({"given": results}, role) for role in ("baseline", "candidate")]
            for judgement in (judging.of_results(results, Rules()), judging.of_sides(sides[0], sides[1:], Rules())):
                assert all(formats.render(judgement, form)[0] for form in ("markdown", *formats.EXPORTS))


def changed_toml(*texts):
    documents = st.one_of([changed_document(tomllib.loads(text)) for text in texts])
    return documents.map(tomli_w.dumps) | st.one_of(list(map(changed_text, texts)))


@fuzzed
@given(changed_toml(*(path.read_text() for path in [*scenarios.BUILT_IN.values(), FIXTURES / "shapes.toml"])))
def test_a_scenario_that_can_be_read_can_be_sized(text):
    with or_refused("given"):
        _, scenario = scenarios.load(str(saved(text)))
        with or_refused(".*(class|jobs)"):
            workload = sizing.size(scenario, 100, [sizing.Node("n1", 64, 1024, 0)] * 2, "cpus", 0, None)
            assert 0 < workload.timeout_s < math.inf


@fuzzed
@given(st.one_of([changed_text(path.read_text()) for path in sorted((FIXTURES / "traces").iterdir())]))
def test_a_job_log_that_can_be_read_can_be_replayed(text):
    with or_refused("given"):
        fitted = replay.fit(
            traces.read(saved(text), 2), replay.Choices(node_range=range(1, 257), keeps_details=True), Aliases()
        )
        assert all(0 <= value < math.inf for key in ("run_s", "arrives_s") for value in fitted.columns[key])


@fuzzed
@given(
    changed_text("".join(path.read_text().partition("Include")[0] for path in sorted((FIXTURES / "site").iterdir())))
)
def test_a_sites_config_never_names_a_program(text):
    with or_refused("given"):
        assert not re.search(r"(?i)\b(prolog|epilog|slurmctldhost)=", str(site_config.read(saved(text)).settings))


@fuzzed
@given(changed_toml((FIXTURES / "released/every-key.toml").read_text()))
def test_settings_in_a_file(text):
    with or_refused("given"):
        assert gather({"config": saved(text)}, {}).config == Path("given")


@fuzzed
@given(st.sampled_from(sorted(Settings.model_fields)), st.lists(WORDS, max_size=4).map("".join))
def test_settings_in_variables(name, text):
    with or_refused(f"SWEEPER_{name.upper()}"):
        assert gather({}, {f"SWEEPER_{name.upper()}": text}).model_fields_set <= {name}


@fuzzed
@given(changed_toml('[[limit]]\nmetric = "WAIT_MEAN_S"\nclass = "large"\ntier = 300\nmin = 1\nmax = 5'))
def test_limits(text):
    with or_refused("given"):
        assert all(limit.name for limit in limits.load(saved(text)))


@pytest.mark.parametrize("question", ["counts", "counters", "records"])
@settings(fuzzed, max_examples=fuzzed.max_examples // 2)
@given(data=st.data())
def test_what_a_scheduler_prints(client, question, data):  # noqa: F811
    changed = copy.copy(client)
    changed.ask = lambda *words, **options: data.draw(changed_text(client.ask(*words, **options)))
    with or_refused("sdiag printed no", CallFailed):
        answer = getattr(changed, question)()
        assert not re.search(r"=(inf|nan)\b", re.sub(r"'.*'", "", repr(answer)))


@fuzzed
@given(changed_text('# TYPE calls counter\ncalls{verb="GET",code="200"} 3\ncalls{verb="PUT"} 1.5e3 17\ncalls NaN\n'))
def test_prometheus_text(text):
    total = prometheus.total(text, "calls")
    assert total is None or math.isfinite(total)
