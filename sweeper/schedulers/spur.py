"""Spur: spurctld on the first host, spurd on every host."""

import json
import re
import secrets
import time
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from ..base.errors import UsageError
from ..base.textfile import read_toml
from ..scenarios.model import Scenario
from ..scenarios.sizing import DEVICES_PER_NODE, Node
from . import sbatch
from .base import ClusterHost, ClusterSpec, Daemon, Deployment, Machine, Running, Scheduler, SiteConfig

# spurd asks GitHub for updates whatever its config says. Nothing can listen on port 0.
NO_WAY_OUT = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"), "http://127.0.0.1:0")
FIXED = ("controller.listen_addr", "controller.raft_listen_addr", "rest_api", "update", "auth.jwt_key", "auth.plugin")
# Of a site's config. No other key is kept, so that none can name a real host or program.
KEPT = re.compile(
    r"scheduler\.(plugin|interval_secs|max_jobs_per_cycle|default_time_limit_minutes|enforce_part_limits|"
    r"complete_wait_secs|resv_overrun_minutes|inactive_limit_secs|max_user_priority|preempt_exempt_time)|"
    r"controller\.(max_batch_requeue|max_launch_backoff_secs|dispatch_reject_cooldown_secs)"
)
REPLACED = re.compile(
    r"cluster_name|partitions|nodes|(auth|update|rest_api|metrics)\..*|"
    r"controller\.(listen_addr|raft_listen_addr|state_dir|heartbeat_timeout_secs|terminal_job_retention_secs)"
)
# Paths that spurd has built in.
FIXED_PATHS = (
    "/var/spool/spur/job*",
    "/var/spool/spur",
    "/sys/fs/cgroup/spur/job_*",
    "/sys/fs/cgroup/spur",
    "/tmp/.spur_dri*",
)
SPOOL, CPU_LIST = "/var/spool/spur", "/sys/devices/system/cpu/online"
TOKEN_LIFE_S = 30 * 86400


class Spur(Scheduler):
    name = "spur"
    serves_prometheus = True
    programs = {name: (name,) for name in ("spurctld", "spurd", "spur")}
    version_commands = (["spurctld", "--version"],)
    client_program = "spur"
    ports_per_host = 4  # The controller's, the first node's, Raft's and that of the metrics; then the other nodes'.
    node_daemon, memory_mb_per_node, usual_nodes_per_host = "spurd", 15, 32
    slot_turnover_s = 4  # Its agents reap jobs every 2 s, and its scheduler ticks every second.
    conflicting_processes = ("spurctld", "spurd", "k0s")
    security_warning = (
        "Spur's controller has to accept callers without a token, because its own agents send none: "
        "while a trial runs, anyone who can reach its ports can run commands as the SSH user"
    )

    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        super().check(scenario, chosen)
        if self.options.existing and len({each.priority for each in scenario.classes.values()}) > 1:
            raise UsageError(
                "--existing: Spur's sbatch takes no priority, so classes with priorities need a deployment"
            )
        elsewhere = "every call must go to one controller, which with --existing is that of SPUR_CONTROLLER_ADDR"
        sbatch.check(self.options.submit_arguments, scenario, "partition", {"controller": elsewhere})
        for key in chosen:
            if any(f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}.") for fixed in FIXED):
                raise UsageError(f"--set: {key} cannot be changed; it keeps the cluster private and offline")

    def without_effect(self, key: str, one: Running, other: Running) -> str | None:
        """Spur does not show its settings, and ignores a key that it does not know."""
        for side in (one, other):
            if key in side.settings and not all(map(side.layout.mentions, key.split("."))):
                return f"the build of {side.label} has no such key"
        return None

    def read_site_config(self, path: Path) -> SiteConfig:
        given: dict[str, object] = {}
        for name, value in read_toml(path).items():
            given |= (
                {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
            )
        kept = {key: json.dumps(value, default=str) for key, value in given.items() if KEPT.fullmatch(key)}
        replaced = list(filter(REPLACED.fullmatch, given))
        return SiteConfig(kept, replaced, [key for key in given if key not in kept and key not in replaced])

    def nodes(self, machines: list[Machine]) -> list[Node]:
        names = [machine.hostname for machine in machines]
        if len(set(names)) < len(names):
            raise UsageError("Spur names a node after its host, and two of the hosts have the same hostname")
        nodes = []
        for number, at in enumerate(self.options.hosts_of_nodes(len(machines)), 1):
            host = machines[at]
            name = f"n{number}" if self.options.nodes_on(at, len(machines)) > 1 else host.hostname
            nodes.append(
                Node(name, self.slots_of(host) if host.has_mount_namespaces else host.cpus, host.memory_mb, at)
            )
        return nodes

    def check_nodes(self, machine: Machine) -> str | None:
        return self.check_sharing(machine)

    def caution(self, machine: Machine) -> str | None:
        if machine.has_mount_namespaces or self.slots_of(machine) == machine.cpus:
            return None
        wanted = self.slots_of(machine)
        return f"it forbids mount namespaces, so Spur offers its real {machine.cpus} CPUs, not {wanted} slots"

    def check_sharing(self, machine: Machine) -> str | None:
        return (
            None
            if machine.has_mount_namespaces
            else "without mount namespaces, two spurd would share their fixed paths"
        )

    def deploy(self, cluster: ClusterSpec) -> Deployment:
        first = cluster.hosts[0]
        key = secrets.token_hex(32)
        token = _token(first.machine, key)
        url = f"http://{first.endpoint(first.ports[0])}"
        placed = cluster.placed_nodes()
        files: list[dict[str, str]] = [{} for _ in cluster.hosts]
        for node in (node for node, _, place in placed if not place):
            files[node.host or 0] |= {"spurd.conf": _config(cluster, key, "required"), "cpus": f"0-{node.cpus - 1}\n"}
        files[0]["spur.conf"] = _config(cluster, key, "permissive")
        controller = [first.program("spurctld"), "-f", first.path("spur.conf"), "--state-dir", first.path("state")]
        metrics = f"http://127.0.0.1:{first.ports[3]}/metrics"
        return Deployment(
            client={"kind": self.name, "submit_arguments": self.options.submit_arguments},
            env={
                "SPUR_CONTROLLER_ADDR": url,
                "SPUR_CLI": first.program("spur"),
                "SPUR_AUTH_TOKEN": token,
                **NO_WAY_OUT,
            },
            files=files,
            configs=("spur.conf", "spurd.conf"),
            folders=("state", *{_own(name, place) for *_, place in placed for name in ("tmp", "spool")}),
            stages=[
                [Daemon("spurctld", 0, controller, _env(first), controller=True, port=first.ports[0])],
                # The port opens before the controller leads its Raft group, and spurd exits if it is early.
                [Daemon("leadership", 0, _await_leadership(first, url), {"SPUR_AUTH_TOKEN": token}, finishes=True)],
                [_spurd(*each, url) for each in placed],
            ],
            secrets=(key, token),
            fixed_paths=FIXED_PATHS,
            prometheus_url=" ".join(f"{metrics}/{page}" for page in ("jobs", "nodes", "rpc", "scheduler")),
        )

    def attach(self, account: Mapping[str, str]) -> Deployment:
        kept = {name: account.get(name) for name in ("SPUR_CONTROLLER_ADDR", "SPUR_CONF", "SPUR_AUTH_TOKEN")}
        return Deployment(
            client={"kind": self.name, "submit_arguments": self.options.submit_arguments},
            env={name: value for name, value in kept.items() if value} | {"SPUR_CLI": "spur"},
        )


def _config(cluster: ClusterSpec, key: str, auth_mode: str) -> str:
    """Spur ignores keys that it does not know, so one file suits builds with and without authentication."""
    first = cluster.hosts[0]
    ranks = range(cluster.workload.highest_priority + 1)
    config: dict[str, Any] = {
        "cluster_name": "sweeper",
        "controller": {
            "listen_addr": first.endpoint(first.ports[0]),
            "raft_listen_addr": f"127.0.0.1:{first.ports[2]}",
            "terminal_job_retention_secs": int(cluster.lifetime_s) + 86400,
            # A cluster that waits for its turn is paused, and its agents are not dead for that.
            "heartbeat_timeout_secs": 86400,
        },
        "auth": {"plugin": "jwt", "mode": auth_mode, "jwt_key": key, "allow_root_jobs": first.machine.uid == 0},
        "update": {"check_on_startup": False},
        "rest_api": {"enabled": False},
        "metrics": {"listen_addr": f"127.0.0.1:{first.ports[3]}"},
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
    """An HS256 JWT, as `spur token user` would sign it. Older builds have no such command."""
    import jwt  # Slow to import, and only a Spur sweep needs it.

    issued = int(time.time())
    claims = {"sub": machine.user, "uid": machine.uid, "admin": True, "iat": issued, "exp": issued + TOKEN_LIFE_S}
    return jwt.encode(claims, key, algorithm="HS256")


def _env(host: ClusterHost, place: int = 0) -> dict[str, str]:
    return {"RUST_LOG": "error", "NO_COLOR": "1", "TMPDIR": f"{host.directory}/{_own('tmp', place)}", **NO_WAY_OUT}


def _await_leadership(host: ClusterHost, url: str) -> list[str]:
    return [
        "/bin/sh",
        "-c",
        'until SPUR_CONTROLLER_ADDR="$1" "$0" sdiag >/dev/null; do sleep 0.1; done',
        host.program("spur"),
        url,
    ]


def _spurd(node: Node, host: ClusterHost, place: int, url: str) -> Daemon:
    port = host.ports[3 + place if place else 1]
    # By its real directory, since the short path cannot be followed from a user namespace.
    argv = [f"{host.directory}/bin/spurd", "-f", f"{host.directory}/spurd.conf", "--controller", url]
    argv += ["--listen", host.endpoint(port), "--address", host.address]
    if host.machine.has_mount_namespaces:
        # A node's name must be its hostname.
        renaming = ["--hostname", node.name] * (node.name != host.machine.hostname)
        binds = [f"{host.directory}/{_own('spool', place)}", SPOOL, f"{host.directory}/cpus", CPU_LIST]
        argv = [host.machine.python, "-I", "-S", host.path("../remote/private.py"), *renaming, *binds, "--", *argv]
    name = f"spurd-{node.name}" if place else "spurd"
    return Daemon(name, node.host or 0, argv, _env(host, place), port=port, is_sampled=not place)


def _own(folder: str, place: int) -> str:
    """Each agent of a host has its own, since a job on several nodes has the same files on each."""
    return f"{folder}-{place}" if place else folder


SCHEDULER = Spur
