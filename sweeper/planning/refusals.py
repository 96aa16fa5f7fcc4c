"""Refuses settings that cannot go together, and warns of those that would do nothing."""

from collections.abc import Iterator

from ..base.errors import UsageError
from ..base.options import DEPLOYS, flag_of, having
from ..scenarios.model import Requirements, Scenario
from ..schedulers.abilities import Attaches
from ..schedulers.base import Scheduler
from ..schedulers.described import Described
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


def check_load(settings: Settings, scheduler: Scheduler, scenario_name: str, scenario: Scenario) -> None:
    if scheduler.options.has_script and scenario_name != "burst":
        raise UsageError(f"a script takes the place of the scenario, so it cannot be used with '{scenario_name}'")
    if settings.profile and (scheduler.options.has_script or settings.existing):
        raise UsageError(
            "--profile needs a cluster that sweeper deploys and a scenario that it plays: no script or --existing"
        )
    if settings.submit_hosts:
        _check_submit_hosts(settings, scheduler)
    if settings.existing:
        _check_existing(settings, scheduler, scenario)


def without_effect(settings: Settings, scheduler: Scheduler, scenario_name: str, scenario: Scenario) -> Iterator[str]:
    """These settings make no figure wrong by being left unused, so they are only warned of."""
    has_script = scheduler.options.has_script
    have_own = (each.run_s is not None or each.command or each.from_trace for each in scenario.classes.values())
    if settings.sleep and not has_script and all(have_own):
        yield f"--sleep has no effect, since every class of '{scenario_name}' has its own run_s or command"
    if settings.capacity and isinstance(scheduler, Described):
        yield f"--capacity has no effect on {scheduler.name}, whose script decides what its jobs ask for"
    has_endpoint = settings.prometheus_url or (scheduler.prometheus_pages and not settings.existing)
    if settings.prometheus_series and (has_script or not has_endpoint):
        yield f"--prometheus-series has no effect {'with a script' if has_script else 'without --prometheus-url'}"
    if settings.prometheus_url and not settings.prometheus_series:
        yield "--prometheus-url has no effect without --prometheus-series"


def _check_submit_hosts(settings: Settings, scheduler: Scheduler) -> None:
    obstacles = {
        "needs --hosts, for a cluster that they can reach": not settings.hosts,
        "cannot be used with a script, which makes its own calls": scheduler.options.has_script,
        "cannot be used with --existing, which takes one login node": settings.existing,
        f"cannot be used with {scheduler.name}, which listens on its own host only": scheduler.most_hosts == 1,
    }
    for reason, applies in obstacles.items():
        if applies:
            raise UsageError(f"--submit-hosts {reason}")


def _check_existing(settings: Settings, scheduler: Scheduler, scenario: Scenario) -> None:
    for name in having(DEPLOYS):
        if getattr(settings, name):
            raise UsageError(f"--existing deploys nothing, so it takes no {flag_of(name)}")
    if not isinstance(scheduler, Attaches):
        raise UsageError(f"--existing cannot measure {scheduler.name}")
    if settings.set or scenario.settings.get(scheduler.name):
        raise UsageError("--existing changes no scheduler settings, from --set or from a scenario")
    if len(settings.hosts) > 1:
        raise UsageError("--existing takes one host: a login node of the cluster")
    if scenario.paths:
        raise UsageError(f"--existing cannot run '{settings.scenario}', whose paths need a controller of their own")
    has_requirements = scenario.requires != Requirements()
    if scenario.is_sized_by_cluster or has_requirements or scheduler.resource_for(scenario) == "devices":
        raise UsageError(
            f"--existing cannot run '{settings.scenario}', which needs the whole cluster's capacity to itself"
        )
