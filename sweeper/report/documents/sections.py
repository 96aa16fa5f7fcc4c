import statistics
from collections import Counter
from collections.abc import Iterator

from ...analysis import scaling
from ...analysis.limits import Breach
from ...results import metrics, model
from ...results.model import Results
from ..document import Block, Code, Listing, Paragraph, Section, Strong, Table, Text
from ..numbers import ABSENT, counted, number

MOST_LOG_TAILS = 3
MOST_HOST_NAMES = 8
PUNCTUAL_S = 1
READINGS = {
    "worse": Strong("worse than linear"),
    "possibly worse": "possibly worse than linear",
    "linear or better": "no sign of worse than linear",
    "unknown": "fixed cost may hide more",
}


def unfinished(sides: list[Results]) -> Iterator[Section]:
    trials = [trial for side in sides for trial in side.trials if trial.status != "ok"]
    if not trials:
        return
    kinds = Counter((trial.build, trial.tier, trial.status, trial.reason or "") for trial in trials)
    rows = [
        [Code(build), f"{tier:,}", f"{status} ({count}×)" if count > 1 else status, reason[:500]]
        for (build, tier, status, reason), count in kinds.items()
    ]
    yield Section("Trials that did not finish", [Table(["Build", "Tier", "Status", "Why"], rows, "lrll")], importance=3)
    tails: list[Block] = []
    for trial in [trial for trial in trials if trial.log_tail][:MOST_LOG_TAILS]:
        tails += [Paragraph([Code(trial.build), f", tier {trial.tier:,}:"]), Listing(trial.log_tail or "")]
    if tails:
        yield Section("The end of the log", tails, importance=1)


def limits(breaches: list[Breach] | None) -> Iterator[Section]:
    if breaches is None:
        return
    rows = [
        [
            ABSENT if breach.tier is None else f"{breach.tier:,}",
            str(breach.round or ABSENT),
            [Code(breach.metric), *([" of ", Code(breach.build)] if breach.build else [])],
            "not measured" if breach.value is None else f"{breach.value:,.10g}",
            ", ".join(
                f"{word} {bound:,.10g}"
                for word, bound in (("at least", breach.min), ("at most", breach.max))
                if bound is not None
            ),
        ]
        for breach in breaches
    ]
    table = Table(["Tier", "Trial", "Metric", "Value", "Limit"], rows, "rrlrl")
    yield Section("Limits", [table if rows else Paragraph("Every limit is met.")], importance=3)


def timeline(sides: list[Results]) -> Iterator[Section]:
    split = [(model.label_of(side), model.by_tier(side)) for side in sides]
    columns = [(label, tier, of_tier.get(tier)) for tier in model.tiers(sides[-1]) for label, of_tier in split]
    moments: dict[str, list[list[float]]] = {}
    for at, (_, _, results) in enumerate(columns):
        trials = model.ok_trials(results) if results else []
        for phase in (phase for trial in trials for phase in trial.timeline):
            reached = {
                f"{name} reached": moment for name, moment in sorted(phase.milestones.items(), key=lambda item: item[1])
            }
            for name, moment in {f"{phase.name} begins": phase.began_s, **reached}.items():
                moments.setdefault(name, [[] for _ in columns])[at].append(moment)
    if moments:
        headers: list[Text] = [
            [f"{tier:,}", *([" ", Code(label)] if len(sides) > 1 else [])] for label, tier, _ in columns
        ]
        rows = [
            [name, *(number(statistics.median(each) if each else None) for each in found)]
            for name, found in moments.items()
        ]
        table = Table(["Seconds from the start", *headers], rows, "l")
        yield Section("Timeline", [table], folded=len(sides) > 1 or sides[0].setup.scenario == "burst", importance=1)


def growth(sides: list[Results]) -> Iterator[Section]:
    def shown(exponent: scaling.Exponent | None) -> str:
        if exponent is None:
            return ABSENT
        interval = "" if exponent.low is None else f" ({exponent.low:.2f} to {exponent.high:.2f})"
        return f"{exponent.value:.2f}{interval}"

    found = [(model.label_of(side), each) for side in sides for each in scaling.growth(side)]
    rows = [
        [
            Code(label),
            metrics.describe(each.metric).title,
            f"{each.from_tier:,} to {each.to_tier:,}",
            shown(each.plain),
            shown(each.net),
            READINGS[each.reading],
        ]
        for label, each in found
    ]
    if rows:
        table = Table(["Build", "Cost", "Tiers", "Exponent", "Net of fixed cost", "Reading"], rows, "llrrrl")
        if len(sides) == 1:
            table = Table(table.headers[1:], [row[1:] for row in rows], table.alignment[1:])
        steep = dict.fromkeys(metrics.describe(each.metric).title for _, each in found if each.reading == "worse")
        title = "Scaling" + (f": worse than linear in {', '.join(steep)}" if steep else "")
        note = Paragraph(
            "An exponent of 1 is linear growth with the number of jobs, and 2 is quadratic. "
            "Intervals are 95% and need repeats."
        )
        yield Section(title, [table, note], folded=True, importance=1)


def adaptations(sides: list[Results]) -> Iterator[Section]:
    if notes := list(dict.fromkeys(note for side in sides for note in side.notes)):
        yield Section("What was adapted", list(map(Paragraph, notes + _punctuality(sides))), importance=3)


def _punctuality(sides: list[Results]) -> list[str]:
    trials = [trial for side in sides for trial in model.ok_trials(side)]
    lags_s = [trial.metrics["ARRIVAL_LAG_MAX_S"] for trial in trials if "ARRIVAL_LAG_MAX_S" in trial.metrics]
    if not lags_s:
        return []
    kept = "kept to" if max(lags_s) < PUNCTUAL_S else "fell behind"
    return [f"Arrivals {kept} their schedule: the latest submit began {number(max(lags_s))} s after its time."]


def differing_settings(sides: list[Results]) -> Iterator[Block]:
    """Shows each setting's whole value, since replacing one also drops what sweeper had put there."""
    builds = [side.builds[0] for side in sides if side.builds and side.builds[0].sha256]
    settings = [build.defaults | build.settings for build in builds]
    chosen = dict.fromkeys(key for build in builds for key in build.settings)
    keys = [key for key in chosen if len({each.get(key) for each in settings}) > 1]
    if keys:
        rows = [
            [Code(build.label), *(Code(each[key]) if each.get(key) else "not set" for key in keys)]
            for build, each in zip(builds, settings, strict=True)
        ]
        yield Table(["Settings that differ", *map(Code, keys)], rows, "l" * (len(keys) + 1))


def environment(sides: list[Results]) -> Iterator[Section]:
    described = [_environment(side) for side in sides]
    names = dict.fromkeys(name for facts in described for name in facts)
    rows = [[name, *(facts.get(name, ABSENT) for facts in described)] for name in names]
    blocks: list[Block] = [Table(["", *(Code(model.label_of(side)) for side in sides)], rows, "lll")] if rows else []
    commands = dict.fromkeys(side.command for side in sides if side.command)
    if commands:
        blocks += [Paragraph("To reproduce:"), Listing("\n".join(commands))]
    if blocks:
        yield Section("Environment and command", blocks, folded=True, importance=1)


def _built_from(run: model.CiRun) -> str:
    if run.merged_into:
        return f"{run.commit[:10]} merged into {run.merged_into[:10]}"
    return f"{run.commit[:10]}, perhaps merged into its base" if run.event == "pull_request" else run.commit[:10]


def _environment(results: Results) -> dict[str, Text]:
    setup = results.setup
    facts: dict[str, Text | None] = {}
    for build in results.builds[:1]:
        facts |= {
            "Version": build.version,
            "SHA-256": build.sha256 and Code(build.sha256[:16]),
            "Source": build.source and Code(build.source),
            "Built from": _built_from(build.ci_run) if build.ci_run else None,
            "CI run": Code(build.ci_run.url) if build.ci_run else None,
        }
        facts |= {key: Code(value) for key, value in (build.defaults | build.settings).items()}
    turns = ", in turns" if setup.turns else ""
    facts["Scenario"] = f"{setup.scenario}, on {setup.mode} clusters{turns}" if setup.scenario else None
    facts["Seed"] = None if setup.seed is None else str(setup.seed)
    facts["Cluster"] = setup.cluster
    facts["Load"] = _load(setup)
    facts["Hosts"] = _hosts(results.hosts)
    loads = [load for trial in results.trials for load in trial.load]
    facts["Load average"] = f"{min(loads):.1f} to {max(loads):.1f} before the trials" if loads else None
    facts["Started"] = f"{results.started:%Y-%m-%d %H:%M %Z}" if results.started else None
    facts["sweeper"] = results.sweeper_version
    return {name: value for name, value in facts.items() if value}


def _load(setup: model.Setup) -> str | None:
    if not setup.parallel or setup.sleep_s is None:
        return None
    parts = []
    if not setup.speedup:  # A replay's jobs have their own times, and are submitted as they arrive.
        where = f" on each of {counted(setup.submit_hosts, 'submit host')}" if setup.submit_hosts else ""
        parts += [counted(setup.parallel, "submitter") + where, f"jobs sleep {setup.sleep_s:g} s"]
    elif setup.submit_hosts:
        parts.append(counted(setup.submit_hosts, "submit host"))
    if setup.slots:
        parts.append(f"{setup.slots:,} slots")
    return ", ".join(parts)


def _hosts(hosts: list[model.Host]) -> Text:
    kinds: dict[str, list[str]] = {}
    for host in hosts:
        kind = f" ({host.cpus} × {host.cpu_model}, {(host.memory_mb or 0) / 1024:.0f} GiB, Linux {host.kernel})"
        kinds.setdefault(kind if host.cpus else "", []).append(host.name)
    words = []
    for kind, names in kinds.items():
        more = f" and {len(names) - MOST_HOST_NAMES} more" if len(names) > MOST_HOST_NAMES else ""
        words += ["; ", Code(", ".join(names[:MOST_HOST_NAMES])), more + kind]
    return words[1:]


def is_detail(name: str) -> bool:
    """A detail is kept in JSON and CSV, and is shown only in a comparison's HTML."""
    return metrics.parse(name).family in ("RPC", "GROUP") or name in metrics.INPUTS
