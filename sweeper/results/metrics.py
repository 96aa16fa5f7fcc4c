"""Holds the metric table, which the parser, the verdicts, the reports and docs/metrics.md all follow."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

Better = Literal["higher", "lower"]
# A family says what a metric is about. OWN is for the names that are not in the table.
Family = Literal[
    "TRIAL", "DAEMON", "PHASE", "PATH", "MILESTONE", "QUERY", "CLASS", "GROUP", "WORKLOAD", "NODE", "RPC", "OWN"
]

POINTS = ("MIN", "P50", "P95", "P99", "MAX")
POINT_TITLES = {"MIN": "min", "P50": "median", "P95": "p95", "P99": "p99", "MAX": "max", "MEAN": "mean"}
INPUTS = ("TIER_N", "JOB_SLEEP_S", "SUBMITTERS", "PERF_JOB_NAME")
# An allocator takes memory from the system in large pieces, so equal builds can differ by this much.
ALLOCATOR_NOISE_MB = 2


@dataclass(frozen=True)
class Metric:
    """In a metric's name, {} stands for a phase, class or the like, and * for a percentile."""

    name: str
    title: str
    unit: str
    better: Better | None
    resolution: float
    formula: str

    @property
    def is_of_memory(self) -> bool:
        return self.unit.endswith("iB")

    def at_tier(self, tier: int) -> "Metric":
        """Returns the metric as a verdict takes it: the controller's memory is no finer than its allocator's noise."""
        if not (self.is_of_memory and self.name.startswith("CONTROLLER_")):
            return self
        return replace(self, resolution=ALLOCATOR_NOISE_MB * (1024 / tier if "_PER_JOB_" in self.name else 1))


def path_name(subject: str) -> str:
    """A path's metrics have a longer name than the path itself if it could not keep a client open."""
    return subject.removesuffix("_by_process")


def worse_sign(better: Better | None) -> int:
    return -1 if better == "higher" else 1


def _table(*rows: tuple[str, str, str, Better | None, float, str]) -> tuple[Metric, ...]:
    return tuple(Metric(*row) for row in rows)


# fmt: off
# These rows are in the order of Spur's tier block, by which the parser tells a whole block from a cut-off one.
TIER_BLOCK = _table(
    ("TIER_N", "Tier", "jobs", None, 1, "The tier"),
    ("JOB_SLEEP_S", "Job sleep", "s", None, 0.001, "`--sleep`"),
    ("SUBMITTERS", "Submitters", "", None, 1, "`--parallel`"),
    ("ACCEPTED", "Accepted", "jobs", None, 1, "Job ids returned"),
    ("SUBMIT_WALL_S", "Submit time", "s", "lower", 0.001, "First submit call to the last one's return"),
    ("SUBMIT_TPUT_JPS", "Submit throughput", "jobs/s", "higher", 0.001, "ACCEPTED / SUBMIT_WALL_S"),
    ("SUBMITJOB_RPC_COUNT_DELTA", "Submit RPCs", "", None, 1, "The controller's count, after minus before"),
    ("SUBMITJOB_RPC_TOTAL_US_DELTA", "Submit RPC total", "µs", "lower", 1, "The controller's sum, after minus before"),
    ("SUBMITJOB_RPC_AVG_US", "Submit RPC time", "µs", "lower", 1, "Total time / count, of submit RPCs"),
    ("RELEASE_WALL_S", "Release time", "s", "lower", 0.001, "First release call to the last one's return"),
    ("DRAIN_WALL_S", "Drain time", "s", "lower", 0.001, "Last release to an empty queue"),
    ("TOTAL_WALL_S", "Total time", "s", "lower", 0.001, "First submit to the last milestone"),
    ("E2E_TPUT_JPS", "End-to-end throughput", "jobs/s", "higher", 0.001, "ACCEPTED / TOTAL_WALL_S"),
    ("PEAK_IN_QUEUE", "Peak in queue", "jobs", None, 1, "Most unfinished jobs seen, held ones included"),
    ("SAMPLED", "Jobs behind the percentiles", "jobs", None, 1, "Every job that started"),
    ("COMPLETED_SAMPLED", "Of those, completed", "jobs", None, 1, "Jobs that started and completed"),
    ("NONCOMPLETED_SAMPLED", "Of those, not completed", "jobs", None, 1, "SAMPLED - COMPLETED_SAMPLED"),
    ("QUEUE_WAIT_*_S", "Queue wait, *", "s", "lower", 1, "Start minus submit, by the scheduler; includes the hold"),
    ("RUN_TIME_*_S", "Run time, *", "s", "lower", 1, "End minus start, by the scheduler"),
    ("TURNAROUND_*_S", "Turnaround, *", "s", "lower", 1, "End minus submit, by the scheduler"),
)
TABLE = TIER_BLOCK + _table(
    ("COMPLETED", "Completed", "jobs", None, 1, "Jobs that ran to a good end"),
    ("FAILED", "Failed", "jobs", None, 1, "Jobs that did not end as the scenario intended"),
    ("CANCELLED", "Cancelled", "jobs", None, 1, "Jobs that the scenario cancelled"),
    ("SUBMITS_RECONCILED", "Submits reconciled", "jobs", None, 1, "Submits with no answer, found accepted by name"),
    ("KEPT_OPEN", "Kept-open client", "", None, 1,
     "1 if the kept-open client submitted the jobs; 0 if it was wanted but could not"),
    ("SUBMIT_LATENCY_*_MS", "Submit latency, *", "ms", "lower", 0.001, "One call, from its planned time if any"),
    ("DISPATCH_WAIT_*_S", "Dispatch wait, *", "s", "lower", 0.001, "A job's own release (or arrival) to its start"),
    ("DISPATCH_TPUT_JPS", "Dispatch throughput", "jobs/s", "higher", 0.001, "Jobs / first release to last job's end"),
    ("NET_TPUT_JPS", "Throughput net of ticks", "jobs/s", "higher", 0.001, "As E2E_TPUT_JPS, less a tick of each lull"),
    ("INGEST_TPUT_JPS", "Ingestion rate", "jobs/s", "higher", 0.001, "Held jobs a second from a kept-open client"),
    ("MAKESPAN_S", "Makespan", "s", "lower", 0.001, "First release (or arrival) to the last job's end"),
    ("BOUNDED_SLOWDOWN_*", "Bounded slowdown, *", "", "lower", 0.001, "(Wait + run) / max(run, 10 s), and at least 1"),
    ("ADMITTED_WAIT_*_S", "Time to admission, *", "s", "lower", 0.001, "Release to the lifting of `spec.suspend`"),
    ("SCHEDULED_WAIT_*_S", "Time to scheduled, *", "s", "lower", 0.001, "Release to the binding of the pod"),
    ("ARRIVAL_LAG_MAX_S", "Arrival lag, max", "s", None, 0.001, "How late the latest planned submit began"),
    ("ARRIVAL_PLANNED_JPS", "Arrivals planned", "jobs/s", None, 0.001, "The rate that `interval_s` asks for"),
    ("ARRIVAL_REACHED_JPS", "Arrivals reached", "jobs/s", None, 0.001, "The rate at which paced jobs were accepted"),
    ("WAIT_GROWTH_PCT", "Growth of the wait", "%", None, 0.001, "Slope of wait on arrival, after the first fifth"),
    ("REPLAY_MEAN_WAIT_MINUTES", "Mean wait", "site minutes", "lower", 0.001, "Eligible to start, for a log's jobs"),
    ("REPLAY_TAIL_WAIT_MINUTES", "95th-percentile wait", "site minutes", "lower", 0.001,
     "The 95th percentile of the wait of a log's jobs"),
    ("REPLAY_SLOWDOWN", "Mean slowdown", "", "lower", 0.001, "(Wait + run) / max(run, 10 site minutes), at least 1"),
    ("REPLAY_UTILIZATION_PCT", "Utilisation", "%", "higher", 0.001, "CPUs in use, over a stretch that the log sets"),
    ("REPLAY_LOGGED_WAIT_MINUTES", "Mean wait in the log", "site minutes", None, 0.001,
     "As logged, for the replayed jobs"),
    ("REPLAY_ORDER_CORRELATION", "Order of starts, against the log", "", None, 0.001, "Spearman's rank correlation"),
    ("REPLAY_LAG_PCT", "The host's lag", "%", None, 0.001, "What the host's delays added to runs and arrivals"),
    ("GROUP_{}_JOBS", "{}: jobs", "", None, 1, "A replay's jobs in one partition, or in one range of CPUs"),
    ("GROUP_{}_MEAN_WAIT_MINUTES", "{}: mean wait", "site minutes", None, 0.001, "The mean wait of the group's jobs"),
    ("GROUP_{}_TAIL_WAIT_MINUTES", "{}: 95th-percentile wait", "site minutes", None, 0.001,
     "The 95th percentile of the wait of the group's jobs"),
    ("GROUP_{}_LOGGED_WAIT_MINUTES", "{}: mean wait in the log", "site minutes", None, 0.001,
     "As logged, for the group's jobs"),
    ("GROUP_{}_SLOWDOWN", "{}: mean slowdown", "", None, 0.001, "REPLAY_SLOWDOWN for the group's jobs"),
    ("QUERY_{}_COUNT", "Query {}: count", "", None, 1, "Background queries of one kind"),
    ("QUERY_{}_FAILED", "Query {}: failures", "", "lower", 1, "Queries that gave an error or no answer"),
    ("QUERY_{}_LATENCY_*_MS", "Query {}: latency, *", "ms", "lower", 0.001, "From its planned time; failures too"),
    ("CONTROLLER_CPU_S", "Controller CPU", "s", "lower", 0.01, "User and system time while the clock ran"),
    ("CONTROLLER_CPU_PER_JOB_US", "Controller CPU per job", "µs", "lower", 0.001, "CONTROLLER_CPU_S / ACCEPTED"),
    ("CONTROLLER_PEAK_RSS_MB", "Controller peak memory", "MiB", "lower", 0.004, "Most resident memory since its start"),
    ("CONTROLLER_MEMORY_PER_JOB_KB", "Controller memory per job", "KiB", "lower", 0.1, "Growth in a first held submit"),
    ("CONTROLLER_KEPT_PER_JOB_KB", "Controller memory kept per job", "KiB", "lower", 0.1, "Growth once all have ended"),
    ("NODE_CPU_PER_JOB_US", "Node CPU per job", "µs", "lower", 0.001, "Node daemons, steps and jobs, on all hosts"),
    ("CLIENT_CPU_PER_JOB_US", "Client CPU per job", "µs", "lower", 0.001, "The scenario's clients, on all hosts"),
    ("ACCOUNTING_CPU_PER_JOB_US", "Accounting CPU per job", "µs", "lower", 0.001, "slurmdbd and the database"),
    ("ACCOUNTING_LAG_S", "Accounting's lag", "s", None, 0.001,
     "From the last milestone until accounting had every job's end"),
    ("DAEMON_{}_CPU_S", "{} CPU", "s", "lower", 0.01, "For each control or accounting daemon"),
    ("DAEMON_{}_PEAK_RSS_MB", "{} peak memory", "MiB", "lower", 0.004, "For each control or accounting daemon"),
    ("SCHED_CYCLES", "Scheduler cycles", "", None, 1, "Main scheduling cycles, or attempts in Kubernetes"),
    ("SCHED_CYCLE_AVG_US", "Scheduler cycle time", "µs", "lower", 1, "The mean length of a main cycle"),
    ("BACKFILLED_JOBS", "Backfilled", "jobs", None, 1, "Jobs that Slurm's backfill started"),
    ("BACKFILL_CYCLES", "Backfill cycles", "", None, 1, "The cycles of Slurm's backfill"),
    ("BACKFILL_CYCLE_AVG_US", "Backfill cycle time", "µs", "lower", 1, "The mean length of a backfill cycle"),
    ("BACKFILL_DEPTH_AVG", "Backfill depth", "jobs", None, 1, "The jobs that a cycle looked at, on average"),
    ("CAPACITY", "Capacity", "", None, 1, "The cluster's CPUs or devices"),
    ("UTILIZATION_PCT", "Use of capacity", "%", "higher", 0.001, "Job size × run time / (CAPACITY × TOTAL_WALL_S)"),
    ("SLOTS_FULL_PCT", "Slots full", "%", None, 0.001, "Of samples with jobs waiting, those with 95% of slots taken"),
    ("STALLED_S", "Stalled", "s", None, 0.001, "Lulls of over 0.1 s in which jobs waited and half the slots were free"),
    ("PHASE_{}_WALL_S", "Phase {}", "s", "lower", 0.001, "The phase's start to its last milestone"),
    ("PHASE_{}_SCHED_CYCLES", "Phase {}: scheduler cycles", "", None, 1, "SCHED_CYCLES within the phase"),
    ("PHASE_{}_SCHED_CYCLE_AVG_US", "Phase {}: cycle time", "µs", "lower", 1, "SCHED_CYCLE_AVG_US within the phase"),
    ("PHASE_{}_CONTROLLER_CPU_US", "Phase {}: controller CPU per job", "µs", None, 0.001, "Over all the trial's jobs"),
    ("PHASE_{}_CLIENT_CPU_US", "Phase {}: client CPU per job", "µs", None, 0.001,
     "Over all the trial's jobs; not with submit hosts"),
    ("PHASE_{}_MEMORY_KB", "Phase {}: controller memory per job", "KiB", None, 0.1,
     "The controller's growth in the phase, over all the trial's jobs"),
    ("PATHS_QUEUE_DEPTH", "Queue depth in the paths", "jobs", None, 1, "The most jobs that the paths had queued"),
    ("PATHS_NODES", "Nodes in the paths", "", None, 1, "The most nodes in any path, with or without a daemon"),
    ("PATH_{}_UNITS", "Path {}: units", "", None, 1, "Jobs, calls, changes or restarts. The costs below are for one"),
    ("PATH_{}_CONTROLLER_CPU_US", "Path {}: controller CPU", "µs", "lower", 0.001, "While the path acted"),
    ("PATH_{}_NODE_CPU_US", "Path {}: node CPU", "µs", "lower", 0.001, "For steps: daemons and steps, on all hosts"),
    ("PATH_{}_CLIENT_CPU_US", "Path {}: client CPU", "µs", "lower", 0.001, "The client programs that the path started"),
    ("PATH_{}_WALL_US", "Path {}: wall time", "µs", "lower", 0.001, "The path's action, without its milestones"),
    ("PATH_{}_MAIN_PASS_US", "Path {}: main pass", "µs", "lower", 1, "A scheduling pass, by the scheduler's own timer"),
    ("PATH_{}_BACKFILL_PASS_US", "Path {}: backfill pass", "µs", "lower", 1, "By the scheduler's own timer"),
    ("PATH_{}_MAIN_PASSES", "Path {}: main passes", "", None, 1, "The number of main scheduling passes"),
    ("PATH_{}_BACKFILL_PASSES", "Path {}: backfill passes", "", None, 1, "The number of backfill passes"),
    ("PATH_{}_GROWTH_MB", "Path {}: memory growth", "MiB", "lower", ALLOCATOR_NOISE_MB,
     "The controller's, over all of a submit, a list or a call"),
    ("MILESTONE_{}_S", "Milestone {}", "s", "lower", 0.001, "The scenario's start to the milestone"),
    ("CLASS_{}_COUNT", "Class {}: count", "jobs", None, 1, "Jobs of the class"),
    ("CLASS_{}_ADMITTED_WAIT_*_S", "Class {}: time to admission, *", "s", "lower", 0.001, "ADMITTED_WAIT by class"),
    ("CLASS_{}_SCHEDULED_WAIT_*_S", "Class {}: time to scheduled, *", "s", "lower", 0.001, "SCHEDULED_WAIT by class"),
    ("CLASS_{}_WAIT_*_S", "Class {}: wait, *", "s", "lower", 0.001, "DISPATCH_WAIT by class"),
    ("CLASS_{}_RUN_*_S", "Class {}: run time, *", "s", "lower", 0.001, "A job's own start to its own end"),
    ("CLASS_{}_FINISH_*_S", "Class {}: time to finish, *", "s", "lower", 0.001, "Release (or arrival) to its own end"),
    ("CLASS_{}_REQUEUES", "Class {}: requeues", "", None, 1, "Starts beyond each job's first"),
    ("CLASS_{}_PEAK_CAPACITY_PCT", "Class {}: most capacity held", "%", None, 0.001, "Most held at once / CAPACITY"),
    ("WORKLOAD_{}_OF_CLASS_{}", "Workload {}, class {}", "", None, 0, "WORKLOAD by class, if several run commands"),
    ("WORKLOAD_{}", "Workload {}", "", None, 0, "A figure from the jobs' output: the median over the nodes"),
    ("NODE{}_{}", "Node {}: {}", "", None, 0, "A workload's figure on the first node, the second, and so on"),
    ("RPC_{}_COUNT", "RPC {}: calls", "", None, 1, "The controller's count for each RPC type"),
    ("RPC_{}_TOTAL_US", "RPC {}: total time", "µs", "lower", 1, "The controller's time in each RPC type"),
    ("REFERENCE_CPU_US", "Machine's reference task", "µs", "lower", 0.001, "In turns: CPU time to start /bin/true"),
    ("HOST_BUSY_PCT", "Host load", "%", None, 0.001, "In turns and probes: the first host's CPUs in use"),
    ("CPU_BOUND_PCT", "Cluster's own load", "%", None, 0.001, "In turns: the cluster's own part of HOST_BUSY_PCT"),
    ("HARNESS_CPU_S", "Harness CPU", "s", None, 0.01, "Driver, agent and observing calls, on the first host"),
    ("HARNESS_CPU_PCT", "Harness share of CPU", "%", None, 0.001, "HARNESS_CPU_S / all CPU used on that host"),
    ("HARNESS_BUSY_PCT", "Harness load", "%", None, 0.001, "The driver's share of one CPU in its busiest action"),
)
# fmt: on

# Each key says again what its value says, so a report that has both shows only the value.
REPEATS = {
    **dict.fromkeys(("SUBMIT_WALL_S", "PHASE_SUBMIT_WALL_S"), "SUBMIT_TPUT_JPS"),
    "SUBMITJOB_RPC_TOTAL_US_DELTA": "SUBMITJOB_RPC_AVG_US",
    "INGEST_TPUT_JPS": "PATH_INGEST_WALL_US",
    "MAKESPAN_S": "DISPATCH_TPUT_JPS",
    "TOTAL_WALL_S": "E2E_TPUT_JPS",
    "PHASE_RELEASE_WALL_S": "RELEASE_WALL_S",
    "PHASE_DRAIN_WALL_S": "DRAIN_WALL_S",
    "CONTROLLER_CPU_S": "CONTROLLER_CPU_PER_JOB_US",
    **dict.fromkeys(("QUEUE_WAIT_*_S", "RUN_TIME_*_S", "TURNAROUND_*_S"), "DISPATCH_WAIT_P50_S"),
}

# Users declare the unit and direction of their own metrics.
Declared = Mapping[str, tuple[str, Better | None]]


class Name(NamedTuple):
    """A metric's name has parts: CLASS_SMALL_WAIT_P50_S has CLASS, SMALL, WAIT_*_S and P50."""

    family: Family
    subject: str
    quantity: str
    statistic: str = ""

    def __str__(self) -> str:
        about = "" if self.family in ("TRIAL", "OWN") else _subject_pattern(self.family).format(self.subject)
        return "_".join(filter(None, [about, self.quantity.replace("*", self.statistic)]))


def _subject_pattern(family: str) -> str:
    return "NODE{}" if family == "NODE" else family + "_{}"


def _pattern(name: str) -> re.Pattern[str]:
    name = name.replace("NODE{}", r"NODE(\d+)").replace("{}", "(.+?)")
    return re.compile(name.replace("*", f"(?P<point>{'|'.join(POINT_TITLES)})"))


_PATTERNS = {metric: _pattern(metric.name) for metric in TABLE}
_OWN_SPREAD = _pattern("{}_*_{}")
_ORDER = [metric.name.partition("{}")[0] for metric in TABLE]


@functools.lru_cache(maxsize=4096)
def _find(name: str) -> tuple[Name, Metric | None]:
    for row, pattern in _PATTERNS.items():
        if found := pattern.fullmatch(name):
            statistic = found.groupdict().get("point", "")
            for family in get_args(Family):
                if row.name.startswith(about := _subject_pattern(family)):
                    quantity = row.name[len(about) + 1 :].format(*found.groups()[1:])
                    return Name(family, found[1], quantity, statistic), row
            return Name("TRIAL", "", row.name, statistic), row
    if found := _OWN_SPREAD.fullmatch(name):
        return Name("OWN", "", f"{found[1]}_*_{found[3]}", found["point"]), None
    return Name("OWN", "", name), None


def parse(name: str) -> Name:
    return _find(name)[0]


def path_of(name: str) -> str | None:
    """Returns the path that a metric is about, if it is about one."""
    parts = parse(name)
    return parts.subject.lower() if parts.family == "PATH" else None


def is_known(name: str) -> bool:
    return parse(name).family != "OWN"


def describe(name: str, declared: Declared | None = None) -> Metric:
    parts, row = _find(name)
    metric = Metric(name, name, "", None, 0, "From the user's script")
    if row:
        words = (parts.subject, parts.quantity.removeprefix("OF_CLASS_"))
        title = row.title.format(*(part.lower().replace("_", " ") for part in words))
        metric = replace(row, name=name, title=title.replace("*", POINT_TITLES.get(parts.statistic, "")))
    figure = str(Name("WORKLOAD", parts.quantity, "")) if parts.family == "NODE" else pooled_name(name)
    own = (declared or {}).get(name) or (declared or {}).get(figure)
    return replace(metric, unit=own[0] or metric.unit, better=own[1] or metric.better) if own else metric


def pooled_name(name: str) -> str:
    """Turns WORKLOAD_SCORE_OF_CLASS_READ into WORKLOAD_SCORE. Any other name stays as it is."""
    return name.partition("_OF_CLASS_")[0] if name.startswith("WORKLOAD_") else name


def by_class(name: str, names: Iterable[str]) -> list[str]:
    """Returns the `names` that give the figure `name` for one class."""
    return [each for each in dict.fromkeys(names) if each != name and pooled_name(each) == name]


def select(names: Iterable[str], family: Family, quantity: str | None = None) -> list[str]:
    return [name for name in names if parse(name).family == family and quantity in (None, parse(name).quantity)]


def worth_showing(names: Collection[str], declared: Declared) -> list[str]:
    """Returns the names that have a direction, and that say something which the others do not."""

    def is_telling(name: str) -> bool:
        parts = parse(name)
        is_of_a_phase_cycle = (parts.family, parts.quantity) == ("PHASE", "SCHED_CYCLE_AVG_US")
        if parts.family in ("RPC", "MILESTONE") or parts.statistic in ("MIN", "P95", "MAX") or is_of_a_phase_cycle:
            return False
        return bool(describe(name, declared).better) and REPEATS.get(str(parts._replace(statistic="*"))) not in names

    return list(filter(is_telling, names))


def in_table_order(names: Iterable[str]) -> list[str]:
    """Sorts names by the table. Those of classes, phases and the like stay in the order in which they came."""

    def position(name: str) -> int:
        row = _find(name)[1]
        return _ORDER.index(row.name.partition("{}")[0]) if row else len(TABLE)

    return sorted(dict.fromkeys(names), key=position)


def expand(name: str) -> list[str]:
    return [name.replace("*", point) for point in POINTS] if "*" in name else [name]


def spread_key(key: str, point: str) -> str:
    """QUEUE_WAIT_S and P50 give QUEUE_WAIT_P50_S."""
    stem, _, unit = key.rpartition("_")
    return f"{stem}_{point}_{unit}" if stem and unit in ("S", "MS", "US", "NS") else f"{key}_{point}"


FIXED_NAMES = [name for metric in TABLE if "{}" not in metric.name for name in expand(metric.name)]
