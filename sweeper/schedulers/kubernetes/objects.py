from typing import Any

import yaml

from ...base.errors import UsageError
from ...remote import spec as trial
from ...scenarios.sizing import DEVICES_PER_NODE
from ..deployment import ClusterSpec
from ..templating import render_beside

Object = dict[str, Any]

NAMESPACE = "sweeper"
# The client fills these in for each job, and follows jobs by the labels.
NAME_PLACEHOLDER, RUN_TIME_PLACEHOLDER, CPUS_PLACEHOLDER = "sweeper-job-name", "sweeper-job-time", "sweeper-job-cpus"
JOB_LABEL, CLASS_LABEL = "sweeper/job", "sweeper/class"
LIFT_GATES = {"spec": {"schedulingGates": None}}


def cluster(cluster: ClusterSpec) -> list[Object]:
    return _from_template("cluster.yaml.j2", cluster=cluster, namespace=NAMESPACE, devices=DEVICES_PER_NODE)


def labels(job_class: trial.JobClass) -> dict[str, str]:
    return {JOB_LABEL: NAME_PLACEHOLDER, CLASS_LABEL: job_class.name}


def pod_template(job_class: trial.JobClass) -> Object:
    (template,) = _from_template("pod.yaml.j2", job=job_class, run_time=RUN_TIME_PLACEHOLDER, cpus=CPUS_PLACEHOLDER)
    template["metadata"]["labels"] = labels(job_class)
    return template


def pod(job_class: trial.JobClass, held: bool) -> Object:
    template = pod_template(job_class)
    if held:
        template["spec"]["schedulingGates"] = [{"name": "sweeper/hold"}]
    return identified({"apiVersion": "v1", "kind": "Pod", **template}, job_class)


def identified(item: Object, job_class: trial.JobClass) -> Object:
    """Adds the name, namespace and labels by which the client follows the object."""
    metadata = item.get("metadata") or {}
    own = {
        "name": NAME_PLACEHOLDER,
        "namespace": NAMESPACE,
        "labels": (metadata.get("labels") or {}) | labels(job_class),
    }
    return {**item, "metadata": metadata | own}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Kubernetes reads dates and a bare = as text."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_scalar)


def _from_template(name: str, **context: object) -> list[Object]:
    return list(yaml.load_all(render_beside(__file__, name, **context), _Loader))


def parse(text: str, source: str) -> list[Object]:
    try:
        documents = [item for item in yaml.load_all(text, _Loader) if item]
    except yaml.YAMLError as error:
        raise UsageError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None
    if not all(isinstance(item, dict) and {"apiVersion", "kind"} <= item.keys() for item in documents):
        raise UsageError(f"{source}: every object needs apiVersion and kind")
    return documents
