"""The files, commands and token with which Spur is deployed. Nothing is started."""

import base64
import hmac
import json
import time
import tomllib
from types import SimpleNamespace

import pytest

from sweeper import scenarios
from sweeper.base.errors import UsageError
from sweeper.scenarios.sizing import size
from sweeper.schedulers.deployment import ClusterHost, ClusterSpec, Machine
from sweeper.schedulers.options import SchedulerOptions
from sweeper.schedulers.spur import Spur


def deploy(
    chosen=None,
    scenario="burst",
    resource="cpus",
    names=("a", "b"),
    prefix="127.0.0.",
    uid=1000,
    private=False,
    **options,
):
    """Host 1 has the address 127.0.0.1, the ports from 1000 and the folder /h1, and so on."""
    spur, chosen, (_, scenario) = Spur(SchedulerOptions(**options)), chosen or {}, scenarios.load(scenario)
    spur.check(scenario, chosen)
    hosts = []
    for at, name in enumerate(names, 1):
        machine = Machine(name, name, None, True, private, None, "ada", uid, "", "", "", 16, 1024, 0, 1024, "", "", {})
        ports = list(range(1000 * at, 1000 * at + spur.needs(at - 1, len(names), 10).ports))
        hosts.append(ClusterHost(machine, f"{prefix}{at}", ports, f"/long name/{at}", f"/h{at}", {}))
    nodes = spur.nodes([host.machine for host in hosts])
    workload = size(scenario, 10, nodes, resource, 0, 60)
    cluster = ClusterSpec(spur.services, hosts, nodes, None, "", chosen, workload, 10, 600)
    files = [{} for _ in hosts]
    for daemon in cluster.daemons:
        files[daemon.place.at] |= daemon.files
    return SimpleNamespace(**vars(spur.deploy(cluster)) | {"files": files}, daemons=cluster.daemons)


def config(deployment, name="spur.conf", host=0):
    return tomllib.loads(deployment.files[host][name])


def decode(part):
    return base64.urlsafe_b64decode(part + "==")


def test_the_controller_leads_before_an_agent_starts_on_each_host():
    controller, leadership, *agents = deploy().daemons
    assert " ".join(controller.argv) == "/h1/bin/spurctld -f /h1/spur.conf --state-dir /h1/state"
    assert (controller.place.at, controller.port, controller.place.service.role) == (0, 1000, "controller")
    assert leadership.place.service.finishes
    assert [(agent.place.at, agent.port) for agent in agents] == [(0, 1003), (1, 2000)]
    assert " ".join(agents[1].argv) == (
        "/long name/2/bin/spurd -f /long name/2/spurd.conf "
        "--controller http://127.0.0.1:1000 --listen 127.0.0.2:2000 --address 127.0.0.2"
    )


def test_slots_are_a_private_cpu_list_where_namespaces_are_allowed():
    deployment = deploy(private=True, slots=256)
    assert deployment.files[1]["cpus"] == "0-255\n"
    assert "/long name/2/cpus /sys/devices/system/cpu/online -- /long name/2/bin/spurd" in " ".join(
        deployment.daemons[-1].argv
    )
    assert deploy(slots=256).files[1]["cpus"] == "0-15\n"


@pytest.mark.parametrize(
    ("options", "slots"),
    [
        ({"plain_sleep_s": 0}, 1024),
        ({"plain_sleep_s": 0, "nodes": 2}, 64),
        ({}, 64),
        ({"runs_commands": True}, 16),
        ({"runs_commands": True, "is_local": True}, 64),
    ],
)
def test_jobs_that_only_sleep_get_more_slots_than_the_host_has_cpus(options, slots):
    assert deploy(private=True, **options).files[1]["cpus"] == f"0-{slots - 1}\n"


@pytest.mark.parametrize(("sleep_s", "slots"), [(0, 64), (1, 256), (5, 768)])
def test_the_default_slots_are_not_taken_for_the_limit_at_the_highest_rate_of_two_cpus(sleep_s, slots):
    assert SchedulerOptions(plain_sleep_s=sleep_s).slots_of(SimpleNamespace(cpus=2), 1) == slots


@pytest.mark.parametrize(("sleep_s", "slots"), [(0, 128), (1, 256)])
def test_a_search_for_the_capacity_has_slots_for_twice_the_highest_rate_of_two_cpus(sleep_s, slots):
    assert SchedulerOptions(plain_sleep_s=sleep_s, seeks_capacity=True).slots_of(SimpleNamespace(cpus=2), 1) == slots


def test_only_the_controllers_own_port_is_on_the_hosts_address():
    deployment = deploy(prefix="2001:db8::")
    found = config(deployment)
    assert found["controller"]["listen_addr"] == "[2001:db8::1]:1000"
    assert deployment.env["SPUR_CONTROLLER_ADDR"] == "http://[2001:db8::1]:1000"
    assert found["controller"]["raft_listen_addr"] == "127.0.0.1:1001"
    assert (found["metrics"], found["rest_api"]) == ({"listen_addr": "127.0.0.1:1002"}, {"enabled": False})
    assert "http://127.0.0.1:1002/metrics/rpc" in deployment.prometheus_url.split()


def test_no_daemon_can_check_for_updates():
    deployment = deploy()
    controller, _, *agents = deployment.daemons
    assert {each.env["HTTPS_PROXY"] for each in (controller, *agents)} == {"http://127.0.0.1:0"}
    assert config(deployment)["update"] == {"check_on_startup": False}


@pytest.mark.parametrize(("uid", "root_jobs"), [(1000, False), (0, True)])
def test_the_agents_require_the_controllers_key_and_only_root_may_run_root_jobs(uid, root_jobs):
    deployment = deploy(uid=uid)
    auth = config(deployment)["auth"]
    assert (auth["plugin"], auth["mode"], auth["allow_root_jobs"]) == ("jwt", "permissive", root_jobs)
    assert [config(deployment, "spurd.conf", host)["auth"] for host in (0, 1)] == [auth | {"mode": "required"}] * 2


def test_the_token_is_the_users_for_30_days_and_signed_with_the_clusters_key():
    deployment = deploy()
    token, key = deployment.env["SPUR_AUTH_TOKEN"], config(deployment)["auth"]["jwt_key"]
    header, body, signature = token.split(".")
    assert not set(token) & set("=+/") and json.loads(decode(header)) == {"alg": "HS256", "typ": "JWT"}
    assert decode(signature) == hmac.digest(key.encode(), f"{header}.{body}".encode(), "sha256")
    claims = json.loads(decode(body))
    assert claims.pop("exp") - claims["iat"] == 30 * 86400 and abs(claims.pop("iat") - time.time()) < 60
    assert claims == {"sub": "ada", "uid": 1000, "admin": True}


def test_each_cluster_has_its_own_secrets_which_are_masked_and_on_no_command_line():
    deployment = deploy()
    secrets = {deployment.env["SPUR_AUTH_TOKEN"], config(deployment)["auth"]["jwt_key"]}
    assert secrets <= set(deployment.secrets) and secrets.isdisjoint(deploy().secrets)
    commands = str([daemon.argv for daemon in deployment.daemons])
    assert not any(secret in commands for secret in secrets)


def test_the_config_has_what_the_scenario_needs():
    plain, mixed = config(deploy()), config(deploy(scenario="mixed", resource="devices"))
    tiers = [(each["name"], each["priority_tier"], each["default"]) for each in mixed["partitions"]]
    assert tiers[:2] == [("rank0", 1, True), ("rank1", 2, False)] and len(plain["partitions"]) == 1
    assert mixed["devices"]["gres"] == [{"name": "dev", "count": 8, "flags": ["count_only"]}] and "devices" not in plain
    assert plain["controller"]["terminal_job_retention_secs"] > 600  # No job is forgotten in the cluster's life.


def test_chosen_settings_are_typed_and_join_their_tables():
    found = config(deploy({"scheduler.most": "500", "scheduler.kind": "back fill", "controller.listen_addrs": "true"}))
    assert found["scheduler"] == {"most": 500, "kind": "back fill"}
    assert found["controller"]["listen_addrs"] is True and found["controller"]["listen_addr"] == "127.0.0.1:1000"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chosen": {"auth.jwt_key": "mine"}}, "auth.jwt_key cannot be changed"),
        ({"chosen": {"rest_api.enabled": "true"}}, "rest_api.enabled cannot be changed"),
        ({"chosen": {"controller": "{}"}}, "controller cannot be changed"),
        ({"chosen": {"cluster_name.first": "1"}}, "cluster_name is not a table"),
        ({"names": ("a", "a")}, "the same hostname"),
        ({"nodes": 1}, "some of the 2 hosts without a node"),
        ({"scenario": "mixed", "existing": True}, "takes no priority"),
    ],
)
def test_what_spur_cannot_do_is_refused(changes, message):
    with pytest.raises(UsageError, match=message):
        deploy(**changes)
