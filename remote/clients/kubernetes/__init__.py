"""On Kubernetes a job is a pod, or an object that a controller turns into one."""

from __future__ import annotations

import functools
import json
import threading
from collections import defaultdict

from ... import prometheus
from ...calls import in_parallel
from ...clock import now
from ...profiling.pprof import Pprof
from ...spec import JobClass, Spec
from ..base import CANCELLED, COMPLETED, ENDED, FAILED, PENDING, RUNNING, Client, Counters, Counts, Record, Timer
from .api import Api, Object, Rejected
from .watch import Watch

PHASES = {"Pending": PENDING, "Running": RUNNING, "Succeeded": COMPLETED}
REQUESTS = "apiserver_request_duration_seconds"
ATTEMPTS = "scheduler_scheduling_attempt_duration_seconds"


class Tracked:
    def __init__(self, job_class: str) -> None:
        self.job_class = job_class
        self.state = PENDING
        self.phase = "Pending"
        self.node = ""
        self.pods: set[str] = set()
        self.present: set[tuple[bool, str]] = set()
        self.events: dict[str, float] = {}


class KubernetesClient(Client):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        options = spec.client
        self._api = Api(options["access"], options["port"], spec.call_timeout_s)
        self._submitter = Api(options["submitter"], options["port"], spec.call_timeout_s)
        self._scheduler = Api(options["access"], options["scheduler_port"], spec.call_timeout_s)
        self._bodies = {
            (name, form == "held"): json.dumps(item)
            for name, forms in options["objects"].items()
            for form, item in forms.items()
        }
        self._release_patch = json.dumps(options["release_patch"])
        self._path = ""
        self._jobs: dict[str, Tracked] = {}
        self._cancelled: set[str] = set()
        self._submitted: list[tuple[str, str]] = []
        self._started = self._ended = 0
        self._tracking = threading.Lock()
        self._watches: list[Watch] = []

    def not_ready(self) -> str | None:
        self._scheduler.text("GET", "/readyz")
        ready = sum(_holds(node, "Ready") for node in self._api.list_all("/api/v1/nodes")[0])
        if ready < len(self.spec.nodes):
            return f"{ready} of {len(self.spec.nodes)} nodes are ready"
        for item, condition in self.spec.client["conditions"]:
            name = item["metadata"]["name"]
            if not _holds(self._api.get(f"{self._api.collection(item)}/{name}"), condition):
                return f"{item['kind']} {name} is not {condition}"
        return None

    def prepare(self) -> None:
        example = json.loads(next(iter(self._bodies.values())))
        self._path = self._api.collection(example)
        pods = self._api.collection({**example, "apiVersion": "v1", "kind": "Pod"})
        self._watches.append(Watch(self._api, pods, lambda item, gone: self._note(item, gone, True)))
        if self._path != pods:
            self._watches.append(Watch(self._api, self._path, lambda item, gone: self._note(item, gone, False)))

    def submit(self, job_class: JobClass, index: int, held: bool) -> str:
        name = f"{self.spec.job_name}-{job_class.name}-{index}".replace("_", "-")
        self._submitted.append((job_class.name, name))
        body, own = self._bodies[job_class.name, held], (name, f"{job_class.run_s * 1000:.0f}ms", str(job_class.cpus))
        for placeholder, text in zip(self.spec.client["placeholders"], own):
            body = body.replace(placeholder, text)
        self._submitter.text("POST", self._path, body)
        return name

    def release(self, job_id: str) -> None:
        self._submitter.text("PATCH", f"{self._path}/{job_id}", self._release_patch, "application/merge-patch+json")

    def cancel(self, job_classes: list[JobClass]) -> None:
        classes = {job_class.name for job_class in job_classes}
        names = [name for job_class, name in self._submitted if job_class in classes]
        self._cancelled.update(names)
        in_parallel(self._delete, iter(names), self.spec.parallel)

    def counts(self) -> Counts:
        for watch in self._watches:
            if watch.error:
                raise watch.error
        return Counts(self._started, self._ended)

    def records(self) -> dict[str, Record]:
        with self._tracking:
            return {name: _record(job) for name, job in self._jobs.items()}

    def query(self, kind: str, job_id: str) -> None:
        path = {"queue": self._path, "nodes": "/api/v1/nodes", "job": f"{self._path}/{job_id}"}[kind]
        try:
            self._submitter.text("GET", path)
        except Rejected as error:
            if error.status != 404 or job_id not in self._cancelled:
                raise

    def update(self, job_id: str, mark: str) -> None:
        patch = json.dumps({"metadata": {"annotations": {"sweeper/mark": mark}}})
        self._submitter.text("PATCH", f"{self._path}/{job_id}", patch, "application/merge-patch+json")

    def counters(self) -> Counters:
        served = self._api.text("GET", "/metrics")
        calls, seconds = (_by_request(served, REQUESTS + suffix) for suffix in ("_count", "_sum"))
        rpcs = {name: Timer(int(count), seconds[name] * 1e6) for name, count in calls.items()}
        submit = rpcs.get("post " + self._path.rpartition("/")[2], Timer(0, 0))
        return Counters(rpcs, submit, self.cycle())

    def cycle(self) -> Timer:
        """The API server's metrics are left out, since they take it a good part of a second to write."""
        scheduled = self._scheduler.text("GET", "/metrics")
        attempts, total_s = (prometheus.total(scheduled, ATTEMPTS + suffix) or 0 for suffix in ("_count", "_sum"))
        return Timer(int(attempts), total_s * 1e6)

    def profiler(self) -> Pprof:
        servers = {"kube-apiserver": self._api, "kube-scheduler": self._scheduler}
        return Pprof({name: functools.partial(api.connect, self.spec.call_timeout_s) for name, api in servers.items()})

    def _delete(self, name: str) -> None:
        try:
            self._submitter.text("DELETE", f"{self._path}/{name}?propagationPolicy=Background")
        except Rejected as error:
            if error.status != 404:
                raise

    def _note(self, item: Object, deleted: bool, is_pod: bool) -> None:
        moment, metadata = now(), item["metadata"]
        labels = metadata.get("labels", {})
        name = labels.get(self.spec.client["job_label"], "")
        if not name.startswith(self.spec.job_name.replace("_", "-") + "-"):
            return
        with self._tracking:
            job = self._jobs.setdefault(name, Tracked(labels[self.spec.client["class_label"]]))
            had_started, had_ended = "start" in job.events, job.state in ENDED
            (job.present.discard if deleted else job.present.add)((is_pod, metadata["name"]))
            job.events.setdefault("created", moment)
            if is_pod and not deleted and not had_ended:
                _note_pod(job, item, moment)
            elif item.get("spec", {}).get("suspend") is False:
                job.events.setdefault("admitted", moment)
            if not job.present:
                job.events["deleted"] = moment
                if not had_ended:
                    job.state, job.phase = CANCELLED if name in self._cancelled else FAILED, "Deleted"
            self._started += "start" in job.events and not had_started
            self._ended += job.state in ENDED and not had_ended


def _note_pod(job: Tracked, pod: Object, moment: float) -> None:
    job.pods.add(pod["metadata"]["name"])
    if "deletionTimestamp" in pod["metadata"]:
        return  # The pod is in the queue until it is gone.
    job.node = pod["spec"].get("nodeName", "")
    job.phase = pod.get("status", {}).get("phase", "Pending")
    job.state = PHASES.get(job.phase, FAILED)
    passed = {"scheduled": bool(job.node), "ready": job.state in (RUNNING, COMPLETED), "end": job.state in ENDED}
    passed["start"] = passed["ready"]
    for event in (event for event, happened in passed.items() if happened):
        job.events.setdefault(event, moment)


def _record(job: Tracked) -> Record:
    moments = job.events.get("created"), job.events.get("start"), job.events.get("end") or job.events.get("deleted")
    created, started, ended = (None if moment is None else float(int(moment)) for moment in moments)
    requeues = max(0, len(job.pods) - 1)
    return Record(job.job_class, job.state, job.phase, created, started, ended, job.node, dict(job.events), requeues)


def _holds(item: Object, condition: str) -> bool:
    conditions = item.get("status", {}).get("conditions", [])
    return any(each["type"] == condition and each["status"] == "True" for each in conditions)


def _by_request(metrics: str, series: str) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for labels, value in prometheus.samples(metrics, series):
        if labels["resource"] and labels["verb"] != "WATCH":
            totals[f"{labels['verb'].lower()} {labels['resource']} {labels['subresource']}".strip()] += value
    return totals


CLIENT = KubernetesClient
