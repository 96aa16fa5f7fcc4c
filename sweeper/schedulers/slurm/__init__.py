"""Slurm: a munged and a slurmd for every node, and slurmctld on the first host."""

import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...base.errors import UsageError
from ...scenarios.model import Resource, Scenario
from ...scenarios.sizing import Node
from .. import sbatch
from ..base import (
    ClusterHost,
    ClusterSpec,
    Daemon,
    Deployment,
    Layout,
    Machine,
    Packaged,
    Running,
    Scheduler,
    SiteConfig,
)
from . import config, in_force, site_config
from .config import MARKER_PLUGIN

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


class Slurm(Scheduler):
    name = "slurm"
    programs = PROGRAMS
    optional_programs = {"munged": ("munged",), "srun": ("srun",)}
    version_commands = (["slurmctld", "-V"],)
    settings_commands = in_force.COMMANDS
    client_program = "sbatch"
    ports_per_host = 2  # The controller's, then each node's.
    node_daemon, memory_mb_per_node, usual_nodes_per_host = "slurmd", 4, 256
    most_clock_offset_s = 300  # The life of a munge credential.
    default_build = Packaged(
        "Slurm",
        ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins"),
        PROGRAMS,
        (MARKER_PLUGIN,),
    )
    companion = Packaged("munge", ("munge", "libmunge2"), {"munged": ("munged",), "munge": ("munge",)})

    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        super().check(scenario, chosen)
        deployed = {} if self.options.existing else {"clusters": "it names a running cluster, so it needs --existing"}
        sbatch.check(self.options.submit_arguments, scenario, "nice", deployed)
        _require_one(sbatch.cluster(self.options.submit_arguments), "--submit-arg: --clusters")
        for key in chosen:
            if key.lower().partition(":")[0] in FIXED.lower().split():
                raise UsageError(f"--set: {key} cannot be changed; it keeps the cluster private and removable")

    def without_effect(self, key: str, one: Running, other: Running) -> str | None:
        return next(in_force.without_effect(key, one, other), None)

    def check_build(self, layout: Layout, resource: Resource) -> str | None:
        return None if layout.folder_of(MARKER_PLUGIN) else f"Slurm's plugins ({MARKER_PLUGIN})"

    def check_network(self, machine: Machine, address: str) -> str | None:
        if machine.has_ipv4 or ":" in address:
            return None
        return (
            "Slurm resolves no name on a host whose only IPv4 address is 127.0.0.1; "
            "connect a network, or as root run `ip address add 127.0.0.2/8 dev lo`"
        )

    def check_account(self, machine: Machine, first: Machine) -> str | None:
        if (machine.user, machine.uid) == (first.user, first.uid):
            return None
        return (
            f"the account is {machine.user} (uid {machine.uid}), and on the first host {first.user} (uid {first.uid}); "
            "Slurm needs the same name and uid on every host"
        )

    def read_site_config(self, path: Path) -> SiteConfig:
        named = [
            option.value
            for option in sbatch.options(self.options.submit_arguments)
            if option.name and "partition".startswith(option.name)
        ]
        return site_config.read(path, named[-1] if named else None)

    def timers(self, settings: Mapping[str, str]) -> dict[str, int]:
        return config.timers(settings.get("SchedulerParameters", ""))

    def combined(self, layers: Sequence[Mapping[str, str]]) -> dict[str, str]:
        return config.combined(layers)

    def defaults(self, chosen: Mapping[str, str]) -> dict[str, str]:
        return config.without(config.TUNED, chosen)

    def nodes(self, machines: list[Machine]) -> list[Node]:
        return [
            Node(f"n{number}", self.slots_of(machines[at]), machines[at].memory_mb, at)
            for number, at in enumerate(self.options.hosts_of_nodes(len(machines)), 1)
        ]

    def deploy(self, cluster: ClusterSpec) -> Deployment:
        munge_key = secrets.token_hex(64)
        # Without a cgroup.conf slurmd insists on a cgroup mount. "disabled" came with 24.05.
        version = tuple(map(int, re.findall(r"\d+", cluster.version)[:2]))
        cgroup = f"CgroupPlugin={'disabled' if version >= (24, 5) else 'cgroup/v1'}\n"
        first = cluster.hosts[0]
        further = [(node, host) for node, host, place in cluster.placed_nodes() if place]
        env = {"SLURM_CONF": first.path("slurm.conf")}
        controller = [first.program("slurmctld"), "-D", "-c", "-f", env["SLURM_CONF"]]
        return Deployment(
            client={"kind": self.name, "submit_arguments": self.options.submit_arguments},
            env=env,
            files=[
                config.files(cluster, host) | {"cgroup.conf": cgroup, "munge.key": munge_key} for host in cluster.hosts
            ],
            configs=("slurm.conf",),
            folders=("state", "spool"),
            stages=[
                [_munged(at, host) for at, host in enumerate(cluster.hosts)]
                + [_munged(node.host or 0, host, f"-{node.name}") for node, host in further],
                [Daemon("slurmctld", 0, controller, env, controller=True, port=first.ports[0])],
                [_slurmd(*placed) for placed in cluster.placed_nodes()],
            ],
            secrets=(munge_key,),
            routine_log=r"mpi/pmix|state file|backup state save file|Zero Bytes were",
        )

    def attach(self, account: Mapping[str, str]) -> Deployment:
        kept = {name: account.get(name) for name in CONNECTION_VARIABLES}
        # In sbatch's own order of precedence. Every tool reads SLURM_CLUSTERS, so all address the same cluster.
        inherited = account.get("SLURM_CLUSTERS") or account.get("SBATCH_CLUSTERS") or None
        kept["SLURM_CLUSTERS"] = sbatch.cluster(self.options.submit_arguments) or inherited
        _require_one(kept["SLURM_CLUSTERS"], "the account's SLURM_CLUSTERS or SBATCH_CLUSTERS")
        return Deployment(
            client={"kind": self.name, "submit_arguments": self.options.submit_arguments},
            env={name: value for name, value in kept.items() if value},
        )


def _require_one(clusters: str | None, source: str) -> None:
    if clusters is not None and ("," in clusters or clusters.lower() in ("", "all")):
        raise UsageError(
            f"{source} is '{clusters}', and a trial measures one cluster; name it with --submit-arg=--clusters=NAME"
        )


def _munged(at: int, host: ClusterHost, suffix: str = "") -> Daemon:
    files = [f"--{kind}-file={host.path(f'munge{suffix}.{kind}')}" for kind in ("pid", "seed")]
    socket = host.path(f"munge{suffix}.socket")
    argv = [
        host.program("munged"),
        "-F",
        "--force",  # Only this user can enter the socket's directory, and munged takes that for a mistake.
        "--group-update-time=-1",  # Slurm needs no map of groups, and each munged would ask the site's LDAP for one.
        f"--socket={socket}",
        f"--key-file={host.path('munge.key')}",
        *files,
    ]
    return Daemon(f"munged{suffix}", at, argv, up_path=socket, is_sampled=not suffix)


def _slurmd(node: Node, host: ClusterHost, place: int) -> Daemon:
    suffix = f"-{node.name}" if place else ""
    conf = host.path(f"slurm{suffix}.conf")
    argv = [host.program("slurmd"), "-D", "-N", node.name, "-f", conf, "-d", host.program("slurmstepd")]
    return Daemon(
        f"slurmd{suffix}", node.host or 0, argv, {"SLURM_CONF": conf}, port=host.ports[1 + place], is_sampled=not place
    )


SCHEDULER = Slurm
