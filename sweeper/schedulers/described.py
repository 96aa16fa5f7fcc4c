"""A user can describe a scheduler in sweeper.toml, and measure it with a script of their own."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from ..base.errors import UsageError, suggestion
from ..base.textfile import read_text
from ..base.validation import Strict, validated
from ..base.values import SchedulerSettings
from ..scenarios.model import Scenario
from ..scenarios.sizing import Node
from . import sbatch
from .base import Needs, Scheduler
from .deployment import ClusterHost, ClusterSpec, Daemon, Deployment, Machine, Place, Service
from .options import SchedulerOptions
from .templating import command_argv, render, require_inside


class Process(Strict):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    role: Literal["controller", "agent"]
    command: str
    finishes: bool = False


class Description(Strict):
    binaries: list[str] = Field(min_length=1)
    ports: int = Field(default=0, ge=0, le=100)
    settings: SchedulerSettings = {}
    env: dict[str, str] = {}
    templates: dict[str, str] = {}
    start: list[Process] = Field(min_length=1)
    ready: str
    script: str | None = None


class Described(Scheduler):
    def __init__(self, name: str, options: SchedulerOptions) -> None:
        super().__init__(options)
        self._source = f"{options.config}: schedulers.{name}"
        self._description = description = validated(Description, options.descriptions[name], self._source)
        self.name = name
        self.programs = {binary: (binary,) for binary in description.binaries}
        self.template_files = list(description.templates.values())
        self.services = [self._service(step) for step in description.start]
        self.script = options.config.parent / description.script if description.script else None

    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        sbatch.refuse_for_script(sbatch.arguments_of(self.options))
        if self.options.nodes:
            raise UsageError(f"--nodes cannot be used with {self.name}, whose nodes are the hosts")
        if not self.options.has_script:
            raise UsageError(f"{self._source}: give it a script, or pass --script")
        for key in chosen.keys() - self._description.settings.keys():
            raise UsageError(
                f"--set: {self._source}.settings has no {key}{suggestion(key, self._description.settings)}"
            )
        for name, count in Counter(step.name for step in self._description.start).items():
            if count > 1:
                raise UsageError(f"{self._source}.start: {count} steps are named {name}")
        require_inside(self._description.templates, f"{self._source}.templates")

    def defaults(self, chosen: Mapping[str, str]) -> dict[str, str]:
        return {key: value for key, value in self._description.settings.items() if key not in chosen}

    def nodes(self, machines: list[Machine]) -> list[Node]:
        return [
            Node(each.hostname, self.options.slots or each.cpus, each.memory_mb, at) for at, each in enumerate(machines)
        ]

    def needs(self, host: int, hosts: int, jobs: int) -> Needs:
        """The steps of a host share its ports, in a way that only their commands know."""
        return super().needs(host, hosts, jobs)._replace(ports=self._description.ports)

    def deploy(self, cluster: ClusterSpec) -> Deployment:
        contexts = [self._context(cluster, at) for at in range(len(cluster.hosts))]
        templates = {name: self.options.config.parent / file for name, file in self._description.templates.items()}
        return Deployment(
            client=None,
            env=self._env(contexts[0]),
            files=[
                {name: render(read_text(file), each, str(file)) for name, file in templates.items()}
                for each in contexts
            ],
            configs=tuple(templates),
            ready_command=command_argv(self._description.ready, contexts[0], self._source),
        )

    def _service(self, step: Process) -> Service:
        def daemon(place: Place) -> Daemon:
            context = self._context(place.cluster, place.at)
            return Daemon(place, command_argv(step.command, context, self._source), self._env(context))

        if step.role == "agent":
            return Service(step.name, "node", daemon, on="each node", finishes=step.finishes)
        return Service(step.name, "controller", daemon, finishes=step.finishes)

    def _env(self, context: dict[str, object]) -> dict[str, str]:
        return {name: render(text, context, f"{self._source}.env") for name, text in self._description.env.items()}

    def _context(self, cluster: ClusterSpec, at: int) -> dict[str, object]:
        hosts = [_variables(host, node) for host, node in zip(cluster.hosts, cluster.nodes, strict=True)]
        settings = self._description.settings | cluster.settings
        return {**hosts[at], "controller": hosts[0], "hosts": hosts, "jobs": cluster.jobs, "settings": settings}


def _variables(host: ClusterHost, node: Node) -> dict[str, object]:
    return {
        "hostname": host.machine.hostname,
        "address": host.address,
        "user": host.machine.user,
        "ports": host.ports,
        "slots": node.cpus,
        "dir": host.short_path,
        "build": host.path("build"),
    }
