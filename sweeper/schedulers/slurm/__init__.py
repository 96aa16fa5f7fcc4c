"""Slurm runs a munged and a slurmd for every node, and slurmctld on the first host."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...base.errors import UsageError
from ...scenarios import model
from ...scenarios.model import Resource, Scenario
from ...scenarios.sizing import Node
from .. import sbatch
from ..abilities import HostFacts, NoEffect, Objection, Running, Site, SiteConfig, SiteSurvey
from ..base import Footprint, Scheduler
from ..deployment import ClusterSpec, Daemon, Deployment, Machine, Place, Service
from ..programs import Layout, Packaged
from . import accounting, config, fast_clock, in_force, munge, site_config
from .config import MARKER_PLUGIN
from .hosting import Hosted

# Debian gives the daemons a suffix.
PROGRAMS = {name: (name, f"{name}-wlm") for name in ("slurmctld", "slurmd", "slurmstepd")} | {
    name: (name,) for name in ("sbatch", "scontrol", "squeue", "sinfo", "sdiag", "scancel")
}
# The clients find a cluster and prove who they are by these. The account's other variables would change their output.
CONNECTION_VARIABLES = (
    *("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_SOCKET", "SLURM_SACK_KEY", "SLURM_SACK_JWKS"),
    *("LOCALDOMAIN", "RES_OPTIONS"),  # The resolver reads these when a client looks for its controller in DNS.
    *("SSL_CERT_FILE", "SSL_CERT_DIR"),  # OpenSSL reads these under TLSParameters=load_system_certificates.
)
# Changing these would open the daemons to other users, or lead outside the trial's directory.
FIXED = (
    "AuthType AuthInfo CredType SlurmUser SlurmdUser SlurmctldHost SlurmctldPort SlurmdPort NodeName "
    "StateSaveLocation SlurmdSpoolDir SlurmctldPidFile SlurmdPidFile SlurmctldLogFile SlurmdLogFile PluginDir "
    "AuthAltTypes AuthAltParameters SlurmctldAddr"
)
SLOT_TURNOVER_S = 1
# A healthy controller logs such lines, the later ones only on a fast clock.
ROUTINE_LOG = (
    "mpi/pmix|state file|backup state save file|Zero Bytes were|"
    "moved backwards|appear to not be sync|MessageTimeout is too high|High latency for"
)


def _slurmctld(place: Place) -> Daemon:
    conf = place.host.path("slurm.conf")
    argv = [place.host.program("slurmctld"), "-D", "-f", conf]
    return Daemon(place, argv, {"SLURM_CONF": conf}, port=place.ports[0], folders=["state"])


def _slurmd(place: Place) -> Daemon:
    """A host's further node has a config that names its own munged. Of two values of a key, Slurm takes the later."""
    host, name, files = place.host, f"slurm{place.suffix}.conf", {}
    if place.rank:
        socket = host.path(f"munge{place.suffix}.socket")
        files[name] = f"Include {host.path('slurm.conf')}\nAuthInfo=socket={socket}\n"
    conf = host.path(name)
    argv = [host.program("slurmd"), "-D", "-N", place.node.name, "-f", conf, "-d", host.program("slurmstepd")]
    return Daemon(place, argv, {"SLURM_CONF": conf}, port=place.ports[0], files=files, folders=["spool"])


class Slurm(Scheduler):
    name = "slurm"
    programs = PROGRAMS
    optional_programs = {"srun": ("srun",)}
    version_commands = (["slurmctld", "-V"],)
    services: Sequence[Service] = (
        munge.SERVICE,
        Service("slurmctld", "controller", _slurmctld, ports=1),
        Service("slurmd", "node", _slurmd, on="each node", ports=1),
    )
    footprint = Footprint(memory_mb_per_node=4, usual_nodes_per_host=256)
    settings_commands = in_force.COMMANDS
    client_program = "sbatch"
    serves_polls = ("_slurm_rpc_dump_stats", "pack_all_stat")
    fast_clock, fastest_clock = fast_clock.PACKAGE, float(fast_clock.FASTEST)
    _hosted = Hosted(Site())
    default_build: Packaged = Packaged(
        "Slurm",
        ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins"),
        PROGRAMS | optional_programs,
        (MARKER_PLUGIN,),
    )

    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        deployed = {} if self.options.existing else {"clusters": "it names a running cluster, so it needs --existing"}
        sbatch.check(self.options, scenario, "nice", deployed)
        _require_one(sbatch.cluster(self.options.submit_arg), "--submit-arg: --clusters")
        fixed = FIXED.split() + [
            f"AccountingStorage{each}" for each in accounting.FIXED if self._hosted.site.has_accounting
        ]
        for key in chosen:
            if key.lower().partition(":")[0] in map(str.lower, fixed):
                raise UsageError(f"--set: {key} cannot be changed; it keeps the cluster private and removable")

    def obstacle_to(self, path: model.Path, layouts: Sequence[Layout]) -> str | None:
        if path.action == "steps" and not all("srun" in layout.programs for layout in layouts):
            return "a build has no srun"
        return None

    def without_effect(self, key: str, one: Running, other: Running) -> NoEffect | None:
        return next(in_force.without_effect(key, one, other), None)

    def lacking(self, layout: Layout, resource: Resource) -> str | None:
        return self._hosted.lacking(layout) if layout.folder_of(MARKER_PLUGIN) else f"Slurm's plugins ({MARKER_PLUGIN})"

    def objections(self, host: HostFacts) -> Iterator[Objection]:
        machine, first, offset_s = host.machine, host.first, host.clock_offset_s
        if not machine.has_ipv4 and ":" not in host.address:
            advice = (
                "Slurm resolves no name on a host whose only IPv4 address is 127.0.0.1; "
                "connect a network, or as root run `ip address add 127.0.0.2/8 dev lo`"
            )
            yield Objection("ports", "no network", advice)
        if abs(offset_s) >= munge.CREDENTIAL_LIFE_S:
            advice = (
                f"its clock is {offset_s:+.0f} s from that of the first host, and slurm's credentials are refused "
                f"past {munge.CREDENTIAL_LIFE_S / 60:g} minutes; set the clock (NTP)"
            )
            yield Objection("clock", f"{offset_s:+.0f} s", advice)
        if (machine.user, machine.uid) != (first.user, first.uid):
            advice = (
                f"the account is {machine.user} (uid {machine.uid}), and on the first host {first.user} "
                f"(uid {first.uid}); Slurm needs the same name and uid on every host"
            )
            yield Objection("account", "differs", advice)

    @property
    def _asked_partition(self) -> str | None:
        given = sbatch.options(sbatch.arguments_of(self.options))
        return next(
            (each.value for each in reversed(list(given)) if each.name and "partition".startswith(each.name)), None
        )

    def survey_site(self, path: Path, with_nodes: bool) -> SiteSurvey:
        return site_config.survey(path, self._asked_partition, with_nodes)

    def adopt(self, site: Site) -> list[str]:
        if site.has_accounting and site.replay and "user" in site.replay.columns:
            sbatch.refuse_an_owner(self.options)
        hosted = self._hosted = Hosted(site, self.options.account)
        if site.replay or hosted.database:
            self.services = hosted.services(self.services)
        self.default_build = hosted.default_build(self.default_build)
        if not hosted.database:
            return []
        self.optional_programs = self.optional_programs | accounting.PROGRAMS
        return hosted.database.notes

    def read_site_config(self, path: Path) -> SiteConfig:
        return site_config.read(path, self._asked_partition, self._hosted.site, self._hosted.new_names)

    def timers(self, settings: Mapping[str, str]) -> dict[str, int]:
        return config.timers(settings.get("SchedulerParameters", "")) | config.times_in_minutes(settings)

    def unit_of_timer_s(self, key: str) -> int:
        return 60 if key in config.IN_MINUTES else 1

    def combined(self, layers: Sequence[Mapping[str, str]]) -> dict[str, str]:
        return config.combined(layers)

    def defaults(self, chosen: Mapping[str, str]) -> dict[str, str]:
        return config.without(config.TUNED, chosen)

    def nodes(self, machines: list[Machine]) -> list[Node]:
        if replay := self._hosted.site.replay:
            placed = enumerate(zip(replay.nodes, self.options.hosts_of_nodes(len(machines)), strict=True), 1)
            return [
                Node(f"n{number}", node.cpus, node.memory_mb or machines[at].memory_mb, at, node.gpus, node.described)
                for number, (node, at) in placed
            ]
        return [
            Node(f"n{number}", self.options.slots_of(machines[at], SLOT_TURNOVER_S), machines[at].memory_mb, at)
            for number, at in enumerate(self.options.hosts_of_nodes(len(machines)), 1)
        ]

    def deploy(self, cluster: ClusterSpec) -> Deployment:
        # Without a cgroup.conf slurmd insists on a cgroup mount. "disabled" came with 24.05.
        version = tuple(map(int, re.findall(r"\d+", cluster.version)[:2]))
        cgroup = f"CgroupPlugin={'disabled' if version >= (24, 5) else 'cgroup/v1'}\n"
        files = [
            {"slurm.conf": config.render(cluster, host, None, self._hosted.clock_speed), "cgroup.conf": cgroup}
            | self._hosted.files(cluster, at)
            for at, host in enumerate(cluster.hosts)
        ]
        for path in cluster.workload.paths:
            if path.action == "restart":
                files[0][f"slurm.conf.{path.name}"] = config.render(
                    cluster, cluster.hosts[0], path, self._hosted.clock_speed
                )
        arguments = sbatch.arguments_of(self.options)
        return Deployment(
            client={"kind": self.name, "submit_arguments": arguments, "accounting": self._hosted.site.has_accounting},
            env={"SLURM_CONF": cluster.hosts[0].path("slurm.conf")},
            files=files,
            configs=("slurm.conf",),
            secrets=(cluster.secret,),
            routine_log=ROUTINE_LOG,
        )

    def attach(self, account: Mapping[str, str]) -> Deployment:
        kept = {name: account.get(name) for name in CONNECTION_VARIABLES}
        # This is sbatch's own order of precedence. Every tool reads SLURM_CLUSTERS, so all address the same cluster.
        inherited = account.get("SLURM_CLUSTERS") or account.get("SBATCH_CLUSTERS") or None
        kept["SLURM_CLUSTERS"] = sbatch.cluster(self.options.submit_arg) or inherited
        _require_one(kept["SLURM_CLUSTERS"], "the account's SLURM_CLUSTERS or SBATCH_CLUSTERS")
        return Deployment(
            client={"kind": self.name, "submit_arguments": sbatch.arguments_of(self.options)},
            env={name: value for name, value in kept.items() if value},
        )


def _require_one(clusters: str | None, source: str) -> None:
    if clusters is not None and ("," in clusters or clusters.lower() in ("", "all")):
        raise UsageError(
            f"{source} is '{clusters}', and a trial measures one cluster; name it with --submit-arg=--clusters=NAME"
        )


SCHEDULER = Slurm
