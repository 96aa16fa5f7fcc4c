"""A scheduler that the user describes in sweeper.toml, and measures with a script of their own."""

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
from .base import ClusterHost, ClusterSpec, Daemon, Deployment, Machine, Scheduler, SchedulerOptions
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
        self.ports_per_host = description.ports
        self.script = options.config.parent / description.script if description.script else None

    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        super().check(scenario, chosen)
        if not self.script and not self.options.has_script:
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

    def deploy(self, cluster: ClusterSpec) -> Deployment:
        description = self._description
        hosts = [_variables(host, node) for host, node in zip(cluster.hosts, cluster.nodes, strict=True)]
        settings = description.settings | dict(cluster.settings)
        contexts = [
            {**host, "controller": hosts[0], "hosts": hosts, "jobs": cluster.jobs, "settings": settings}
            for host in hosts
        ]

        def env(at: int) -> dict[str, str]:
            return {name: render(text, contexts[at], f"{self._source}.env") for name, text in description.env.items()}

        def argv(command: str, at: int) -> list[str]:
            return command_argv(command, contexts[at], self._source)

        templates = {name: self.options.config.parent / file for name, file in description.templates.items()}
        return Deployment(
            client=None,
            env=env(0),
            files=[
                {name: render(read_text(file), each, str(file)) for name, file in templates.items()}
                for each in contexts
            ],
            configs=tuple(templates),
            stages=[
                [
                    Daemon(step.name, at, argv(step.command, at), env(at), step.role == "controller", step.finishes)
                    for at in range(len(hosts) if step.role == "agent" else 1)
                ]
                for step in description.start
            ],
            ready_command=argv(description.ready, 0),
        )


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
