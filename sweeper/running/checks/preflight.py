import contextlib
import sys
from collections.abc import Iterator

from ...base.errors import SweeperError, UsageError
from ...base.options import HostOptions
from ...hosts.fleet import Fleet, assemble
from ...planning.plan import Plan
from ...results import model
from ...results.redaction import Redactor
from ...scenarios import sizing
from ...schedulers.abilities import Unauthenticated, WarnsOfSettings
from ..clusters import existing
from ..output import provenance
from ..progress import Progress
from . import sharing
from .doctor import Doctor


class UnfitBuild(SweeperError):
    """A build cannot run on the hosts, which are otherwise fit."""


def hide_names(options: HostOptions, redactor: Redactor, fleet: Fleet | None = None) -> None:
    if options.redact_hosts:
        provenance.learn_names(options, redactor, fleet)


def reach(fleet: Fleet, progress: Progress) -> dict[str, SweeperError]:
    hide_names(fleet.options, progress.redactor, fleet)
    failures = fleet.connect()
    hide_names(fleet.options, progress.redactor, fleet)
    return failures


def confirm_existing(plan: Plan, options: HostOptions) -> None:
    jobs = sum(plan.tiers) * plan.rounds.fewest
    place = options.hosts[0] if options.hosts else "this machine"
    load = f"--existing will submit {jobs:,} jobs to the {plan.scheduler.name} cluster at {place}"
    if not sys.stdin or not sys.stdin.isatty():
        raise UsageError(f"{load}; pass --yes to agree")
    print(f"{load}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("nothing was submitted")


def nodes(plan: Plan, fleet: Fleet) -> list[sizing.Node]:
    return plan.scheduler.nodes([host.machine for host in fleet.node_hosts]) if plan.deploys else []


def workloads(plan: Plan, fleet: Fleet) -> dict[int, sizing.Workload]:
    offered = nodes(plan, fleet)
    return {
        tier: sizing.size(plan.scenario, tier, offered, plan.resource, plan.load.sleep, plan.load.timeout, plan.replay)
        for tier in plan.tiers
    }


@contextlib.contextmanager
def leased(plan: Plan, options: HostOptions, progress: Progress) -> Iterator[Fleet]:
    """Yields hosts for any number of sweeps of the plan's scheduler."""
    with assemble(options, progress.say, plan.scheduler.most_hosts) as fleet:
        _refuse_problems(Doctor(plan, fleet, reach(fleet, progress)), progress)
        _require_fit(plan, fleet, progress)
        fleet.lease(options.wait)
        yield fleet


def note_refusals(plan: Plan, fleet: Fleet, progress: Progress, doctor: Doctor) -> None:
    """Adds to the doctor's findings what a run on fit hosts would still refuse."""
    if doctor.advice("problem"):
        return
    try:
        _require_fit(plan, fleet, progress)
    except UsageError as error:
        doctor.note_refusal(str(error))
    tier, free = max(plan.tiers, default=1), doctor.survey.room if doctor.survey else None
    if free is not None and free < tier:
        doctor.note_refusal(existing.does_not_fit(tier, free))


def prepare(plan: Plan, fleet: Fleet, progress: Progress, command: str | None) -> tuple[model.Results, int]:
    """Checks the hosts and the builds on them.

    Returns the sweep's results, as yet without trials, and how many clusters can take turns.
    """
    doctor, uploaded_before_mb = Doctor(plan, fleet), fleet.uploaded_mb
    doctor.examine()
    _refuse_problems(doctor, progress)
    if (doctor.advice("warning") or fleet.options.hosts) and not fleet.was_examined:
        progress.say(doctor.table())
    fleet.was_examined = True
    warnings = doctor.advice("warning")
    if isinstance(scheduler := plan.scheduler, WarnsOfSettings):
        warnings += dict.fromkeys(filter(None, (scheduler.side_effect(each.settings) for each in plan.variants)))
    if len(fleet.options.hosts) > len(fleet.hosts):
        warnings.append(f"{plan.scheduler.name} runs on one host, so only {fleet.hosts[0].name} was used")
    for warning in warnings:
        progress.say(f"warning: {warning}")
    if uploaded_mb := fleet.uploaded_mb - uploaded_before_mb:
        progress.say(f"uploaded {uploaded_mb:,.0f} MB; the hosts keep builds until `sweeper clean`")
    at_once = sharing.clusters_at_once(plan, fleet, progress) if plan.in_turns else 1
    return provenance.empty_results(plan, fleet, doctor, nodes(plan, fleet), command, warnings, at_once > 1), at_once


def _refuse_problems(doctor: Doctor, progress: Progress) -> None:
    if problems := doctor.advice("problem"):
        progress.say(doctor.table())
        is_the_build = all(each.value == "unfit" for each in doctor.findings if each.level == "problem")
        raise (UnfitBuild if is_the_build else SweeperError)("\n".join(problems))


def _require_fit(plan: Plan, fleet: Fleet, progress: Progress) -> None:
    if not sizing.unmet_requirement(plan.scenario, nodes(plan, fleet)):
        workloads(plan, fleet)  # This refuses a request that no node can hold.
    _keep_others_out(plan, fleet, progress)


def _keep_others_out(plan: Plan, fleet: Fleet, progress: Progress) -> None:
    """A scheduler that authenticates nobody gets a private network, unless the user accepts the danger."""
    if not plan.deploys or not isinstance(plan.scheduler, Unauthenticated):
        return
    danger = plan.scheduler.danger
    if fleet.options.allow_unauthenticated:
        progress.say(f"warning: {danger}. It listens on {fleet.hosts[0].address} only")
    elif obstacle := _obstacle_to_a_private_network(plan, fleet):
        raise UsageError(
            f"{danger}. A private network would keep them out, but {obstacle}. "
            "Pass --allow-unauthenticated if you trust all who can log in to the hosts or reach them"
        )
    else:
        fleet.is_private = True


def _obstacle_to_a_private_network(plan: Plan, fleet: Fleet) -> str | None:
    first = fleet.hosts[0]
    obstacles = {
        "it cannot span several hosts": len(fleet.hosts) > 1,
        f"{first.name} forbids network namespaces": not first.machine.has_network_namespaces,
        f"it does not have the --address {first.address}": not first.address.startswith("127."),
        "--prometheus-url cannot be reached from it": plan.load.prometheus_url,
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)
