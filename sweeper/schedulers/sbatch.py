"""The user's arguments to an sbatch are read as getopt reads them: shortened, run together, or with the value apart."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..base.errors import UsageError
from ..scenarios.model import JobClass, Scenario
from .options import SchedulerOptions

LETTERS = {
    **{"A": "account", "q": "qos"},
    **{"a": "array", "H": "hold", "h": "help", "J": "job-name", "M": "clusters", "p": "partition"},
    **{
        "Q": "quiet",
        "V": "version",
        "W": "wait",
        "w": "nodelist",
        "c": "cpus-per-task",
        "n": "ntasks",
        "N": "nodes",
        "t": "time",
    },
}
# Another letter may follow each of these in the same word.
SWITCHES = "Osv"
REFUSED = {
    "job-name": "sweeper knows its own jobs by their name",
    "hold": "the scenario decides which jobs are held",
    "array": "sweeper must know how many jobs a call submits; give a class of the scenario array = N",
    "het-group": "each call must submit one job",
    **dict.fromkeys(("help", "usage", "version", "test-only"), "no job would be submitted"),
    **dict.fromkeys(("quiet", "wait"), "sbatch must answer at once with the job's id"),
    "wrap": "the scenario decides what a job runs",
    "uid": "the jobs must belong to the account that cancels them",
    "cluster-constraint": "a trial measures one cluster",
}
CLUSTER_OPTIONS = ("cluster", "clusters")
CLASS_KEYS = (
    *(("per_node", "nodelist"), ("nodes", "nodes"), ("memory_mb", "mem"), ("time_limit_s", "time")),
    *(("from_trace", "nodes"), ("from_trace", "time")),
)


class Option(NamedTuple):
    word: str
    name: str  # This is the long name or a start of it, and is empty for a letter that does not matter here.
    value: str | None


def options(arguments: Sequence[str], source: str = "--submit-arg") -> Iterator[Option]:
    words = list(arguments)
    while words:
        word = words.pop(0)
        if word.startswith("--") and word[2:3].isalpha():
            name, has_value, value = word[2:].partition("=")
        elif word.startswith("-") and word[1:2].isalpha():
            letters = word[1:].lstrip(SWITCHES)
            name, value = LETTERS.get(letters[:1], ""), letters[1:]
            has_value = value if letters else "none"
        else:
            raise UsageError(f"{source}: '{word}' is no option, and sbatch would not take it for the value of one")
        # A lone colon begins another part of a heterogeneous job.
        if not has_value and words and not words[0].startswith("-") and words[0] != ":":
            yield Option(word, name, words.pop(0))
        else:
            yield Option(word, name, value if has_value else None)


def arguments_of(given: SchedulerOptions) -> list[str]:
    named = {"--partition": given.partition, "--account": given.account}
    return [*(f"{flag}={value}" for flag, value in named.items() if value), *given.submit_arg]


def check(given: SchedulerOptions, scenario: Scenario, priority_option: str, also: Mapping[str, str]) -> None:
    """Refuses what would change the things that sweeper relies on. `also` adds options, each with its reason."""
    arguments = arguments_of(given)
    if given.has_script:
        refuse_for_script(arguments)
    refused = REFUSED | dict(also)
    if len({each.priority for each in scenario.classes.values()}) > 1:
        refused |= dict.fromkeys((priority_option, "priority"), "it carries the priorities of this scenario's classes")
    for name, job_class in scenario.classes.items():
        of_class = refused | _set_by(name, job_class)
        _refuse(arguments, of_class, "--submit-arg")
        own = {"clusters": "every call of a trial goes to one cluster"}
        own |= dict.fromkeys(("cpus-per-task", "ntasks", "nodes"), "a class gives its size with cpus and nodes")
        _refuse(job_class.submit_args, of_class | own, f"classes.{name}.submit_args")


def refuse_an_owner(given: SchedulerOptions) -> None:
    reason = "the log says whose each job is; pass --no-accounting to do without its owners"
    _refuse(arguments_of(given), dict.fromkeys(("account", "qos"), reason), "--trace")


def refuse_for_script(arguments: Sequence[str]) -> None:
    """A script is told its cluster through variables, and no other option would reach it."""
    for word, name, _ in options(arguments):
        if name not in CLUSTER_OPTIONS:
            raise UsageError(f"{word} cannot be used with a script, which makes its own calls; put it in the script")


def _set_by(name: str, job_class: JobClass) -> dict[str, str]:
    given = job_class.model_dump(exclude_defaults=True)
    return {option: f"class '{name}' sets it, with {key}" for key, option in CLASS_KEYS if key in given}


def _refuse(arguments: Sequence[str], refused: Mapping[str, str], source: str) -> None:
    for option in options(arguments, source):
        if option.name and "priority".startswith(option.name) and option.value and not option.value.strip("0"):
            raise UsageError(f"{source}: {option.word} cannot be used: a priority of 0 is a hold")
        for name, reason in refused.items():
            if option.name and name.startswith(option.name) and not _names_clusters(option, name):
                raise UsageError(f"{source}: {option.word} cannot be used: {reason}")


def cluster(arguments: Sequence[str]) -> str | None:
    """Returns the last cluster that is named, as sbatch would take it."""
    named = [option.value or "" for option in options(arguments) if option.name in CLUSTER_OPTIONS]
    return named[-1] if named else None


def _names_clusters(option: Option, longer_name: str) -> bool:
    """--cluster is whole, and another name for --clusters."""
    return (option.name, longer_name) == ("cluster", "cluster-constraint")
