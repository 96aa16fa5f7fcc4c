import socket
from datetime import UTC, datetime
from urllib.parse import urlsplit

from ...base import __version__
from ...base.options import HostOptions
from ...hosts.fleet import Fleet, local_user
from ...planning.plan import Plan
from ...results import model
from ...results.redaction import Redactor, cluster_alias
from ...scenarios import sizing
from ..checks.doctor import Doctor

STORED_OF_A_MACHINE = ("id", "hostname", "user", "cpu_model", "cpus", "memory_mb", "kernel")


def empty_results(
    plan: Plan,
    fleet: Fleet,
    doctor: Doctor,
    offered: list[sizing.Node],
    command: str | None,
    warnings: list[str],
    in_turns: bool,
) -> model.Results:
    cluster = doctor.survey.name if doctor.survey else None
    return model.Results(
        trials=[],
        sweeper_version=__version__,
        started=datetime.now(UTC),
        command=command,
        plan=plan.fingerprint,
        planned_tiers=plan.tiers,
        setup=model.Setup(
            scheduler=plan.scheduler.name,
            scenario=plan.scenario_name,
            scenario_sha256=plan.scenario_sha256,
            paths_sha256=plan.paths_sha256,
            path_units={path.name: path.unit for path in plan.scenario.paths if path.unit} or None,
            mode=plan.mode,
            cluster=cluster_alias(cluster) if cluster and fleet.options.redact_hosts else cluster,
            turns=in_turns,
            sleep_s=plan.load.sleep,
            parallel=plan.load.parallel,
            slots=sum(node.cpus for node in offered) or None,
            simulated_nodes=sum(node.host is None for node in offered) or None,
            nodes=len(offered) if plan.scheduler.has_node_daemons and len(offered) > len(fleet.node_hosts) else None,
            speedup=plan.replay.speedup if plan.replay else None,
            submit_hosts=len(fleet.submit_hosts) or None,
            seed=plan.scenario.seed if any(each.distributions for each in plan.scenario.classes.values()) else None,
        ),
        builds=[
            model.Build(
                label=variant.label,
                role=plan.roles.get(variant.label),
                sha256=variant.build.sha256 if variant.build else None,
                version=doctor.versions.get(variant.build.sha256) if variant.build else None,
                source=variant.source,
                ci_run=variant.ci_run,
                settings=variant.settings,
                defaults=plan.scheduler.defaults(variant.settings) if variant.build else {},
            )
            for variant in plan.variants
        ],
        hosts=[
            model.Host(
                name=host.name,
                address=host.address,
                only_submits=host not in fleet.node_hosts,
                **{key: getattr(host.machine, key) for key in STORED_OF_A_MACHINE},
            )
            for host in fleet.hosts
        ],
        private_names=_private_names(plan, fleet, cluster),
        metric_kinds=plan.metric_kinds,
        gating=plan.gating,
        notes=plan.notes,
        warnings=warnings,
    )


def learn_names(options: HostOptions, redactor: Redactor, fleet: Fleet | None = None) -> None:
    for number, name in enumerate(options.all_hosts, 1):
        redactor.learn(f"host-{number}", [str(name), name.name, options.address.get(name.name)])
        redactor.learn("user", [name.user])
    if fleet:
        _learn_names_in(fleet, redactor)
    redactor.learn("user", [local_user()])


def _learn_names_in(fleet: Fleet, redactor: Redactor) -> None:
    for host in fleet.hosts:
        machine = host.machine
        names = [host.name, host.address, machine.hostname, machine.hostname_address, machine.ssh_address]
        redactor.learn(f"host-{host.index + 1}", names)
        redactor.learn("user", [machine.user])
    for number, target in enumerate(fleet.targets, 1):
        redactor.learn(f"host-{number}", [target.hostname])
        redactor.learn("user", [target.user])
        while target.jump:
            target = target.jump
            redactor.learn("jump-host", [target.name, target.hostname])
            redactor.learn("user", [target.user])
    if fleet.hosts:
        redactor.learn("this-machine", [socket.gethostname()])


def _private_names(plan: Plan, fleet: Fleet, cluster: str | None) -> list[str]:
    redactor = Redactor()
    learn_names(fleet.options, redactor, fleet)
    redactor.learn("cluster", [cluster])
    redactor.learn("host", [urlsplit(plan.load.prometheus_url or "").hostname])
    return redactor.names
