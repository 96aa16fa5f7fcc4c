"""The driver plays a scenario's phases, and summarizes what it and the nodes wrote down."""

import contextlib
import json
import re
from typing import Any

from ...base.errors import SweeperError
from ...remote import protocol
from ...results.model import Phase
from ..clusters.commands import Command
from .load import Load

SAVING_S, SALVAGE_S = 10, 60
GATHERED = ["stamps.*", "job.*.log", protocol.USAGE_FILE, protocol.ROLES_FILE]


class ScenarioLoad(Load):
    def prepare(self) -> Command:
        return self._driver.command("measure")._replace(kind="task in turns")

    def collect(self, clock_offsets: list[float]) -> dict[str, Any]:
        driver, progress = self._driver, self._cluster.progress
        progress.show("collecting")
        self._gather(clock_offsets)
        driver.run("summarize")
        metrics = driver.parse("summarize.log", from_script=False)
        for warning in re.findall(r"^WARNING: (.*)", driver.read("summarize.log"), re.MULTILINE):
            progress.warn(warning)
        return {"metrics": metrics, "timeline": [Phase(**phase) for phase in json.loads(driver.read("timeline.json"))]}

    def salvage(self, clock_offsets: list[float]) -> None:
        """The driver saves what it saw when it is told to end."""
        cluster, first, command = self._cluster, self._cluster.fleet.hosts[0], self._driver.command("salvage")
        cluster.progress.show("saving what is known of the jobs")
        with contextlib.suppress(SweeperError):
            first.agent.stop_tasks(cluster.folder, SAVING_S)
        with contextlib.suppress(SweeperError):
            self._gather(clock_offsets)
        with contextlib.suppress(SweeperError):
            first.agent.run(cluster.folder, command.argv, cluster.env(first) | dict(command.env), SALVAGE_S)

    def _gather(self, clock_offsets: list[float]) -> None:
        if others := self._cluster.fleet.hosts[1:]:
            fetched = self._cluster.each(
                lambda host: host.fetch(self._driver.path(host), GATHERED, whole=True) if host.index else {}
            )
            files = {f"gathered/{at}/{name}": data for at, each in enumerate(fetched) for name, data in each.items()}
            offsets = json.dumps({host.index: clock_offsets[host.index] for host in others})
            self._driver.write(files | {"gathered/offsets.json": offsets.encode()})
