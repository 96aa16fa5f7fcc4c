"""Settings that cannot go together."""

from ..base.errors import UsageError
from ..scenarios.model import Requirements, Resource, Scenario
from ..schedulers.base import Scheduler
from .settings import Settings


def check_combinations(settings: Settings, variant_count: int) -> None:
    if bool(settings.baseline) != bool(settings.candidate):
        raise UsageError("--baseline and --candidate go together; name a build for each")
    if settings.baseline and settings.build:
        raise UsageError("name one build with --build, or two with --baseline and --candidate, but not both")
    if (settings.fail_on_regression or settings.strict) and variant_count == 1:
        raise UsageError("--fail-on-regression and --strict need something to compare: a baseline and a candidate")
    if not settings.hosts and (settings.ssh_config or settings.identity):
        raise UsageError("--ssh-config and --identity are for --hosts; name the hosts, or leave them out to run here")


def check_submit_hosts(settings: Settings, scheduler: Scheduler, has_script: bool) -> None:
    obstacles = {
        "needs --hosts, for a cluster that they can reach": not settings.hosts,
        "cannot be used with a script, which makes its own calls": has_script,
        "cannot be used with --existing, which takes one login node": settings.existing,
        f"cannot be used with {scheduler.name}, which listens on its own host only": scheduler.most_hosts == 1,
    }
    for reason in (reason for reason, applies in obstacles.items() if applies):
        raise UsageError(f"--submit-hosts {reason}")


def check_existing(settings: Settings, scheduler: Scheduler, scenario: Scenario, resource: Resource) -> None:
    deploying = (
        "build",
        "baseline",
        "baseline_set",
        "candidate_set",
        "vary",
        "scheduler_config",
        "trace",
        "slots",
        "nodes",
        "warm",
        "keep_cluster",
    )
    for name in (name for name in deploying if getattr(settings, name)):
        raise UsageError(f"--existing deploys nothing, so it takes no --{name.replace('_', '-')}")
    if not scheduler.can_attach:
        raise UsageError(f"--existing cannot measure {scheduler.name}")
    if settings.set or scenario.settings.get(scheduler.name):
        raise UsageError("--existing changes no scheduler settings, from --set or from a scenario")
    if len(settings.hosts) > 1:
        raise UsageError("--existing takes one host: a login node of the cluster")
    if scenario.is_sized_by_cluster or scenario.requires != Requirements() or resource == "devices":
        raise UsageError(
            f"--existing cannot run '{settings.scenario}', which needs the whole cluster's capacity to itself"
        )
