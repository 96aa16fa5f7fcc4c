"""A real control plane, with kwok for kubelets."""

import csv
import re
import signal
import socket
import ssl
import urllib.request

import pytest

from sweeper.remote import prometheus

from ..rigs.program import TOOLS

RUN = ("run", "--build", TOOLS / "kubernetes")


def test_burst_accounts_for_every_pod_and_a_throttle_is_a_regression(sweeper):
    throttle = ("--candidate-set", "kube-scheduler.kube-api-qps=2", "--gate", "E2E_TPUT_JPS", "--fail-on-regression")
    load = "--scenario", "burst", "--tiers", "30", "--nodes", "5"
    run = sweeper(*RUN, *load, "--budget", "10m", *throttle).exits(1, patience_s=900)
    found = run.metrics
    assert found["COMPLETED"] == found["SUBMITJOB_RPC_COUNT_DELTA"] == found["SCHED_CYCLES"] == 30
    milestones = [found[f"MILESTONE_{name}_S"] for name in ("CREATED", "SCHEDULED", "READY", "FINISHED")]
    assert milestones == sorted(milestones)
    assert "5 nodes are simulated" in run.stdout and "kube-scheduler.kube-api-burst" in run.stdout
    assert re.search(r"Kubernetes v1\.\d+.*etcd.*kwok", run.results["builds"][0]["version"])
    waits = "".join(path.read_text() for path in run.out.rglob("waits.folded"))
    assert re.search(r"^peer;controller;kube-scheduler;.*flowcontrol", waits, re.MULTILINE)
    assert "while slots stand idle" in run.stdout and "look at the settings that differ" in run.stdout
    assert not any("PRIVATE KEY" in path.read_text() for path in run.out.rglob("*.*"))


def test_checkup_plays_the_paths_that_pods_have_and_the_servers_profile_themselves(sweeper):
    # Go samples every 10 ms of CPU time, which is about what the scheduler spends on ten pods.
    run = sweeper(*RUN, "--tiers", "300", "--nodes", "5", "--scenario", "checkup", "--profile").exits(0, patience_s=600)
    assert run.metrics["PATH_INGEST_UNITS"] == 2000 and "These paths were left out: steps" in run.stdout
    folded = "".join(path.read_text() for path in run.out.rglob("controller.folded"))
    assert re.search(r"^kube-scheduler;.*k8s.io/kubernetes/pkg/scheduler", folded, re.MULTILINE)


def test_pods_of_drawn_lengths_while_an_ordinary_user_keeps_asking(sweeper, tmp_path):
    (tmp_path / "own.toml").write_text("""queries = { queue = 5, nodes = 5, job = 5 }
        classes.job = { share = 1, run_s = { choices = [0.1, 3] }, cpus = { uniform = [1, 4] }, memory_mb = 64 }
        phases = [{ name = "go", action = "submit", milestones = ["finished"] }]""")
    run = sweeper(*RUN, "--tiers", "10", "--nodes", "2", "--scenario", "own.toml").exits(0)
    lengths = [float(job["end_s"]) - float(job["start_s"]) for job in csv.DictReader(run.file("jobs.csv").open())]
    assert {length > 2.5 for length in lengths} == {True, False}
    for kind in ("QUEUE", "NODES", "JOB"):
        assert run.metrics[f"QUERY_{kind}_FAILED"] == 0 < run.metrics[f"QUERY_{kind}_COUNT"]


def test_cancel(sweeper):
    run = sweeper(*RUN, "--tiers", "30", "--nodes", "2", "--slots", "5", "--scenario", "cancel").exits(0)
    found, cancel = run.metrics, run.trials[0]["timeline"][-1]
    # Pods are deleted one by one, so more may start in the room that the first ones leave.
    starts = [float(job["start_s"]) for job in csv.DictReader(run.file("jobs.csv").open()) if job["start_s"]]
    assert sum(start <= cancel["began_s"] + 0.001 for start in starts) == 10
    assert (found["CANCELLED"], found["SAMPLED"]) == (30, len(starts))
    assert found["MILESTONE_FULL_S"] < found["MILESTONE_DELETED_S"]


def test_mixed(sweeper):
    found = sweeper(*RUN, "--tiers", "40", "--nodes", "1", "--scenario", "mixed").exits(0).metrics
    assert found["COMPLETED"] == 40 and found["CLASS_LARGE_RUN_P50_S"] == pytest.approx(2, abs=0.5)


def test_fill_churn_uses_device_claims(sweeper):
    found = sweeper(*RUN, "--tiers", "1", "--nodes", "5", "--scenario", "fill-churn").exits(0).metrics
    assert (found["CAPACITY"], found["CLASS_FILL_PEAK_CAPACITY_PCT"], found["CLASS_CHURN_COUNT"]) == (40, 90, 40)
    assert found["RPC_POST_RESOURCECLAIMS_COUNT"] == 76 and found["CLASS_CHURN_PEAK_CAPACITY_PCT"] <= 10


def test_a_builds_own_controller_gets_its_manifests_and_objects(sweeper, tmp_path):
    """The Job controller stands in for an operator: a suspended Job is held."""
    (tmp_path / "build").mkdir()
    for program in (TOOLS / "kubernetes").iterdir():
        (tmp_path / "build" / program.name).symlink_to(program)
    (tmp_path / "build/operator").write_text('#!/bin/sh\necho "$@"; exec sleep 300\n')
    (tmp_path / "build/own.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: own}}")
    (tmp_path / "job.j2").write_text(
        "{apiVersion: batch/v1, kind: Job, spec: {suspend: {{ held | tojson }}, template: {{ pod | tojson }} }}"
    )
    (tmp_path / "sweeper.toml").write_text(
        '[schedulers.kubernetes.controller]\nbinary = "operator"\narguments = "--nodes {{ nodes }}"\n'
        'build_manifests = ["*.yaml"]\nobject = "job.j2"\nrelease = { spec = { suspend = false } }'
    )
    run = sweeper("run", "--build", "build", "--tiers", "10", "--nodes", "2", "--set", "operator.v=3").exits(0)
    assert (
        run.metrics["COMPLETED"] == run.metrics["RPC_POST_JOBS_COUNT"] == 10 and run.metrics["ADMITTED_WAIT_MAX_S"] > 0
    )
    assert run.file("host-1/operator.log").read_text() == "--nodes 2 --v=3\n"


def test_no_port_answers_a_caller_without_the_certificate(sweeper, remote_dir):
    run = sweeper(*RUN, "--tiers", "1", "--nodes", "1", "--sleep", "300").until("waiting")
    (flags,) = remote_dir.glob("sweeper-run-*/cluster-*/flags.txt")
    ports = set(re.findall(r"(?:secure-port=|-urls=https://127.0.0.1:)(\d+)", flags.read_text()))
    tls = ssl.create_default_context(cafile=flags.with_name("pki") / "ca.crt")
    assert len(ports) == 4
    for port in ports:
        try:
            with tls.wrap_socket(
                socket.create_connection(("127.0.0.1", int(port))), server_hostname="127.0.0.1"
            ) as peer:
                peer.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
                assert peer.recv(100).split()[1] in (b"401", b"403")
        except (ssl.SSLError, ConnectionError) as error:
            assert not isinstance(error, ssl.SSLCertVerificationError | ConnectionRefusedError)
    run.signal(signal.SIGINT).exits(130)


def test_a_scheduler_config_is_not_reported_with_rates_that_it_overrides(sweeper, tmp_path):
    (tmp_path / "own.yaml").write_text(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
        "clientConnection: {kubeconfig: kubeconfig}"
    )
    options = (*RUN, "--tiers", "2", "--nodes", "1", "--set", f"kube-scheduler.config={tmp_path}/own.yaml")
    assert "kube-api-qps is ignored" in sweeper(*options, "--set", "kube-scheduler.kube-api-qps=5").exits(2).stderr
    run = sweeper(*options).exits(0)
    assert "kube-scheduler.kube-api" not in run.stdout and "clientConnection.qps" in run.stdout


def test_devices_on_an_older_release_are_refused_before_anything_starts(sweeper, tmp_path):
    (tmp_path / "old").mkdir()
    for program in (TOOLS / "kubernetes").iterdir():
        (tmp_path / "old" / program.name).write_text("#!/bin/sh\necho Kubernetes v1.33.4\n")
    run = sweeper("run", "--build", "old", "--tiers", "1", "--scenario", "fill-churn").exits(3)
    assert "devices need Kubernetes 1.34" in run.stderr and not (run.out / "results.json").exists()
    sweeper("doctor", "--build", "old").exits(0)


def test_the_load_is_queued_as_an_ordinary_users(sweeper, remote_dir):
    run = sweeper(*RUN, "--tiers", "5", "--nodes", "1", "--sleep", "300").until("waiting")
    (folder,) = remote_dir.glob("sweeper-run-*/cluster-*")
    tls = ssl.create_default_context(cafile=folder / "pki/ca.crt")
    tls.load_cert_chain(folder / "pki/tls.crt", folder / "pki/tls.key")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    with opener.open(re.search(r"https://\S+", (folder / "kubeconfig").read_text())[0] + "/metrics") as reply:
        metrics = reply.read().decode()
    run.signal(signal.SIGINT).exits(130)
    queued = prometheus.total(metrics, 'apiserver_flowcontrol_dispatched_requests_total{flow_schema="global-default"}')
    assert queued == 10  # Five pods, each created and released.
