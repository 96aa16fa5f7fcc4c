import json
import re
import time
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from ..base.errors import UsageError
from ..base.textfile import read_toml
from ..scenarios import model
from ..scenarios.model import Scenario
from ..scenarios.sizing import DEVICES_PER_NODE, Node
from . import sbatch
from .abilities import HostFacts, NoEffect, Objection, Running, SiteConfig
from .base import Footprint, Scheduler
from .deployment import ClusterSpec, Daemon, Deployment, Machine, Place, Service
from .programs import Layout

# spurd asks GitHub for updates whatever its config says. Nothing can listen on port 0.
NO_WAY_OUT = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"), "http://127.0.0.1:0")
FIXED = ("controller.listen_addr", "controller.raft_listen_addr", "rest_api", "update", "auth.jwt_key", "auth.plugin")
# No other key of a site's config is kept, so that none can name a real host or program.
KEPT = re.compile(
    r"scheduler\.(plugin|interval_secs|max_jobs_per_cycle|default_time_limit_minutes|enforce_part_limits|"
    r"complete_wait_secs|resv_overrun_minutes|inactive_limit_secs|max_user_priority|preempt_exempt_time)|"
    r"controller\.(max_batch_requeue|max_launch_backoff_secs|dispatch_reject_cooldown_secs)"
)
REPLACED = re.compile(
    r"cluster_name|partitions|nodes|(auth|update|rest_api|metrics)\..*|"
    r"controller\.(listen_addr|raft_listen_addr|state_dir|heartbeat_timeout_secs|terminal_job_retention_secs)"
)
# spurd has these paths built in.
FIXED_PATHS = (
    "/var/spool/spur/job*",
    "/var/spool/spur",
    "/sys/fs/cgroup/spur/job_*",
    "/sys/fs/cgroup/spur",
    "/tmp/.spur_dri*",
)
SPOOL, CPU_LIST = "/var/spool/spur", "/sys/devices/system/cpu/online"
TOKEN_LIFE_S = 30 * 86400
SLOT_TURNOVER_S = 4  # The agents reap jobs every 2 s, and the scheduler ticks every second.


def _spurctld(place: Place) -> Daemon:
    host, files = place.host, {"spur.conf": _config(place.cluster, "permissive")}
    argv = [host.program("spurctld"), "-f", host.path("spur.conf"), "--state-dir", host.path("state")]
    return Daemon(place, argv, _env(place), port=place.ports[0], files=files, folders=["state", "tmp"])


def _await_leadership(place: Place) -> Daemon:
    """The port opens before the controller leads its Raft group, and spurd exits if it is early."""
    script = '. "$0"; until "$SPUR_CLI" sdiag >/dev/null; do sleep 0.1; done'
    return Daemon(place, ["/bin/sh", "-c", script, place.host.path("env.sh")])


def _spurd(place: Place) -> Daemon:
    """Each agent of a host has its own folders, since a job on several nodes has the same files on each."""
    host, node, (port,), spool = place.host, place.node, place.ports, f"spool{place.suffix}"
    # The real directory is named, since the short path cannot be followed from a user namespace.
    argv = [f"{host.directory}/bin/spurd", "-f", f"{host.directory}/spurd.conf", "--controller", _url(place.cluster)]
    argv += ["--listen", host.endpoint(port), "--address", host.address]
    if host.machine.has_mount_namespaces:
        private = [host.machine.python, "-I", "-S", host.path("../remote/private.py")]
        if node.name != host.machine.hostname:  # A node's name must be its hostname.
            private += ["--hostname", node.name]
        argv = [*private, f"{host.directory}/{spool}", SPOOL, f"{host.directory}/cpus", CPU_LIST, "--", *argv]
    files = {"spurd.conf": _config(place.cluster, "required"), "cpus": f"0-{node.cpus - 1}\n"}
    return Daemon(place, argv, _env(place), port=port, files=files, folders=[spool, f"tmp{place.suffix}"])


class Spur(Scheduler):
    name = "spur"
    programs = {name: (name,) for name in ("spurctld", "spurd", "spur")}
    version_commands = (["spurctld", "--version"],)
    services = (
        Service("spurctld", "controller", _spurctld, ports=3, configs=["spur.conf"]),
        Service("leadership", "setup", _await_leadership, finishes=True),
        Service("spurd", "node", _spurd, on="each node", ports=1, configs=["spurd.conf"]),
    )
    footprint = Footprint(memory_mb_per_node=15, usual_nodes_per_host=32)
    client_program = "spur"
    serves_polls = (
        *("get_job_metrics", "get_node_metrics", "get_rpc_stats", "get_sched_stats"),
        *("GetJobMetrics", "GetNodeMetrics", "GetRpcStats", "GetSchedStats"),
    )
    settings_commands = ()
    prometheus_pages = ("jobs", "nodes", "rpc", "scheduler")
    conflicting_processes = ("spurctld", "spurd", "k0s")
    danger = (
        "Spur's controller has to accept callers without a token, because its own agents send none: "
        "while a trial runs, anyone who can reach its ports can run commands as the SSH user"
    )

    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        if self.options.existing and len({each.priority for each in scenario.classes.values()}) > 1:
            raise UsageError(
                "--existing: Spur's sbatch takes no priority, so classes with priorities need a deployment"
            )
        elsewhere = "every call must go to one controller, which with --existing is that of SPUR_CONTROLLER_ADDR"
        sbatch.check(self.options, scenario, "partition", {"controller": elsewhere})
        for key in chosen:
            if any(f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}.") for fixed in FIXED):
                raise UsageError(f"--set: {key} cannot be changed; it keeps the cluster private and offline")

    def obstacle_to(self, path: model.Path, layouts: Sequence[Layout]) -> str | None:
        if path.add_nodes or path.action == "place":
            return "Spur plans only on nodes that have a daemon, and only for jobs that it is to run"
        if path.settings.get(self.name):
            return "Spur comes back from a restart with the settings that it had"
        return None

    def without_effect(self, key: str, one: Running, other: Running) -> NoEffect | None:
        """Spur does not show its settings, and ignores a key that it does not know."""
        for side in (one, other):
            # Rust's strings follow each other with nothing between, so only an underscore shows a longer name.
            if key in side.settings and not all(
                side.layout.mentions(f"{re.escape(each)}(?!_)") for each in key.split(".")
            ):
                return NoEffect(f"the build of {side.label} has no such key")
        return None

    def read_site_config(self, path: Path) -> SiteConfig:
        given: dict[str, object] = {}
        for name, value in read_toml(path).items():
            given |= (
                {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
            )
        kept = {key: json.dumps(value, default=str) for key, value in given.items() if KEPT.fullmatch(key)}
        replaced = list(filter(REPLACED.fullmatch, given))
        return SiteConfig(kept, replaced, [key for key in given if key not in kept and key not in replaced], replaced)

    def nodes(self, machines: list[Machine]) -> list[Node]:
        names = [machine.hostname for machine in machines]
        if len(set(names)) < len(names):
            raise UsageError("Spur names a node after its host, and two of the hosts have the same hostname")
        nodes = []
        for number, at in enumerate(self.options.hosts_of_nodes(len(machines)), 1):
            host = machines[at]
            name = f"n{number}" if self.options.nodes_on(at, len(machines)) > 1 else host.hostname
            slots = self.options.slots_of(host, SLOT_TURNOVER_S) if host.has_mount_namespaces else host.cpus
            nodes.append(Node(name, slots, host.memory_mb, at))
        return nodes

    def objections(self, host: HostFacts) -> Iterator[Objection]:
        cpus, wanted = host.machine.cpus, self.options.slots_of(host.machine, SLOT_TURNOVER_S)
        if not host.machine.has_mount_namespaces and wanted != cpus:
            advice = f"it forbids mount namespaces, so Spur offers its real {cpus} CPUs, not {wanted} slots"
            yield Objection("slots", str(cpus), advice, "warning")

    def obstacle_to_sharing(self, machine: Machine) -> str | None:
        if machine.has_mount_namespaces:
            return None
        return "without mount namespaces, two spurd would share their fixed paths"

    def deploy(self, cluster: ClusterSpec) -> Deployment:
        first, metrics = cluster.hosts[0], f"http://127.0.0.1:{cluster.ports_of('spurctld')[2]}/metrics"
        token = _token(first.machine, cluster.secret)
        env = {"SPUR_CONTROLLER_ADDR": _url(cluster), "SPUR_CLI": first.program("spur"), "SPUR_AUTH_TOKEN": token}
        return Deployment(
            # Among thousands of submits side by side, Spur is almost sure to give two of them one job id.
            client={"kind": self.name, "submit_arguments": sbatch.arguments_of(self.options), "parallel_in_paths": 1},
            env=env | NO_WAY_OUT,
            secrets=(cluster.secret, token),
            fixed_paths=FIXED_PATHS,
            prometheus_url=" ".join(f"{metrics}/{page}" for page in self.prometheus_pages),
        )

    def attach(self, account: Mapping[str, str]) -> Deployment:
        kept = {name: account.get(name) for name in ("SPUR_CONTROLLER_ADDR", "SPUR_CONF", "SPUR_AUTH_TOKEN")}
        return Deployment(
            client={"kind": self.name, "submit_arguments": sbatch.arguments_of(self.options)},
            env={name: value for name, value in kept.items() if value} | {"SPUR_CLI": "spur"},
        )


def _config(cluster: ClusterSpec, auth_mode: str) -> str:
    """Spur ignores keys that it does not know, so one file suits builds with and without authentication."""
    first, key, (port, raft_port, metrics_port) = cluster.hosts[0], cluster.secret, cluster.ports_of("spurctld")
    ranks = range(cluster.workload.highest_priority + 1)
    config: dict[str, Any] = {
        "cluster_name": "sweeper",
        "controller": {
            "listen_addr": first.endpoint(port),
            "raft_listen_addr": f"127.0.0.1:{raft_port}",
            "terminal_job_retention_secs": int(cluster.lifetime_s) + 86400,
            # A cluster that waits for its turn is paused, and its agents are not dead for that.
            "heartbeat_timeout_secs": 86400,
        },
        "auth": {"plugin": "jwt", "mode": auth_mode, "jwt_key": key, "allow_root_jobs": first.machine.uid == 0},
        "update": {"check_on_startup": False},
        "rest_api": {"enabled": False},
        "metrics": {"listen_addr": f"127.0.0.1:{metrics_port}"},
        "partitions": [
            {"name": f"rank{rank}", "default": rank == 0, "nodes": "ALL", "priority_tier": rank + 1} for rank in ranks
        ],
    }
    if cluster.workload.uses_devices:
        config["devices"] = {"gres": [{"name": "dev", "count": DEVICES_PER_NODE, "flags": ["count_only"]}]}
    for dotted, text in cluster.settings.items():
        *tables, name = dotted.split(".")
        table = config
        for part in tables:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise UsageError(f"--set: {dotted}: {part} is not a table in Spur's config")
        table[name] = _typed(text)
    return tomli_w.dumps(config)


def _typed(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _token(machine: Machine, key: str) -> str:
    """Returns an HS256 JWT, as `spur token user` would sign it. Older builds have no such command."""
    import jwt  # It is slow to import, and only a Spur sweep needs it.

    issued = int(time.time())
    claims = {"sub": machine.user, "uid": machine.uid, "admin": True, "iat": issued, "exp": issued + TOKEN_LIFE_S}
    return jwt.encode(claims, key, algorithm="HS256")


def _url(cluster: ClusterSpec) -> str:
    return f"http://{cluster.hosts[0].endpoint(cluster.ports_of('spurctld')[0])}"


def _env(place: Place) -> dict[str, str]:
    return {"RUST_LOG": "error", "NO_COLOR": "1", "TMPDIR": f"{place.host.directory}/tmp{place.suffix}", **NO_WAY_OUT}


SCHEDULER = Spur
