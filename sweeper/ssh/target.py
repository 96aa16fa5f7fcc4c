"""Where and how to connect, as OpenSSH itself would work it out.

fabric's own reading of ssh_config misses Include and most of Match, so `ssh -G` does the reading.
"""

import getpass
import hashlib
import os
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import SweeperError, UsageError
from ..base.values import HostName, parse_hosts

CONNECT_TIMEOUT_S = 15
MOST_JUMPS = 8


@dataclass(frozen=True)
class Target:
    name: str
    hostname: str
    port: int
    user: str
    identity_files: tuple[Path, ...] = ()
    certificate_files: tuple[Path, ...] = ()
    identities_only: bool = False
    agent_socket: str | None = None
    use_keys: bool = True
    use_password: bool = False
    may_prompt: bool = False
    known_hosts: tuple[Path, ...] = ()  # New keys go to the first.
    revoked_keys: tuple[Path, ...] = ()
    host_key_alias: str | None = None
    accept_new: bool = False
    hash_known_hosts: bool = False
    timeout_s: float = CONNECT_TIMEOUT_S
    proxy_command: str | None = None
    jump: "Target | None" = None

    @property
    def known_as(self) -> str:
        """Its name in known_hosts."""
        return self.host_key_alias or (self.hostname if self.port == 22 else f"[{self.hostname}]:{self.port}")


@dataclass(frozen=True)
class Resolver:
    config: Path | None
    identity: Path | None
    accept_new: bool

    def resolve(self, host: HostName, through: Target | None = None, depth: int = 0) -> Target:
        options = self._ask_ssh(host)

        def one(key: str) -> str | None:
            value = options.get(key, ["none"])[0]
            return None if value == "none" else value

        def is_on(key: str) -> bool:
            return one(key) in ("yes", "true")

        hostname, port, user = str(one("hostname")), str(one("port")), str(one("user"))
        tokens = {"h": hostname, "p": port, "r": user, "n": host.name, "k": one("hostkeyalias") or host.name}

        def paths(texts: list[str]) -> tuple[Path, ...]:
            return tuple(
                Path(os.path.expandvars(_expand(text, tokens))).expanduser() for text in texts if text != "none"
            )

        proxy_command, jumps = one("proxycommand"), one("proxyjump")
        if through is None and jumps and depth < MOST_JUMPS:
            hops = [
                parse_hosts(re.sub(r"\[([\d.]+)\]", r"\1", hop.removeprefix("ssh://")))[0] for hop in jumps.split(",")
            ]
            if hops[0].name != host.name or hops[0].port not in (None, int(port)):  # A jump host under `Host *`.
                for hop in hops:
                    through = self.resolve(hop, through, depth + 1)
        agent = options.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if agent == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", agent):
            agent = os.environ.get(agent.lstrip("$"), "none")
        known_hosts = _file_list(one("userknownhostsfile") or "/dev/null") + _file_list(
            one("globalknownhostsfile") or ""
        )
        return Target(
            name=str(host),
            hostname=hostname,
            port=int(port),
            user=user,
            identity_files=(*filter(None, [self.identity]), *paths(options.get("identityfile", []))),
            certificate_files=paths(options.get("certificatefile", [])),
            identities_only=is_on("identitiesonly"),
            agent_socket=next(map(str, paths([agent])), None),
            use_keys=one("pubkeyauthentication") not in ("no", "false"),
            use_password=is_on("passwordauthentication") or is_on("kbdinteractiveauthentication"),
            may_prompt=not is_on("batchmode"),
            known_hosts=paths(known_hosts),
            revoked_keys=paths(options.get("revokedhostkeys", [])),
            host_key_alias=one("hostkeyalias"),
            accept_new=self.accept_new or one("stricthostkeychecking") in ("accept-new", "no", "false"),
            hash_known_hosts=is_on("hashknownhosts"),
            timeout_s=float(one("connecttimeout") or 0) or CONNECT_TIMEOUT_S,
            proxy_command=_expand(proxy_command, tokens) if proxy_command and through is None else None,
            jump=through,
        )

    def _ask_ssh(self, host: HostName) -> dict[str, list[str]]:
        ssh = shutil.which("ssh")
        if ssh is None:
            raise SweeperError("--hosts needs OpenSSH's client to read ssh_config; install openssh-client")
        argv = [ssh, "-G", "-T"]
        for flag, value in (("-F", self.config), ("-l", host.user), ("-p", host.port)):
            if value:
                argv += [flag, str(value)]
        done = subprocess.run([*argv, "--", host.name], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            raise UsageError(f"ssh cannot read its settings for {host}: {' '.join(done.stderr.split())}")
        options: dict[str, list[str]] = {}
        for line in done.stdout.splitlines():
            key, _, value = line.partition(" ")
            options.setdefault(key, []).append(value)
        return options


def _file_list(text: str) -> list[str]:
    """`ssh -G` joins files with spaces and does not quote those that hold one."""
    files: list[str] = []
    for word in text.split():
        if files and not word.startswith(("/", "~", "%", "$")) and not os.path.isfile(files[-1]):
            files[-1] += " " + word
        else:
            files.append(word)
    return files


def _expand(text: str, tokens: dict[str, str]) -> str:
    if "%" not in text:
        return text
    local = socket.gethostname()
    connection = hashlib.sha1((local + tokens["h"] + tokens["p"] + tokens["r"]).encode()).hexdigest()
    tokens = tokens | {"%": "%", "d": str(Path.home()), "u": getpass.getuser(), "i": str(os.getuid())}
    tokens |= {"l": local, "L": local.partition(".")[0], "C": connection}
    return re.sub(r"%(.)", lambda found: tokens.get(found[1], found[0]), text)
