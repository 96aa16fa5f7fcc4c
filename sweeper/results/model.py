from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from .metrics import Better, Declared, in_table_order, pooled_name

FORMAT_VERSION = 1
DEFAULT_PARENT = "sweeper-results"  # Result folders go here unless --out is given.

Status = Literal["ok", "failed", "interrupted", "skipped"]
Role = Literal["baseline", "candidate"]
WaitKind = Literal["sleep", "disk", "holder", "peer", "lock"]
Mode = Literal["fresh", "warm", "existing"]


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError as error:
        raise ValueError(error) from None


Moment = Annotated[datetime, AfterValidator(_in_utc)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Phase(Record):
    """A phase's times are in seconds since the scenario began."""

    name: str
    began_s: float
    ended_s: float
    milestones: dict[str, float] = {}
    action: str | None = None


class Function(Record):
    """A function's times are for one unit of work: a job, or one of a path's units."""

    own_us: float
    """This time was spent in the function itself, or in the system's code that it called."""
    caller: str | None = None
    """Most of the function's time came through this caller."""
    outer_caller: str | None = None
    """That caller was mostly called by this function."""
    total_us: float | None = None
    """The total includes the build's other functions that it called."""
    callee: str | None = None
    """Most of the total was spent in this function of the system's."""
    program: str | None = None
    depth: int = 0
    offsets: dict[str, float] = {}
    """Code that has no symbol spent this much time at these offsets in its file."""


class Waits(Record):
    """The threads of one role waited in these functions, in one way. The times are of all threads together."""

    kind: WaitKind
    role: str
    functions: dict[str, Function]


class Focus(Record):
    """The focus is what was profiled."""

    gate: str | None = None
    """The profile followed this gate's loss."""
    path: str | None = None
    phases: list[str] = []
    """With no path and no phases, all of the phases were profiled."""
    role: str | None = "controller"
    """The CPU time of this role was sampled."""
    waits: bool = False
    """The waits of all roles were to be sampled."""


class Profile(Record):
    sample_us: float
    """One sample stands for this much CPU time, for each unit of work."""
    functions: dict[str, Function]
    """Only the costliest functions are kept. A name in square brackets is a file's code that has no symbol."""
    focus: Focus = Focus()
    wall_us: float | None = None
    """The profiled part of the trial took this long, for each unit of work."""
    waits: list[Waits] | None = None
    """The waits are null if they were not sampled."""
    wait_sample_us: float = 0
    """One sample of a thread stands for this much waiting, for each unit of work. It is 0 if that is not known."""


class Trial(Record):
    """A trial measures one build at one tier, with one scenario on one cluster."""

    build: str
    """The build is named by its label."""
    tier: int = Field(gt=0)
    status: Status
    metrics: dict[str, int | float] = {}
    """A metric that was not measured is absent."""
    round: int = 1
    round_id: str | None = None
    """Trials that took turns with each other share a round id."""
    all_paths: bool = True
    """This is false if the trial left out some of the scenario's paths, in order to decide the others sooner."""
    started: Moment | None = None
    duration_s: NonNegativeFloat | None = None
    """The duration includes deployment, collection and teardown. Trials in turns share their round's equally."""
    reason: str | None = None
    """The reason says why the trial is not ok."""
    host_fault: bool = False
    """The trial failed because of a host or a connection, so the failure says nothing about the build."""
    log_tail: str | None = None
    timeline: list[Phase] = []
    load: list[float] = []
    """The load is each host's one-minute load average before the trial."""
    clock_offsets_s: list[float] = []
    """An offset is a host's clock minus the first host's."""
    directory: str | None = None
    """The trial's files are in this directory, which is relative to results.json."""
    profile: Profile | None = None
    _results_folder: Path | None = None


class Host(Record):
    name: str
    id: str | None = None
    """The id is a hash that is the same for a machine under any name."""
    hostname: str | None = None
    user: str | None = None
    address: str | None = None
    cpu_model: str | None = None
    cpus: int | None = None
    memory_mb: int | None = None
    kernel: str | None = None
    only_submits: bool = False


class CiRun(Record):
    """A CI run is the run of a GitHub workflow that made a build."""

    url: str
    event: str
    commit: str
    merged_into: str | None = None
    """The run's logs show that it built `commit` merged into this base commit."""


class Build(Record):
    label: str
    role: Role | None = None
    sha256: str | None = None
    version: str | None = None
    source: str | None = None
    ci_run: CiRun | None = None
    settings: dict[str, str] = {}
    """The user chose these scheduler settings."""
    defaults: dict[str, str] = {}
    """sweeper chose these settings, which bear on speed."""


class Setup(Record):
    """Trials are pooled only if their setups match. A field that is null is unknown."""

    scheduler: str | None = None
    scenario: str | None = None
    scenario_sha256: str | None = None
    """This hash covers the phases that give the trial's totals. A scenario's paths are not among them."""
    paths_sha256: str | None = None
    """This hash covers the paths that followed those phases. It is null if there were none."""
    path_units: dict[str, str] | None = None
    """The scenario says in these words what one unit of each path's work is."""
    mode: Mode | None = None
    cluster: str | None = None
    """Only a cluster that was already running has a name."""
    turns: bool = False
    """The trials of a round took turns. Otherwise they ran apart, one after another."""
    sleep_s: float | None = None
    parallel: int | None = None
    slots: int | None = None
    simulated_nodes: int | None = None
    nodes: int | None = None
    """The real node daemons are counted here if there were more of them than hosts."""
    speedup: float | None = None
    """The times of a replayed log were divided by the speed-up."""
    submit_hosts: int | None = None
    """This many hosts made the client calls. It is null if the controller's host made them all."""
    seed: int | None = None
    """The scenario's distributions, if it has any, were drawn with this seed."""


class MetricKind(Record):
    unit: str = ""
    better: Better | None = None


class Gating(Record):
    """The gating says how the sweep was to be judged, so that its report can be rendered again."""

    gates: list[str] = []
    """An empty list stands for the default gates."""
    also_gated: list[str] = []
    threshold_pct: PositiveFloat = 10
    thresholds_pct: dict[str, PositiveFloat] = {}
    looks: int = Field(default=1, ge=1)
    """How many times the sweep was planned to stop and judge a tier."""
    open_ended: bool = False
    """The sweep could stop after any round, so its intervals must hold at all of them."""
    candidates: int = Field(default=1, ge=1)
    """This many candidates share the false-alarm rate."""
    risk_share: float = Field(default=1, gt=0, le=1)
    """The intervals spend this share of the false-alarm rate. The rest is for rounds that --resume adds."""


class Results(Record):
    """The results hold one sweep: its trials, and how they were measured."""

    format_version: Literal[1] = 1
    trials: list[Trial]
    profiled: list[Trial] = []
    """These further trials were profiled. They count towards no verdict or limit."""
    sweeper_version: str | None = None
    started: Moment | None = None
    command: str | None = None
    plan: dict[str, str] = {}
    """A resumed sweep is checked against these hashes of the settings."""
    planned_tiers: list[PositiveInt] = []
    setup: Setup = Setup()
    builds: list[Build] = []
    hosts: list[Host] = []
    private_names: list[str] = []
    """Names of hosts, jump hosts and users are kept so that a report can hide them. Redaction empties the list."""
    metric_kinds: dict[str, MetricKind] = {}
    gating: Gating = Gating()
    warnings: list[str] = []
    notes: list[str] = []
    """The notes say how a site's config or job log was adapted."""
    superseded: str | None = None
    """If the sweep in the folder against-base gives a PR's verdict instead, this text says what this one showed."""


def trial_file(trial: Trial, name: str) -> Path | None:
    """Returns the path of a file that was kept with a stored trial, if it is still there."""
    if trial._results_folder and trial.directory and (path := trial._results_folder / trial.directory / name).is_file():
        return path
    return None


def folder_of(results: Results) -> Path | None:
    return next((trial._results_folder for trial in results.trials), None)


def stored_in(results: Results, folder: Path) -> Results:
    for trial in results.trials + results.profiled:
        trial._results_folder = folder
    return results


def threshold_of(gating: Gating, metric: str) -> float:
    return gating.thresholds_pct.get(metric, gating.thresholds_pct.get(pooled_name(metric), gating.threshold_pct))


def labels(results: Results) -> list[str]:
    return list(dict.fromkeys([build.label for build in results.builds] + [trial.build for trial in results.trials]))


def label_of(results: Results) -> str:
    return next(iter(labels(results)), "no build")


def declared(*sweeps: Results) -> Declared:
    return {name: (kind.unit, kind.better) for each in sweeps for name, kind in each.metric_kinds.items()}


def tiers(results: Results) -> list[int]:
    return sorted({trial.tier for trial in results.trials})


def by_tier(results: Results) -> dict[int, Results]:
    """Splits a sweep by tier, smallest first. Asking the whole sweep for each tier would take quadratic time."""
    trials: dict[int, list[Trial]] = {tier: [] for tier in tiers(results)}
    for trial in results.trials:
        trials[trial.tier].append(trial)
    return {tier: results.model_copy(update={"trials": each}) for tier, each in trials.items()}


def ok_trials(results: Results, tier: int | None = None) -> list[Trial]:
    return [trial for trial in results.trials if trial.status == "ok" and tier in (None, trial.tier)]


def metric_names(results: Results) -> list[str]:
    return in_table_order(name for trial in ok_trials(results) for name in trial.metrics)


def values(results: Results, tier: int, metric: str) -> list[float]:
    return [trial.metrics[metric] for trial in ok_trials(results, tier) if metric in trial.metrics]


def of_build(results: Results, label: str) -> Results:
    builds = [build for build in results.builds if build.label == label]
    trials = [trial for trial in results.trials if trial.build == label]
    profiled = [trial for trial in results.profiled if trial.build == label]
    return results.model_copy(update={"builds": builds, "trials": trials, "profiled": profiled})


def side(results: Results, role: Role) -> Results:
    """Returns a comparison's baseline or its first candidate. Any other sweep is returned whole."""
    label = next((build.label for build in results.builds if build.role == role), None)
    return results if label is None else of_build(results, label)


def candidates(results: Results) -> list[Results]:
    """Returns each candidate's part of a comparison. Any other sweep is returned whole."""
    return [of_build(results, build.label) for build in results.builds if build.role == "candidate"] or [results]


def has_two_sides(results: Results) -> bool:
    return {build.role for build in results.builds} == {"baseline", "candidate"}
