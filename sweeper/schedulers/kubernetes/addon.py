"""A build may bring a controller of its own, which [schedulers.kubernetes.controller] describes."""

import fnmatch
from pathlib import Path
from typing import Any

from ...base.errors import UsageError
from ...base.textfile import read_text
from ...base.validation import Strict
from ...remote import spec
from ..deployment import ClusterSpec
from ..programs import Layout
from ..templating import command_argv, render
from . import objects
from .objects import Object


class Controller(Strict):
    binary: str
    arguments: str = ""
    env: dict[str, str] = {}
    templates: dict[str, str] = {}
    build_manifests: list[str] = []
    manifests: list[str] = []
    wait_for: dict[str, str] = {}
    object: str
    release: dict[str, Any]


class Options(Strict):
    controller: Controller | None = None


def build_manifests(controller: Controller, layout: Layout) -> dict[str, list[str]]:
    return {pattern: sorted(fnmatch.filter(layout.files, pattern)) for pattern in controller.build_manifests}


class Addon:
    def __init__(self, controller: Controller, folder: Path, cluster: ClusterSpec) -> None:
        self._controller, self._folder, self._cluster = controller, folder, cluster
        self.binary, host = controller.binary, cluster.hosts[0]
        self._context = {
            "dir": host.short_path,
            "kubeconfig": host.path("kubeconfig"),
            "pki": host.path("pki"),
            "ports": cluster.ports_of(controller.binary),
            "namespace": objects.NAMESPACE,
            "nodes": len(cluster.nodes),
            "cpus": sum(node.cpus for node in cluster.nodes),
        }

    def argv(self) -> list[str]:
        command = f"{self._controller.binary} {self._controller.arguments}"
        return command_argv(command, self._context, "the controller's arguments")

    def env(self) -> dict[str, str]:
        return {
            name: render(text, self._context, "the controller's env") for name, text in self._controller.env.items()
        }

    def files(self) -> dict[str, str]:
        return {name: self._render(file) for name, file in self._controller.templates.items()}

    def manifests(self) -> list[Object]:
        layout = self._cluster.layout
        own = [name for names in build_manifests(self._controller, layout).values() for name in names]
        texts = [(name, layout.read(name)) for name in own]
        texts += [(file, self._render(file)) for file in self._controller.manifests]
        documents = [item for name, text in texts for item in objects.parse(text, name)]
        if unnamed := [item["kind"] for item in documents if "name" not in (item.get("metadata") or {})]:
            raise UsageError(f"a {unnamed[0]} among the controller's manifests has no metadata.name")
        for item in documents:
            # Other versions need a conversion webhook, which needs a Service, which needs a real network.
            if item["kind"] == "CustomResourceDefinition" and "versions" in item.get("spec", {}):
                item["spec"]["versions"] = [each for each in item["spec"]["versions"] if each.get("storage")]
        return documents

    def submitted(self, job_class: spec.JobClass, held: bool) -> Object:
        file = self._controller.object
        documents = objects.parse(
            self._render(file, held=held, job=job_class, pod=objects.pod_template(job_class)), file
        )
        if len(documents) != 1:
            raise UsageError(f"{file}: should hold one object, not {len(documents)}")
        return objects.identified(documents[0], job_class)

    def _render(self, file: str, **more: object) -> str:
        return render(read_text(self._folder / file), self._context | more, file)
