"""The commands, files and objects with which Kubernetes is deployed. Nothing is started."""

import json
from types import SimpleNamespace

import pytest
from cryptography import x509

from sweeper import scenarios
from sweeper.base.errors import UsageError
from sweeper.scenarios.sizing import size
from sweeper.schedulers.deployment import ClusterHost, ClusterSpec, Machine
from sweeper.schedulers.kubernetes import Kubernetes
from sweeper.schedulers.options import SchedulerOptions


def deploy(chosen=None, scenario="burst", resource="cpus", **options):
    kubernetes = Kubernetes(SchedulerOptions(**options))
    machine = Machine("a", "a", None, True, True, None, "ada", 1000, "", "", "", 16, 1024, 0, 1024, "python3", "", {})
    host = ClusterHost(machine, "127.0.0.1", list(range(1000, 1008)), "/long name", "/h", {})
    nodes = kubernetes.nodes([machine])
    workload = size(scenarios.load(scenario)[1], 10, nodes, resource, 0, 60)
    cluster = ClusterSpec(kubernetes.services, [host], nodes, None, "", chosen or {}, workload, 10, 600)
    return SimpleNamespace(**vars(kubernetes.deploy(cluster)), daemons=cluster.daemons)


def test_flags_are_passed_as_they_are_written_and_a_setting_replaces_one():
    argv = {daemon.name: set(daemon.argv) for daemon in deploy({"kwok.v": "INFO"}).daemons}
    assert {"--listen-client-urls=https://127.0.0.1:1000", "--peer-client-cert-auth=true"} < argv["etcd"]
    assert {"--anonymous-auth=false", "--client-ca-file=/h/pki/ca.crt", "--secure-port=1002"} < argv["kube-apiserver"]
    assert {"--authorization-always-allow-paths=", "--secure-port=1003"} < argv["kube-scheduler"]
    assert argv["kwok"] & {"--v=INFO", "--v=WARN"} == {"--v=INFO"}


def test_each_cluster_has_its_own_authority_and_one_administrator():
    (files,), (others,) = deploy().files, deploy().files
    authority, identity = (x509.load_pem_x509_certificate(files[f"pki/{name}.crt"].encode()) for name in ("ca", "tls"))
    identity.verify_directly_issued_by(authority)
    assert {"CN=sweeper", "O=system:masters"} <= set(identity.subject.rfc4514_string().split(","))
    assert [name for name, text in files.items() if "PRIVATE KEY" in text] == [
        "pki/tls.key",
        "pki/submitter.key",
        "pki/accounts.key",
    ]
    assert files["pki/ca.crt"] != others["pki/ca.crt"] and files["pki/tls.key"] != files["pki/accounts.key"]


def test_nodes_offer_devices_and_pods_claim_them():
    deployment = deploy(scenario="fill-churn", resource="devices", nodes=2, slots=200)
    made = {
        (item["kind"], item["metadata"]["name"]): item
        for item in json.loads(deployment.files[0]["setup.json"])["objects"]
    }
    offered = {"cpu": "200", "memory": "262144Mi", "pods": "200"}
    assert made["Node", "node-2"]["status"] == {"capacity": offered, "allocatable": offered}
    assert len(made["ResourceSlice", "node-2"]["spec"]["devices"]) == 8
    held, free = deployment.client["objects"]["churn"].values()
    assert held["spec"].pop("schedulingGates") and held == free
    claims = made["ResourceClaimTemplate", free["spec"]["resourceClaims"][0]["resourceClaimTemplateName"]]
    assert claims["metadata"]["namespace"] == free["metadata"]["namespace"] == "sweeper"
    assert made["PriorityClass", free["spec"]["priorityClassName"]]["preemptionPolicy"] == "Never"


def test_a_setting_of_a_component_that_will_not_run_is_refused():
    chosen, burst = {"kube-controller-manager.kube-api-qps": "5"}, scenarios.load("burst")[1]
    Kubernetes(SchedulerOptions(capacity="devices")).check(burst, chosen)
    with pytest.raises(UsageError, match="would have no effect"):
        Kubernetes(SchedulerOptions()).check(burst, chosen)
