"""Says what must be the same for two sweeps to have measured the same thing."""

from collections.abc import Hashable
from typing import NamedTuple

from ..results import metrics
from ..results.model import Results, ok_trials

HOSTS, PROCESSORS = "hosts", "processors"
KIND, WAY = "kind of cluster", "way of measuring"
SLEEP, PARALLELISM = "job sleep", "parallelism"
CLIENT = "way of submitting"
KEPT_OPEN, A_PROCESS_A_JOB = "a kept-open client", "a process a job"
PATHS = "paths"


class Value(NamedTuple):
    """A value describes one aspect of a sweep. If both sides have an identity, that is compared and not the words."""

    words: str
    identity: Hashable | None = None


def of(results: Results) -> dict[str, Value]:
    """Returns the aspects that the results know. A plain log knows only its load."""
    setup, hosts = results.setup, results.hosts
    way = "in turns" if setup.turns else "apart"
    plain: dict[str, object] = {
        PROCESSORS: ", ".join(sorted({f"{host.cpus} × {host.cpu_model}" for host in hosts if host.cpu_model})) or None,
        "scheduler": setup.scheduler,
        "seed": setup.seed,
        "speed-up": setup.speedup,
        "cluster": setup.cluster,
        KIND: setup.mode,
        WAY: way if setup.turns or setup.mode else None,
        SLEEP: _load(results, setup.sleep_s, "JOB_SLEEP_S"),
        PARALLELISM: _load(results, setup.parallel, "SUBMITTERS"),
        "slots": setup.slots,
    }
    if setup.scheduler:  # A sweep that names its scheduler would have stored these too, if it had any.
        plain["nodes"] = setup.nodes or "one a host"
        plain["simulated nodes"] = setup.simulated_nodes or "none"
        plain["submit hosts"] = setup.submit_hosts or "none"
    found = {}
    if hosts:
        ids = tuple(host.id for host in hosts)
        found[HOSTS] = Value(", ".join(host_names(results)), ids if all(ids) else None)
    if scenario := setup.scenario or setup.scenario_sha256:
        found["scenario"] = Value(scenario, setup.scenario_sha256)
    if ways := {KEPT_OPEN if trial.metrics.get("KEPT_OPEN") else A_PROCESS_A_JOB for trial in ok_trials(results)}:
        # Trials that went both ways are like no others, not even like another such mixture.
        found[CLIENT] = Value(" and ".join(sorted(ways)), object() if len(ways) > 1 else None)
    if setup.paths_sha256:  # Paths leave the totals as they are, so a sweep with none is alike in all that it has.
        found[PATHS] = Value(setup.paths_sha256[:12], setup.paths_sha256)
    return found | {aspect: Value(str(value)) for aspect, value in plain.items() if value is not None}


def differences(first: dict[str, Value], second: dict[str, Value]) -> list[str]:
    return [aspect for aspect in first if aspect in second and not _is_same(first[aspect], second[aspect])]


def conditions(results: Results, reference_hash: str | None = None) -> dict[str, object]:
    """Returns what the runs on one line of a history have in common.

    This is stricter than `differences`: the scheduler's settings count, and an unknown value matches no known one.
    A scenario is known by the phases that give its totals, so a line goes on when paths are added to it.
    """
    setup = results.setup
    return {
        **setup.model_dump(exclude={"scenario", "scenario_sha256", "paths_sha256", "path_units"}),
        "scenario": setup.scenario_sha256 or setup.scenario,
        HOSTS: host_ids(results),
        "reference": reference_hash,
        CLIENT: A_PROCESS_A_JOB if any(trial.metrics.get("KEPT_OPEN") == 0 for trial in results.trials) else None,
        **{f"setting {key}": value for build in results.builds[:1] for key, value in sorted(build.settings.items())},
    }


def is_of_a_path(metric: str) -> bool:
    """Says whether the metric means the same only in sweeps that have the same paths."""
    return metrics.parse(metric).family == "PATH" or metric in ("INGEST_TPUT_JPS", "PATHS_QUEUE_DEPTH", "PATHS_NODES")


def host_ids(results: Results) -> tuple[str, ...]:
    return tuple(host.id or host.name for host in results.hosts)


def host_names(results: Results) -> list[str]:
    return [host.hostname or host.name for host in results.hosts]


def machines(results: Results) -> list[dict[str, object]]:
    """Returns, for each host, what may change without starting a new line in a history."""
    return [
        {
            "cpu_model": host.cpu_model,
            "cpus": host.cpus,
            "slots": results.setup.slots,
            "memory": host.memory_mb and f"{host.memory_mb / 1024:.0f} GB",
            "kernel": host.kernel,
            "sweeper": results.sweeper_version,
        }
        for host in results.hosts
    ]


def _is_same(one: Value, other: Value) -> bool:
    return one.identity == other.identity if one.identity and other.identity else one.words == other.words


def _load(results: Results, planned: float | None, metric: str) -> str | None:
    """A log has no plan, so its trials' own figures are taken."""
    seen = {trial.metrics[metric] for trial in results.trials if metric in trial.metrics}
    return ", ".join(f"{value:g}" for value in sorted(seen if planned is None else {planned})) or None
