"""Kubernetes runs its control plane as plain processes on one host, with kwok playing the kubelets."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from ...base.errors import UsageError, suggestion
from ...base.validation import validated
from ...scenarios import model
from ...scenarios.model import Resource, Scenario
from ...scenarios.sizing import Node
from ..base import Footprint, Scheduler
from ..deployment import ClusterSpec, Daemon, Deployment, Machine, Place, Service
from ..options import SchedulerOptions
from ..programs import Layout
from ..templating import render_beside, require_inside
from . import credentials, objects
from .addon import Addon, Options, build_manifests

DEFAULT_NODES = 100
NODE_CPUS = 64
NODE_MEMORY_MB = 256 * 1024
MANAGER = "kube-controller-manager"
# The stock 50 requests a second would hide the components' own speed.
CLIENT_QPS = "1000"
THROTTLED = ("kube-scheduler", MANAGER)
# kube-scheduler ignores these flags when it has a config file.
IN_SCHEDULER_CONFIG = ("kube-api-qps", "kube-api-burst", "kube-api-content-type", "profiling", "contention-profiling")
NOT_FOR_PODS = {
    "nodes": "a pod runs on one node",
    "time_limit_s": "its scheduler plans by no time limit",
    "from_trace": "a log's jobs span nodes and have time limits",
    "array": "each call creates one pod",
    "submit_args": "it has no submit command",
}
NOT_FOR_PATHS = {
    "steps": "its nodes are simulated",
    "schedule": "its scheduler makes no passes over the queue",
    "place": "its scheduler places only the pods that it is to run, as in the phases",
    "restart": "sweeper cannot restart its control plane",
}
# Changing these would open the control plane to other users.
FIXED = (
    "anonymous-auth",
    "authorization-",
    "authentication-",
    "bind-address",
    "listen-",
    "client-c",
    "peer-",
    "server-address",
)


class Kubernetes(Scheduler):
    name = "kubernetes"
    optional_programs = {MANAGER: (MANAGER,), "kubectl": ("kubectl",)}
    footprint = Footprint(memory_mb=800, memory_mb_per_job=0.15)
    needs_perf = False
    serves_polls = ("promhttp", "runtime/pprof", "net/http/pprof")
    most_hosts = 1
    fill_resource = "devices"

    def __init__(self, options: SchedulerOptions) -> None:
        super().__init__(options)
        source = f"{options.config}: schedulers.{self.name}"
        self._controller = validated(Options, options.descriptions.get(self.name, {}), source).controller
        names = ["kube-apiserver", "kube-scheduler", "etcd", "kwok"]
        services = [
            Service("etcd", "controller", self._component, ports=2),  # The ports are for clients and for peers.
            Service("kube-apiserver", "controller", self._component, ports=1),
            Service("setup", "setup", _setup, finishes=True),
            Service("kwok", "node", self._component),
            Service(MANAGER, "controller", self._component),
        ]
        if self._controller:
            services.append(Service(self._controller.binary, "controller", self._component, ports=4))
            require_inside(self._controller.templates, source)
            self.template_files = [
                *self._controller.templates.values(),
                *self._controller.manifests,
                self._controller.object,
            ]
            names += [MANAGER, self._controller.binary]
        self.services = [*services, Service("kube-scheduler", "controller", self._component, ports=1)]
        self.programs = {name: (name,) for name in names}
        self.version_commands = [[name, "--version"] for name in names[:4]]

    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        if any(job_class.command or job_class.per_node for job_class in scenario.classes.values()):
            raise UsageError(
                f"kubernetes cannot run the {self.options.scenario} scenario: on simulated nodes, nothing really runs"
            )
        for name, job_class in scenario.classes.items():
            for key in job_class.model_dump(exclude_defaults=True).keys() & NOT_FOR_PODS.keys():
                raise UsageError(f"kubernetes cannot run class '{name}' with {key}: {NOT_FOR_PODS[key]}")
        if self.options.partition or self.options.account or self.options.submit_arg:
            raise UsageError("kubernetes takes no --partition, --account or --submit-arg")
        components = [*self.programs, MANAGER]
        for key in chosen:
            component, _, flag = key.partition(".")
            if component not in components or not flag:
                hint = suggestion(component, components) or ", as in kube-scheduler.kube-api-qps=50"
                raise UsageError(f"--set: {key} should be COMPONENT.FLAG{hint}")
            if component == MANAGER and not self._controller and self.resource_for(scenario) != "devices":
                raise UsageError(f"--set: {key} would have no effect: {MANAGER} runs only for devices or a controller")
            if flag.lstrip("-").startswith(FIXED):
                raise UsageError(f"--set: {key} cannot be changed; it keeps the control plane private")
        flags = _flags_of("kube-scheduler", chosen)
        for flag in IN_SCHEDULER_CONFIG:
            if flag in flags and flags.get("config"):
                raise UsageError(
                    f"--set: kube-scheduler.{flag} is ignored beside kube-scheduler.config; set it in that file"
                )

    def obstacle_to(self, path: model.Path, layouts: Sequence[Layout]) -> str | None:
        keys = path.jobs.model_fields_set if path.jobs else set()
        reasons = [NOT_FOR_PATHS.get(path.action), *(NOT_FOR_PODS.get(key) for key in sorted(keys))]
        return next(filter(None, reasons), None)

    def lacking(self, layout: Layout, resource: Resource) -> str | None:
        if resource == "devices" and MANAGER not in layout.programs:
            return f"{MANAGER}, which devices need"
        matches = build_manifests(self._controller, layout) if self._controller else {}
        return next((f"the manifests {pattern}" for pattern, names in matches.items() if not names), None)

    def too_old(self, version: str, resource: Resource) -> str | None:
        oldest = min(map(int, re.findall(r"Kubernetes v1\.(\d+)", version)), default=None)
        needed, feature = (34, "devices") if resource == "devices" else (27, "scheduling gates")
        if oldest is None or oldest >= needed or (self._controller and resource != "devices"):
            return None
        advice = "; use a newer build, or --capacity cpus" if resource == "devices" else "; use a newer build"
        return f"{feature} need Kubernetes 1.{needed} or later, and the build has 1.{oldest}{advice}"

    def side_effect(self, chosen: Mapping[str, str]) -> str | None:
        if not _flags_of("kube-scheduler", chosen).get("config"):
            return None
        return (
            f"with kube-scheduler.config, the scheduler's request rate is not sweeper's {CLIENT_QPS} a second "
            "but that file's clientConnection.qps, which is 50 if it has none"
        )

    def defaults(self, chosen: Mapping[str, str]) -> dict[str, str]:
        defaults: dict[str, str] = {}
        for component in THROTTLED:
            flags = _flags_of(component, chosen)
            if flags.get("config"):
                continue
            qps = flags.get("kube-api-qps", CLIENT_QPS)
            # The burst follows the rate, or a throttled component would run free for its first thousand requests.
            ours = {"kube-api-qps": qps, "kube-api-burst": qps.partition(".")[0].lstrip("0") or "1"}
            defaults |= {f"{component}.{flag}": value for flag, value in ours.items() if flag not in flags}
        return defaults

    def nodes(self, machines: list[Machine]) -> list[Node]:
        count, cpus = self.options.nodes or DEFAULT_NODES, self.options.slots or NODE_CPUS
        return [Node(f"node-{number}", cpus, NODE_MEMORY_MB, None) for number in range(1, count + 1)]

    def _addon(self, cluster: ClusterSpec) -> Addon | None:
        return Addon(self._controller, self.options.config.parent, cluster) if self._controller else None

    def _component(self, place: Place) -> Daemon | None:
        cluster, host, name, addon = place.cluster, place.host, place.service.name, self._addon(place.cluster)
        if name == MANAGER and not addon and not cluster.workload.uses_devices:
            return None
        settings = self.defaults(cluster.settings) | cluster.settings
        if cluster.is_profiled:  # The servers then keep a block profile, which costs time.
            settings |= {f"{server}.contention-profiling": "true" for server in ("kube-apiserver", "kube-scheduler")}
        if not _streams_lists(cluster.version):
            gates = "kube-apiserver.feature-gates"
            settings[gates] = ",".join(filter(None, ["WatchList=false", settings.get(gates)]))
        text = render_beside(__file__, "flags.yaml.j2", host=host, ports_of=cluster.ports_of, with_jobs=bool(addon))
        chosen = yaml.load(text, yaml.BaseLoader).get(name, {}) | _flags_of(name, settings)
        flags = [f"--{flag}={value}" for flag, value in chosen.items()]
        # HOME keeps kwok from reading the account's own ~/.kwok.
        env = {"KUBECONFIG": host.path("kubeconfig"), "HOME": host.short_path}
        if addon and name == addon.binary:
            return Daemon(place, [host.program(name), *addon.argv()[1:], *flags], env | addon.env())
        return Daemon(place, [host.program(name), *flags], env, port=next(iter(place.ports), None))

    def deploy(self, cluster: ClusterSpec) -> Deployment:
        host, controller, addon = cluster.hosts[0], self._controller, self._addon(cluster)
        (api_port,), (scheduler_port,) = cluster.ports_of("kube-apiserver"), cluster.ports_of("kube-scheduler")
        access = {
            "ca": host.path("pki/ca.crt"),
            "certificate": host.path("pki/tls.crt"),
            "key": host.path("pki/tls.key"),
        }
        manifests = addon.manifests() if addon else []
        submitted = addon.submitted if addon else objects.pod
        conditions = controller.wait_for if controller else {}
        configs = (addon.files() if addon else {}) | {
            "flags.txt": "".join(" \\\n  ".join(each.argv) + "\n\n" for each in cluster.daemons),
            "stages.yaml": Path(__file__).with_name("stages.yaml").read_text(),
        }
        setup = {"access": access, "port": api_port, "objects": objects.cluster(cluster) + manifests}
        return Deployment(
            client={
                "kind": self.name,
                "access": access,
                "submitter": access
                | {"certificate": host.path("pki/submitter.crt"), "key": host.path("pki/submitter.key")},
                "port": api_port,
                "scheduler_port": scheduler_port,
                "objects": {
                    each.name: {"held": submitted(each, True), "free": submitted(each, False)}
                    for each in cluster.workload.classes + cluster.workload.path_classes
                },
                "placeholders": [objects.NAME_PLACEHOLDER, objects.RUN_TIME_PLACEHOLDER, objects.CPUS_PLACEHOLDER],
                "job_label": objects.JOB_LABEL,
                "class_label": objects.CLASS_LABEL,
                "release_patch": controller.release if controller else objects.LIFT_GATES,
                "conditions": [(item, conditions[item["kind"]]) for item in manifests if item["kind"] in conditions],
            },
            env={"KUBECONFIG": host.path("kubeconfig")},
            files=[configs | credentials.files(host, api_port) | {"setup.json": json.dumps(setup)}],
            configs=tuple(configs),
        )


def _setup(place: Place) -> Daemon:
    argv = [place.host.machine.python, "-S", "-m", "remote.clients.kubernetes.apply", place.host.path("setup.json")]
    return Daemon(place, argv, {"PYTHONPATH": place.host.path("..")})


def _streams_lists(versions: str) -> bool:
    """An older etcd cannot stream lists. Unless the API server refuses them, newer clients then fall back to polls."""
    found = re.search(r"etcd Version: 3\.([45])\.(\d+)", versions)
    return not found or int(found[2]) >= {"4": 31, "5": 13}[found[1]]


def _flags_of(component: str, settings: Mapping[str, str]) -> dict[str, str]:
    prefix = f"{component}."
    return {key.removeprefix(prefix).lstrip("-"): value for key, value in settings.items() if key.startswith(prefix)}


SCHEDULER = Kubernetes
