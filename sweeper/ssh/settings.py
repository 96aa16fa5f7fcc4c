"""Asks OpenSSH's programs about a host, and names whatever in the answer is too much for paramiko."""

import functools
import os
import re
import subprocess
import threading

from ..base.errors import SweeperError, UsageError

# paramiko is given these settings, or they have no bearing on one command. Any other must be at its default.
# GSSAPI is on for everyone on Debian, so it goes to ssh only when the server offers it and no key has worked.
PLAIN_SETTINGS = re.compile(
    r"host|hostname|port|user|proxyjump|identityfile|identitiesonly|.*knownhosts(file)?|stricthostkeychecking|batchmode"
    r"|ciphers|macs|kexalgorithms|connecttimeout|gssapiauthentication|updatehostkeys|addkeystoagent|sendenv|loglevel"
    r"|serveralive.*|requesttty|remotecommand|forward.*|.*forward"
)
PLAIN_KNOWN_HOST = re.compile(r"[^@]\S*\s+(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+)\s+(\S+)")

_asking_once = threading.Lock()  # Hosts are resolved side by side.


def read(*arguments: str) -> dict[str, str]:
    """Returns ssh's settings for a host. A setting with several values has one on each line."""
    done = _run("ssh", "-G", "-T", *arguments)
    if done.returncode:
        raise UsageError(f"ssh cannot read its settings for {arguments[-1]}: {' '.join(done.stderr.split())}")
    pairs = re.findall(r"(\S+) (.*)", done.stdout)
    return {key: "\n".join(value for other, value in pairs if other == key) for key, _ in pairs}


def beyond_paramiko(found: dict[str, str], identity_files: list[str]) -> list[str]:
    with _asking_once:
        defaults = _defaults()
    changed = [key for key in defaults | found if found.get(key) != defaults.get(key)]
    obstacles = [key for key in changed if not PLAIN_SETTINGS.fullmatch(key)]
    if any(re.search("[%$]", path) for path in identity_files):
        obstacles.append("a token in identityfile")
    if any(os.path.exists(os.path.expanduser(f"{path}-cert.pub")) for path in identity_files):
        obstacles.append("a user certificate")
    return obstacles


def known_keys(name: str, found: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """Returns the plain keys that are known for `name`, with their places, and what paramiko could not honour."""
    keys, obstacles = {}, []
    for path in map(os.path.expanduser, f"{found['userknownhostsfile']} {found['globalknownhostsfile']}".split()):
        if not re.fullmatch("/[^%$]*", path):  # `ssh -G` does not quote a name that holds a space.
            obstacles.append("the name of a known_hosts file")
        lines = _run("ssh-keygen", "-F", name, "-f", path).stdout if os.path.isfile(path) else ""
        for number, line in re.findall(r"found: line (\d+).*\n\s*(.*)", lines):
            if (plain := PLAIN_KNOWN_HOST.match(line)) is None:
                obstacles.append(f"{line.split()[0] if line[0] == '@' else 'a key type'} in known_hosts")
            else:
                keys[" ".join(plain.groups())] = f"{path}:{number}"
    if len({key.split()[0] for key in keys}) < len(keys):
        obstacles.append("several known keys of one type")
    return keys, list(dict.fromkeys(obstacles))


@functools.cache
def _defaults() -> dict[str, str]:
    return read("-F", os.devnull, "localhost")


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(argv, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise SweeperError(f"this needs OpenSSH's {argv[0]}; install openssh-client") from None
