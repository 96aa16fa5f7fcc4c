"""Works out where and how to connect. `ssh -G` reads ssh_config, since fabric misses much of it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import UsageError
from ..base.values import HostName, parse_hosts
from . import settings

CONNECT_TIMEOUT_S = 15
MOST_JUMPS = 8


@dataclass(eq=False)
class Target:
    name: str
    hostname: str
    port: int
    user: str
    identity_files: list[str]
    client: str = "paramiko"
    why_openssh: str = ""  # This names what was too much for paramiko.
    may_use_openssh: bool = False
    jump: "Target | None" = None
    accept_new: bool = False
    timeout_s: int = CONNECT_TIMEOUT_S
    host_keys: dict[str, str] = field(default_factory=dict)  # This maps each known "TYPE KEY" to its file and line.
    ssh_arguments: list[str] = field(default_factory=list)
    ssh_settings: dict[str, str] = field(default_factory=dict)

    @property
    def name_without_port(self) -> str:
        return parse_hosts(self.name)[0].name

    @property
    def known_as(self) -> str:
        return self.hostname if self.port == 22 else f"[{self.hostname}]:{self.port}"

    def describe_client(self) -> str:
        return f"{self.client} ({self.why_openssh})" if self.why_openssh else self.client


@dataclass(frozen=True)
class Resolver:
    config: Path | None
    identity: Path | None
    accept_new: bool
    client: str = "auto"

    def resolve(self, host: HostName, through: Target | None = None, depth: int = 0) -> Target:
        flags = {"-F": self.config, "-l": host.user, "-p": host.port}
        arguments = [*(f"{flag}{value}" for flag, value in flags.items() if value), "--", host.name]
        found = settings.read(*arguments)
        if through is None and depth < MOST_JUMPS:
            for hop in _jump_hosts(host, found):
                through = self.resolve(hop, through, depth + 1)
        files = found["identityfile"].splitlines()
        if self.identity:
            files.insert(0, str(self.identity).replace("%", "%%"))
        target = Target(str(host), found["hostname"], int(found["port"]), found["user"], files, jump=through)
        target.accept_new = self.accept_new or found["stricthostkeychecking"] in ("accept-new", "no", "false")
        target.timeout_s = int(found["connecttimeout"].replace("none", "0")) or CONNECT_TIMEOUT_S
        target.ssh_arguments, target.ssh_settings = arguments, found
        target.client, target.may_use_openssh = self.client, self.client == "auto"
        if self.client != "openssh":
            _choose_client(target)
        return target


def _choose_client(target: Target) -> None:
    target.host_keys, obstacles = settings.known_keys(target.known_as, target.ssh_settings)
    obstacles += settings.beyond_paramiko(target.ssh_settings, target.identity_files)
    if obstacles and not target.may_use_openssh:
        raise UsageError(f"paramiko cannot honour {', '.join(obstacles)} for {target.name}; use --ssh-client auto")
    if target.may_use_openssh and not obstacles:
        obstacles = ["a jump host"] if target.jump else [] if target.host_keys else ["a new host key"]
    target.client, target.why_openssh = "openssh" if obstacles else "paramiko", ", ".join(obstacles)


def _jump_hosts(host: HostName, found: dict[str, str]) -> list[HostName]:
    if "proxyjump" not in found:
        return []
    tokens = {"%h": found["hostname"], "%n": host.name, "%p": found["port"], "%r": found["user"], "%%": "%"}
    text = re.sub("%.", lambda token: tokens.get(token[0], token[0]), found["proxyjump"])
    try:
        hops = [parse_hosts(hop)[0] for hop in re.sub(r"ssh://|\[([\d.]+)\]", r"\1", text).split(",")]
    except ValueError as error:
        raise UsageError(f"the ProxyJump of {host}: {error}") from None
    is_its_own_jump = hops[0].name == host.name and hops[0].port in (None, int(found["port"]))  # `Host *` does this.
    return [] if is_its_own_jump else hops
