"""Opens a stream through the system's ssh, which applies all of its own rules for trust and login."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import wait
from pathlib import Path

from ..base.errors import SweeperError
from . import stream
from .askpass import Askpass
from .quoting import command_line
from .target import Target

LOGGED_IN = "sweeper-logged-in"
ENDING_S = 5
# These options replace the user's, if this ssh has them. A ControlMaster socket is used, but never made.
OVERRIDES = (
    *("batchmode=no", "nohostauthenticationforlocalhost=no", "updatehostkeys=no", "addkeystoagent=no"),
    *("remotecommand=none", "requesttty=no", "sessiontype=default", "stdinnull=no", "forkafterauthentication=no"),
    *("clearallforwardings=yes", "forwardagent=no", "forwardx11=no", "tunnel=no", "permitlocalcommand=no"),
    *("controlmaster=no", "serveraliveinterval=15", "serveralivecountmax=4", "loglevel=debug1", "proxyjump=none"),
)


class OpensshStream(stream.Stream):
    _data: socket.socket

    def open(self, command: str, stall_limit_s: float) -> None:
        target, output = self._target, b""
        short = "/tmp" if len(tempfile.gettempdir()) > 70 else None  # A socket's address holds only 107 bytes.
        logs = Path(self.enter_context(folder := tempfile.TemporaryDirectory(prefix="sweeper-ssh-", dir=short)))
        askpass = Askpass(logs, target, self._secrets)
        self.enter_context(askpass.listener)
        self._spawn([*_ssh_argv(target, logs), f"echo {LOGGED_IN}; exec {command}"], askpass.environment)
        self._data.settimeout(stall_limit_s)
        while not output.endswith(f"{LOGGED_IN}\n".encode()):
            if not (ready := wait([self._data, self._errors, askpass.listener], target.timeout_s + stall_limit_s)):
                raise stream.unreachable(target, "timed out")
            if askpass.listener in ready:
                askpass.answer(self._process.pid)
            if (said := self._read_errors()) and "proxycommand" in target.ssh_settings and not self._quiet:
                sys.stderr.write(said.decode(errors="replace"))  # A proxy may be telling the user how to sign in.
            if (byte := self.receive(0, 1) if self._data in ready else b"") is None:
                if self.exit_status() is None:
                    raise _failure(target, logs, askpass.locked_keys, self._quiet)
                break
            output = output[-len(LOGGED_IN) :] + byte
        folder.cleanup()

    def receive(self, timeout_s: float, most: int = 1 << 20) -> bytes | None:
        with contextlib.suppress(OSError, ValueError):  # Another thread may have closed the stream.
            ready = wait([self._data, self._errors], timeout_s)
            self._read_errors()
            return self._data.recv(most) or None if self._data in ready else b""
        return None

    def exit_status(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._read_errors()
        return self._process.returncode if self._process.returncode in range(255) else None

    def _spawn(self, argv: list[str], env: dict[str, str]) -> None:
        self._data, data = map(self.enter_context, socket.socketpair())
        self._errors, errors = map(self.enter_context, socket.socketpair())
        with data, errors:
            # ssh gets its own session, since Ctrl-C reaches the whole terminal and ssh is needed to clean up.
            self._process = subprocess.Popen(
                argv, stdin=data.fileno(), stdout=data.fileno(), stderr=errors.fileno(), env=env, start_new_session=True
            )
        self.callback(self._end)

    def _end(self) -> None:
        """ssh's proxies are in its group but are not our children, so their end is known by stderr closing."""
        with contextlib.suppress(OSError):  # The group may have ended already.
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        deadline = time.monotonic() + ENDING_S
        while wait([self._errors], deadline - time.monotonic()) and self._read_errors():
            pass

    def _read_errors(self) -> bytes:
        with contextlib.suppress(OSError):
            said = self._errors.recv(1 << 16, socket.MSG_DONTWAIT)
            self.stderr = (self.stderr + said)[-4000:]
            return said
        return b""


def _ssh_argv(hop: Target, logs: Path, *flags: str) -> list[str]:
    """ssh passes no options on to a ProxyJump host, so each one becomes a ProxyCommand that has them."""
    options = [f"StrictHostKeyChecking={'accept-new' if hop.accept_new else 'yes'}"]
    options += [f'IdentityFile="{path}"' for path in hop.identity_files]
    if hop.jump:
        proxy = _ssh_argv(hop.jump, logs, "-W", f"[{hop.hostname}]:{hop.port}")
        options.append(f"ProxyCommand={command_line(proxy).replace('%', '%%')}")
    elif "proxycommand" not in hop.ssh_settings:  # Behind a proxy, the timeout would run while a password is typed.
        options.append(f"ConnectTimeout={hop.timeout_s}")
    if "controlpath" in hop.ssh_settings:  # The path is as `ssh -G` expanded it, since %C depends on ProxyJump.
        options.append(f'ControlPath="{hop.ssh_settings["controlpath"].replace("%", "%%")}"')
    options += [option for option in OVERRIDES if option.partition("=")[0] in hop.ssh_settings]
    (log := logs / str(id(hop))).touch()
    return ["ssh", "-E", str(log), *flags, *(f"-o{option}" for option in options), *hop.ssh_arguments]


def _failure(hop: Target, logs: Path, locked_keys: list[str], quiet: bool) -> SweeperError:
    """Blames the first hop that did not let ssh in. ssh's words may name any host, so `quiet` leaves them out."""
    log, jump_log = ((logs / str(id(each))).read_text(errors="replace") if each else "" for each in (hop, hop.jump))
    if hop.jump and jump_log and not re.search("Authenticated to|mux_client_request", jump_log):
        return _failure(hop.jump, logs, locked_keys, quiet)
    said = re.findall(r"^(?!debug|OpenSSH_|Authenticated|Transferred|Bytes)\w.*\S", log, re.M)
    words = "; ".join(said[-2:]) if said and not quiet else "ssh gave up"
    key = re.search(r"Server host (?:key|certificate): \S+ ([^\s,]+)", log)
    if key and re.search("revoked by file|REVOKED HOST KEY", log):
        return stream.refused_key(hop, key[1], "is revoked")
    if key and "Host key verification failed" in log:
        verdict = stream.UNKNOWN if "host key is known for" in log else f"is refused: {words}"
        place = re.search(r"Offending \S+ key in (.*:\d+)", log)
        return stream.refused_key(hop, key[1], stream.CHANGED.format(place[1]) if place else verdict)
    if re.search(r": Permission denied \(|Too many authentication failures|Unable to negotiate", log):
        return stream.refused_login(hop, words, locked_keys)
    reason = re.search(r"(?:^ssh: connect to .*|^ssh: Could not resolve .*|open failed): (.*\S)", log + jump_log, re.M)
    return stream.unreachable(hop, reason[1] if reason else words, not reason and "kex_exchange_identification" in log)
