"""The API objects of a cluster and of its jobs."""

from typing import Any

from ...remote import spec as trial
from ...scenarios.sizing import DEVICES_PER_NODE, Node
from ..base import ClusterSpec

Object = dict[str, Any]

NAMESPACE = "sweeper"
DRIVER = "devices.sweeper.example"
RESOURCE_API = "resource.k8s.io/v1"
# The client fills in the name, and follows jobs by these labels.
NAME_PLACEHOLDER, JOB_LABEL, CLASS_LABEL = "sweeper-job-name", "sweeper/job", "sweeper/class"
LIFT_GATES = {"spec": {"schedulingGates": None}}


def _object(version: str, kind: str, name: str, **body: object) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}


def _namespaced(item: Object) -> Object:
    return {**item, "metadata": {**item["metadata"], "namespace": NAMESPACE}}


def cluster(cluster: ClusterSpec) -> list[Object]:
    objects = [_object("v1", "Namespace", NAMESPACE), *map(_node, cluster.nodes)]
    for rank in range(cluster.workload.highest_priority + 1):
        # A preempted pod is gone for good, and every job has to finish.
        objects.append(
            _object("scheduling.k8s.io/v1", "PriorityClass", f"rank{rank}", value=rank * 100, preemptionPolicy="Never")
        )
    if cluster.workload.uses_devices:
        request = {"name": "device", "exactly": {"deviceClassName": "device"}}
        claim = {"spec": {"devices": {"requests": [request]}}}
        objects.append(_object(RESOURCE_API, "DeviceClass", "device", spec={}))
        objects.append(_namespaced(_object(RESOURCE_API, "ResourceClaimTemplate", "device", spec=claim)))
        objects += map(_slice, cluster.nodes)
    return objects


def labels(job_class: trial.JobClass) -> dict[str, str]:
    return {JOB_LABEL: NAME_PLACEHOLDER, CLASS_LABEL: job_class.name}


def pod_template(job_class: trial.JobClass) -> Object:
    resources: Object = {"requests": {"cpu": str(job_class.cpus)}}
    spec: Object = {
        "restartPolicy": "Never",
        "priorityClassName": f"rank{job_class.priority}",
        "containers": [{"name": "job", "image": "simulated", "resources": resources}],
    }
    if job_class.devices:
        resources["claims"] = [{"name": "device"}]
        spec["resourceClaims"] = [{"name": "device", "resourceClaimTemplateName": "device"}]
    annotations = {"sweeper/run-time": f"{round(job_class.run_s * 1000)}ms"}
    return {"metadata": {"labels": labels(job_class), "annotations": annotations}, "spec": spec}


def pod(job_class: trial.JobClass, held: bool) -> Object:
    template = pod_template(job_class)
    if held:
        template["spec"]["schedulingGates"] = [{"name": "sweeper/hold"}]
    return identified({"apiVersion": "v1", "kind": "Pod", **template}, job_class)


def identified(item: Object, job_class: trial.JobClass) -> Object:
    """With the name, namespace and labels by which the client follows it."""
    metadata = item.get("metadata") or {}
    own = {"name": NAME_PLACEHOLDER, "labels": (metadata.get("labels") or {}) | labels(job_class)}
    return _namespaced({**item, "metadata": metadata | own})


def _node(node: Node) -> Object:
    offered = {"cpu": str(node.cpus), "memory": f"{node.memory_mb}Mi", "pods": str(max(110, node.cpus))}
    return _object("v1", "Node", node.name, status={"capacity": offered, "allocatable": offered})


def _slice(node: Node) -> Object:
    spec = {
        "driver": DRIVER,
        "nodeName": node.name,
        "pool": {"name": node.name, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"device-{number}"} for number in range(DEVICES_PER_NODE)],
    }
    return _object(RESOURCE_API, "ResourceSlice", node.name, spec=spec)
