import json
import time
from collections.abc import Iterator, Mapping

from ...base import interrupts
from ...base.errors import SweeperError, UsageError
from ...hosts.host import Host
from ...remote import protocol
from ...scenarios.sizing import Workload
from ...schedulers.abilities import Attaches
from ...schedulers.base import Scheduler
from ...schedulers.deployment import Deployment
from ..loads.driver import Driver
from .cluster import Cluster

ROOM_INTERVAL_S = 5
TIMEOUT_S = 120
MARK = "sweeper-environment"
# The command goes through stdin, since tcsh takes no other flag beside -l.
PRINT_LOGIN_ENVIRONMENT = f'echo "echo {MARK}; exec /usr/bin/env -0" | "${{SHELL:-/bin/sh}}" -l 2>/dev/null'


class Existing(Cluster):
    def install(self) -> None:
        """The account has the scheduler's tools already."""

    def start(self, tier: int, workloads: Mapping[int, Workload], version: str) -> None:
        self.deployment = attach(self.plan.scheduler, self.fleet.hosts[0])
        self._write(self.fleet.hosts[0], {}, [])

    def admit(self, driver: Driver, is_first: bool) -> None:
        """The largest tier is refused before a small one loads the cluster. Later, ended jobs may be in the way."""
        needed = max(driver.workload.jobs, *self.plan.tiers) if is_first else driver.workload.jobs
        deadline = time.monotonic() + driver.workload.timeout_s
        while (room := driver.room()) is not None and room < needed:
            if is_first:
                raise UsageError(does_not_fit(needed, room))
            if time.monotonic() > deadline:
                raise SweeperError(does_not_fit(needed, room))
            self.progress.show("waiting for the cluster to forget ended jobs")
            interrupts.sleep(ROOM_INTERVAL_S)
        driver.cancel_after_trial()


def attach(scheduler: Scheduler, host: Host) -> Deployment:
    """Returns how to reach the cluster, by the first of the account's environments that has the scheduler's tools."""
    assert isinstance(scheduler, Attaches)
    program = scheduler.client_program
    for account in _environments(host, scheduler.options.is_local):
        if host.run_alone(["/bin/sh", "-c", 'command -v "$0"', program], account, TIMEOUT_S)[0] == 0:
            deployment = scheduler.attach(account)
            deployment.env.update({name: account[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in account})
            return deployment
    raise SweeperError(f"{host.name}: {program} is not on the account's PATH, even in a login shell; add it there")


def survey(deployment: Deployment, host: Host) -> protocol.Survey:
    env = host.machine.base_environment() | deployment.env | {"PYTHONPATH": host.short_path}
    argv = host.module_argv("remote.clients.survey", json.dumps(deployment.client))
    status, output = host.run_alone(argv, env, TIMEOUT_S)
    if status != 0:
        reason = output.strip() or f"no answer within {TIMEOUT_S} s"
        raise SweeperError(f"{host.name}: the cluster would take no jobs: {reason}")
    return protocol.Survey(*json.loads(output.splitlines()[-1]))


def does_not_fit(tier: int, room: int) -> str:
    return f"tier {tier:,} does not fit: the cluster's job limit leaves room for {room:,} more"


def _environments(host: Host, is_local: bool) -> Iterator[dict[str, str]]:
    """On this machine the shell that started sweeper comes first, since its user may have chosen a cluster in it."""
    session = host.machine.environment
    if is_local:
        yield session
    status, output = host.run_alone(["/bin/sh", "-c", PRINT_LOGIN_ENVIRONMENT], session, TIMEOUT_S)
    if status is None:
        raise SweeperError(f"{host.name}: the account's login shell did not start within {TIMEOUT_S} s")
    entries = output.partition(f"{MARK}\n")[2].split("\0")
    yield dict(entry.split("=", 1) for entry in entries if "=" in entry)
    yield session
