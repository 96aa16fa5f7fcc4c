import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..base.errors import suggestion
from ..base.validation import Strict
from ..base.values import Arguments, SchedulerSettings
from ..results.metrics import Better
from .distributions import Count, Distribution, PositiveSeconds, Seconds

Resource = Literal["cpus", "devices"]
Condition = Literal["accepted", "released", "started", "full", "finished"]
FROM_THE_TRACE = {
    *("capacity_share", "per_node", "interval_s", "run_s", "cpus", "node_share", "nodes", "time_limit_s"),
    *("array", "command", "count"),
}
NOT_FOR_PATHS = {"share", "interval_s", "priority", "memory_mb", "array", "command", "from_trace"}


def _name(text: str) -> str:
    # A name becomes part of metric names, job names and Kubernetes labels.
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", text) or len(text) > 24:
        raise ValueError(f"'{text}' should be up to 24 lower-case letters, digits and underscores")
    return text


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except (re.error, OverflowError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    if groups != 1:
        raise ValueError("the pattern needs exactly one (group), around the number")
    return text


def _within_the_trial(pattern: str) -> str:
    if not pattern.isprintable() or not pattern or pattern.startswith("/") or ".." in pattern.split("/"):
        raise ValueError(f"{pattern!r} should name files in the trial's folder, as '*.prof' does")
    return pattern


Name = Annotated[str, AfterValidator(_name)]


class JobClass(Strict):
    share: float | None = Field(default=None, gt=0, le=1)
    count: int | None = Field(default=None, ge=1, le=10**9)
    capacity_share: float | None = Field(default=None, gt=0, le=1)
    rounds: int = Field(default=1, ge=1, le=10**9)
    per_node: bool = False
    interval_s: Seconds | None = None
    run_s: Seconds | None = None
    priority: int = 0
    cpus: Count = 1
    node_share: float | None = Field(default=None, gt=0, le=1)
    nodes: Count = 1
    memory_mb: int | None = Field(default=None, ge=1)
    time_limit_s: PositiveSeconds | None = None
    array: int | None = Field(default=None, ge=1, le=100_000)
    submit_args: Arguments = []
    command: str | None = Field(default=None, min_length=1)
    from_trace: bool = False

    @property
    def is_scheduled(self) -> bool:
        return self.from_trace or self.interval_s is not None

    @property
    def has_a_plain_size(self) -> bool:
        """A size is plain if one number of CPUs says where a job fits."""
        return self.nodes == 1 and not (self.memory_mb or self.from_trace) and "cpus" not in self.distributions

    @property
    def distributions(self) -> dict[str, Distribution]:
        return {key: value for key, value in self if isinstance(value, Distribution)}

    @model_validator(mode="after")
    def _is_sized(self) -> Self:
        if [self.per_node, bool(self.count), bool(self.share or self.capacity_share)].count(True) != 1:
            raise ValueError("a class needs either count, or per_node = true, or share, capacity_share or both")
        if self.command is not None and self.run_s is not None:
            raise ValueError("run_s has no effect beside command, which runs in place of the sleep; remove one")
        if self.rounds > 1 and not self.capacity_share:
            raise ValueError("rounds has no effect without capacity_share, which it multiplies")
        if self.nodes != 1 and (self.per_node or self.command):
            raise ValueError("nodes cannot be used beside per_node or command, which run on one node")
        if self.from_trace and (key := min(self.model_fields_set & FROM_THE_TRACE, default=None)):
            raise ValueError(
                f"{key} has no effect beside from_trace, since the log says how many jobs come, and what they are"
            )
        if self.array and self.per_node:
            raise ValueError("array cannot be used beside per_node, which names a node in each call")
        for key in self.distributions.keys() & {"cpus", "nodes"}:
            if not self.distributions[key].names_whole_numbers:
                raise ValueError(f"{key} takes whole numbers from 1")
        if self.node_share and "cpus" in self.distributions:
            raise ValueError("node_share cannot be used beside a distribution of cpus; remove one")
        return self


class Milestone(Strict):
    name: Name
    until: Condition
    timeout_s: float | None = Field(default=None, gt=0)


def _milestone(value: object) -> object:
    if isinstance(value, str):
        return {"name": value, "until": value}
    return {"name": value["until"], **value} if isinstance(value, dict) and "until" in value else value


class Queries(Strict):
    """Each field is a number of queries a second."""

    queue: float = Field(default=0, ge=0, le=1000)
    nodes: float = Field(default=0, ge=0, le=1000)
    job: float = Field(default=0, ge=0, le=1000)
    accounting: float = Field(default=0, ge=0, le=1000)


class Phase(Strict):
    name: Name
    action: Literal["submit", "release", "cancel", "wait"]
    held: bool = False
    classes: list[str] = []
    milestones: list[Annotated[Milestone, BeforeValidator(_milestone)]] = []
    queries: Queries | None = None  # These queries replace the scenario's.


# A path with each action needs the first of these keys, and may have the second.
PATH_KEYS = {
    "submit": ({"jobs"}, {"held", "milestones"}),
    "release": ({"classes"}, {"milestones"}),
    "cancel": ({"classes"}, {"milestones"}),
    "list": ({"of", "times"}, {"classes"}),
    "update": ({"classes", "times"}, set()),
    "steps": ({"classes", "times"}, set()),
    "schedule": ({"classes", "times"}, set()),
    "place": ({"jobs"}, set()),
    "restart": (set(), {"times", "settings", "add_nodes"}),
    "call": ({"command", "times"}, set()),
}


class Path(Strict):
    """A path is played after the phases, and counts towards none of the trial's totals."""

    name: Name
    action: Literal["submit", "release", "cancel", "list", "update", "steps", "schedule", "place", "restart", "call"]
    measured: bool = True
    unit: str = Field(default="", max_length=200)  # A report says in these words what one unit of the work is.
    jobs: JobClass | None = None  # Later paths know these jobs as a class of this path's name.
    held: bool = False
    classes: list[str] = []
    milestones: list[Annotated[Milestone, BeforeValidator(_milestone)]] = []
    times: int = Field(default=0, ge=1, le=10**6)
    of: Literal["queue", "nodes", "job"] | None = None
    settings: dict[str, SchedulerSettings] = {}
    add_nodes: int = Field(default=0, ge=1, le=50_000)
    command: dict[str, Annotated[str, Field(min_length=1)]] = {}  # Each scheduler has its own.

    @property
    def own_classes(self) -> list[str]:
        return [self.name] if self.action == "submit" else self.classes

    @model_validator(mode="after")
    def _has_the_keys_of_its_action(self) -> Self:
        needed, allowed = PATH_KEYS[self.action]
        if self.of == "job":
            needed = needed | {"classes"}
        if lacking := [key for key in sorted(needed) if not getattr(self, key)]:
            raise ValueError(f"the action {self.action} needs {lacking[0]}")
        if unused := sorted(self.model_fields_set - needed - allowed - {"name", "action", "measured", "unit"}):
            raise ValueError(f"{unused[0]} has no effect on the action {self.action}")
        if self.jobs and (key := min(self.jobs.model_fields_set & NOT_FOR_PATHS, default=None)):
            raise ValueError(f"jobs: {key} is for the classes of phases; a path does a fixed amount of plain work")
        if self.action == "place" and self.jobs and not self.jobs.count:
            raise ValueError("jobs: the action place needs a count")
        return self


class Requirements(Strict):
    cpus: int = Field(default=0, ge=0)
    memory_mb: int = Field(default=0, ge=0)


class Figure(Strict):
    pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    unit: str = ""
    better: Better | None = None


class Scenario(Strict):
    description: str = ""
    seed: int = 1  # The classes' distributions are drawn with this seed.
    capacity: Resource | None = None
    requires: Requirements = Requirements()
    settings: dict[str, SchedulerSettings] = {}
    before: list[str] = []
    after: list[str] = []
    keep: list[Annotated[str, AfterValidator(_within_the_trial)]] = []
    classes: dict[Name, JobClass] = Field(default={"job": JobClass(share=1)}, min_length=1)
    figures: dict[Name, Figure] = {}
    queries: Queries = Queries()
    phases: list[Phase] = Field(min_length=1)
    paths: list[Path] = []

    @property
    def path_classes(self) -> dict[str, JobClass]:
        return {path.name: path.jobs for path in self.paths if path.jobs and path.action == "submit"}

    @property
    def named_schedulers(self) -> dict[str, set[str]]:
        """Each of these keys has a table with an entry for each scheduler."""
        return {
            "settings": set(self.settings).union(*(path.settings for path in self.paths)),
            "command": set[str]().union(*(path.command for path in self.paths)),
        }

    def classes_of(self, phase: Phase) -> list[str]:
        return phase.classes or list(self.classes)

    @property
    def is_sized_by_cluster(self) -> bool:
        classes = self.classes.values()
        return self._waits_until_full or any(
            each.capacity_share or each.node_share or each.per_node or each.from_trace for each in classes
        )

    @property
    def runs_commands(self) -> bool:
        return any(each.command for each in self.classes.values())

    @property
    def has_only_plain_jobs(self) -> bool:
        """Jobs are plain if no class says more than its share of the tier, and nothing waits for a full cluster."""
        return not self._waits_until_full and all(each.model_fields_set <= {"share"} for each in self.classes.values())

    @property
    def replays(self) -> bool:
        return any(each.from_trace for each in self.classes.values())

    @property
    def _waits_until_full(self) -> bool:
        return any(milestone.until == "full" for phase in self.phases for milestone in phase.milestones)

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        milestones = [milestone.name for phase in self.phases for milestone in phase.milestones]
        for kind, names in (("phase", [phase.name for phase in self.phases]), ("milestone", milestones)):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"phases: two {kind}s are named '{repeated[0]}'")
        if sum(each.share or 0 for each in self.classes.values()) > 1.000001:
            raise ValueError("classes: the shares add up to more than 1")
        for name, each in self.classes.items():
            if (self._waits_until_full or each.capacity_share) and not each.has_a_plain_size:
                raise ValueError(
                    f"classes.{name}: capacity_share and the milestone 'full' need jobs of a fixed number of CPUs, "
                    "with no nodes or memory_mb"
                )
            is_cancelled = any(phase.action == "cancel" and name in self.classes_of(phase) for phase in self.phases)
            run_s, limit_s = each.run_s, each.time_limit_s
            if isinstance(run_s, float) and isinstance(limit_s, float) and run_s > limit_s and not is_cancelled:
                raise ValueError(f"classes.{name}: run_s is over time_limit_s, so its jobs would be killed")
        states = dict.fromkeys(self.classes, "not submitted")
        for phase in self.phases:
            for name in self.classes_of(phase):
                if name not in states:
                    raise ValueError(f"phases: '{phase.name}' names no known class: '{name}'{suggestion(name, states)}")
                states[name] = _state_after(phase, name, states[name])
            is_scheduled = {self.classes[name].is_scheduled for name in self.classes_of(phase)}
            if phase.action == "submit" and len(is_scheduled) > 1:
                raise ValueError(
                    f"phases: '{phase.name}' submits classes with and without interval_s; give each a phase"
                )
        if unfinished := [name for name, state in states.items() if state != "finished"]:
            raise ValueError(f"phases: no milestone waits until class '{unfinished[0]}' has finished")
        if self.figures and not self.runs_commands:
            raise ValueError(f"figures: no class has a command that could print '{next(iter(self.figures))}'")
        return self

    @model_validator(mode="after")
    def _has_playable_paths(self) -> Self:
        states: dict[str, str] = {}
        names = [path.name for path in self.paths]
        for path in self.paths:
            if names.count(path.name) > 1 or (path.jobs and path.name in self.classes):
                raise ValueError(f"paths: the name '{path.name}' is already that of a path or a class")
            if path.action == "submit":
                states[path.name] = "not submitted"
            for name in path.own_classes:
                if name not in states:
                    raise ValueError(
                        f"paths: '{path.name}' names no earlier submit: '{name}'{suggestion(name, states)}"
                    )
                states[name] = _state_after(path, name, states[name])
        if unfinished := [name for name, state in states.items() if state != "finished"]:
            raise ValueError(f"paths: no milestone waits until the jobs of '{unfinished[0]}' have finished")
        return self


# A class must be in one of these states for each action or milestone.
_NEEDS = {
    "submit": {"not submitted"},
    "release": {"held"},
    "cancel": {"held", "queued"},
    "wait": {"held", "queued", "cancelled", "finished"},
    "list": {"held", "queued"},
    "update": {"held", "queued"},
    "steps": {"queued"},
    "schedule": {"queued"},
    "started": {"queued"},
    "full": {"queued"},
    "finished": {"queued", "cancelled", "finished"},
}


def _state_after(phase: Phase | Path, job_class: str, state: str) -> str:
    key = "paths" if isinstance(phase, Path) else "phases"
    if phase.held and phase.action != "submit":
        raise ValueError(f"{key}: '{phase.name}' has held = true, which only a submit can have")
    leads_to = {"submit": "held" if phase.held else "queued", "release": "queued", "cancel": "cancelled"}
    for step in (phase.action, *(milestone.until for milestone in phase.milestones)):
        own_action = {"accepted": "submit", "released": "release"}.get(step)
        if own_action and phase.action != own_action:
            raise ValueError(f"{key}: '{phase.name}' waits until {step}, which only a {own_action} can")
        if not own_action and state not in _NEEDS[step]:
            raise ValueError(f"{key}: '{step}' in '{phase.name}' is impossible: class '{job_class}' is {state} by then")
        state = {**leads_to, "finished": "finished"}.get(step, state)
    return state
