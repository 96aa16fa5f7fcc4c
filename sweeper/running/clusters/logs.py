import contextlib
import re
from collections.abc import Callable

from ...base.errors import SweeperError
from ...hosts.fleet import Fleet
from ...hosts.host import Host
from ...schedulers.deployment import Daemon, Deployment

TAIL_LINES = 20


class Logs:
    def __init__(
        self, deployment: Deployment, daemons: list[Daemon], fleet: Fleet, folder_on: Callable[[Host], str]
    ) -> None:
        self._deployment, self._daemons, self._fleet, self._folder_on = deployment, daemons, fleet, folder_on

    def files(self, host: Host) -> dict[str, bytes]:
        """Returns the daemons' logs and the rendered configs. Most of a host's further nodes have nothing to say."""
        configs = {name for daemon in self._daemons for name in daemon.place.service.configs}
        files = self.masked(host.fetch(self._folder_on(host), ["*.log", *self._deployment.configs, *configs]))
        further = {f"{daemon.name}.log" for daemon in self._daemons if daemon.place.rank}
        return {name: data for name, data in files.items() if data or name not in further}

    def masked(self, files: dict[str, bytes]) -> dict[str, bytes]:
        for secret in self._deployment.secrets:
            files = {name: data.replace(secret.encode(), b"(secret)") for name, data in files.items()}
        return files

    def tail(self, host: Host, name: str) -> str:
        with contextlib.suppress(SweeperError):
            text = b"".join(self.masked(host.fetch(self._folder_on(host), [name])).values()).decode(errors="replace")
            return "\n".join(line[:400] for line in text.strip().splitlines()[-TAIL_LINES:])
        return ""

    def controller_tail(self) -> str:
        services = [daemon.place.service for daemon in self._daemons]
        names = [each.name for each in services if each.role == "controller" and not each.finishes]
        routine, logs = self._deployment.routine_log, {}
        for name in names:
            lines = self.tail(self._fleet.hosts[0], f"{name}.log").splitlines()
            unusual = [line for line in lines if not (routine and re.search(routine, line))]
            logs[name] = "\n".join(unusual[-max(3, TAIL_LINES // 2 // len(names)) :])
        return "\n".join(f"==> {name}.log <==\n{text}" for name, text in logs.items() if text)
