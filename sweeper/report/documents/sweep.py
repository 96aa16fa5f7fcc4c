from collections.abc import Iterator

from ...analysis import replays
from ...analysis.comparing import cautions
from ...analysis.judging import Judgement
from ...results import metrics, model
from ...results.model import Results
from ..document import Block, Code, Document, Paragraph, Section, Table, Text
from ..numbers import counted, summary, titled
from . import profiles, replay, sections

OF_A_REPLAY = (
    *("ACCEPTED", "REPLAY_MEAN_WAIT_MINUTES", "REPLAY_TAIL_WAIT_MINUTES", "REPLAY_SLOWDOWN", "REPLAY_UTILIZATION_PCT"),
    *("BACKFILLED_JOBS", "BACKFILL_CYCLE_AVG_US", "CONTROLLER_CPU_PER_JOB_US", "ACCOUNTING_CPU_PER_JOB_US"),
)
HEADLINE_METRICS = (
    *("COMPLETED", "SUBMIT_TPUT_JPS", "SUBMITJOB_RPC_AVG_US", "E2E_TPUT_JPS", "DISPATCH_TPUT_JPS"),
    *("DISPATCH_WAIT_P50_S", "DISPATCH_WAIT_P99_S", "TOTAL_WALL_S"),
    *("SCHED_CYCLE_AVG_US", "CONTROLLER_CPU_S", "CONTROLLER_PEAK_RSS_MB"),
)
SCENARIO_METRICS = ("CANCELLED", "ADMITTED_WAIT_P50_S", "ADMITTED_WAIT_P99_S")
# These say something only of jobs that take time, which are those that have a slowdown.
PACKING_METRICS = (
    *("MAKESPAN_S", "BOUNDED_SLOWDOWN_P50", "BOUNDED_SLOWDOWN_P99", "UTILIZATION_PCT"),
    *("BACKFILLED_JOBS", "BACKFILL_CYCLE_AVG_US", "BACKFILL_DEPTH_AVG"),
)
CLASS_COLUMNS = {
    "COUNT": "Jobs",
    "ADMITTED_WAIT_MEAN_S": "Admission, mean (s)",
    "WAIT_MEAN_S": "Wait, mean (s)",
    "WAIT_P50_S": "median",
    "WAIT_P99_S": "p99",
    "FINISH_MEAN_S": "Finish, mean (s)",
    "FINISH_P50_S": "median",
    "FINISH_P99_S": "p99",
    "REQUEUES": "Requeues",
    "PEAK_CAPACITY_PCT": "Most capacity (%)",
}


def document(judgement: Judgement) -> Document:
    results = judgement.sides[0]
    names = model.metric_names(results)
    nearness = list(replay.nearness([results]))
    parts = [
        *([Section("", nearness, importance=4)] if nearness else []),
        *_by_tier("", results, headline_metrics(names)),
        *_classes(results, names),
        *replay.by_group([results]),
        *profiles.of_sweep(results),
        *sections.limits(judgement.breaches),
        *sections.unfinished([results]),
        *sections.adaptations([results]),
        *sections.timeline([results]),
        *sections.growth([results]),
        *_by_tier("All metrics", results, [name for name in names if not sections.is_detail(name)]),
        *sections.environment([results]),
    ]
    is_fine = (
        results.trials and all(trial.status in ("ok", "skipped") for trial in results.trials) and not judgement.breaches
    )
    return Document(
        _headline(judgement), "ok" if is_fine else "failed", judgement.notes + cautions.for_sweep(results), parts
    )


def headline_metrics(names: list[str]) -> list[str]:
    if replays.MEAN_WAIT in names:
        return [name for name in OF_A_REPLAY if name in names]
    chosen = [name for name in HEADLINE_METRICS if name in names]
    if "DISPATCH_WAIT_P50_S" not in names and "QUEUE_WAIT_P50_S" in names:
        chosen.append("QUEUE_WAIT_P50_S")
    if "BOUNDED_SLOWDOWN_P50" in names or metrics.select(names, "CLASS"):
        chosen += [name for name in PACKING_METRICS if name in names]
    if metrics.select(names, "CLASS"):
        chosen += metrics.select(names, "PHASE", "SCHED_CYCLE_AVG_US")
    chosen += metrics.worth_showing(metrics.select(names, "QUERY"), {})
    of_the_user = ("WORKLOAD", "NODE", "OWN")
    return chosen + [name for name in names if name in SCENARIO_METRICS or metrics.parse(name).family in of_the_user]


def _headline(judgement: Judgement) -> Text:
    results = judgement.sides[0]
    ok, total = len(model.ok_trials(results)), len(results.trials)
    statuses = [trial.status for trial in results.trials]
    others = [
        f"{statuses.count(status)} {status}" for status in ("failed", "interrupted", "skipped") if status in statuses
    ]
    state = ", ".join([f"{ok} of {counted(total, 'trial')} ok", *others])
    if judgement.breaches:
        state += f", {counted(len(judgement.breaches), 'limit')} breached"
    version = next((f" ({build.version.partition(';')[0]})" for build in results.builds if build.version), "")
    scenario = f", {results.setup.scenario}" if results.setup.scenario not in (None, "burst") else ""
    return [Code(model.label_of(results)), f"{version}{scenario}: {state}"]


def _by_tier(title: str, results: Results, names: list[str]) -> Iterator[Section]:
    tiers, declared = model.by_tier(results), model.declared(results)
    rows = [
        [titled(metrics.describe(name, declared)), *(summary(model.values(tiers[at], at, name)) for at in tiers)]
        for name in names
    ]
    if rows:
        table = Table(["Tier", *(f"{tier:,}" for tier in tiers)], rows, "l")
        repeated = any(len(model.ok_trials(each)) > 1 for each in tiers.values())
        note = Paragraph("Each figure is the median of the trials, with their range.")
        blocks: list[Block] = [table, note] if repeated and not title else [table]
        yield Section(title, blocks, folded=bool(title), importance=0 if title else 4)


def _classes(results: Results, names: list[str]) -> Iterator[Section]:
    classes = [metrics.parse(name).subject for name in metrics.select(names, "CLASS", "COUNT")]
    columns = [column for column in CLASS_COLUMNS if any(f"CLASS_{name}_{column}" in names for name in classes)]
    rows = [
        [
            f"{tier:,}",
            name.lower(),
            *(summary(model.values(of_tier, tier, f"CLASS_{name}_{column}")).partition(" ")[0] for column in columns),
        ]
        for tier, of_tier in model.by_tier(results).items()
        for name in classes
    ]
    if rows:
        yield Section("Classes", [Table(["Tier", "Class", *(CLASS_COLUMNS[column] for column in columns)], rows, "rl")])
