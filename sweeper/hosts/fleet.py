"""A fleet connects to the hosts of a sweep, leases them, reconnects to them and lets them go."""

import contextlib
import getpass
import os
import secrets
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..base import Say, concurrency, interrupts
from ..base.errors import ConnectionLost, SweeperError, UsageError, suggestion
from ..base.options import HostOptions
from ..remote import protocol
from ..ssh.connection import Dialer
from ..ssh.target import Resolver, Target
from . import sandbox
from .host import Host

R = TypeVar("R")

RECONNECT_PATIENCE_S = 60


class Fleet:
    def __init__(self, options: HostOptions, targets: list[Target], say: Say) -> None:
        self.hosts: list[Host] = []
        self.targets = targets
        self.kept = self.was_examined = False
        self.is_private = False  # A private fleet's clusters and their clients are in a network of their own.
        self.options, self._say = options, say
        self._python = options.python or ("python3" if options.hosts else sys.executable)
        self._dialer = Dialer(quiet_proxies=options.redact_hosts)
        self._id = secrets.token_hex(8)

    @property
    def node_hosts(self) -> list[Host]:
        return [host for host in self.hosts if host.index < max(1, len(self.options.hosts))]

    @property
    def submit_hosts(self) -> list[Host]:
        named = self.options.all_hosts
        return [host for host in self.hosts if named and named[host.index] in self.options.submit_hosts]

    def each(self, task: Callable[[Host], R], meanwhile: Callable[[], None] = lambda: None) -> list[R]:
        return concurrency.each(task, self.hosts, meanwhile)

    def each_with_hooks(self, task: Callable[[Host], R]) -> list[R]:
        """Runs a task that runs the user's hooks. An earlier interrupt lets them run, and a new one stops them."""
        was_interrupted = interrupts.is_requested()

        def stop_hooks() -> None:
            self.each(lambda host: host.session.stop_hooks())

        def heed_interrupt() -> None:
            if interrupts.is_requested() and not was_interrupted:
                stop_hooks()

        try:
            return self.each(task, heed_interrupt)
        except KeyboardInterrupt:
            stop_hooks()
            raise

    def connect(self) -> dict[str, SweeperError]:
        """Connects to as many hosts as it can, and returns what went wrong with each of the others."""
        attempts = concurrency.attempt_each(self._connect_one, range(len(self.targets)), interrupts.check)
        self.hosts = [attempt.result() for attempt in attempts if not attempt.exception()]
        failures = {}
        for target, attempt in zip(self.targets, attempts, strict=True):
            try:
                attempt.result()
            except SweeperError as error:
                failures[target.name] = error
        return failures

    def lease(self, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        if not patience_s:
            self.each(lambda host: self._lease_one(host, deadline))
            return
        # All sweeps lease in one order, so that two that wait cannot each hold what the other needs.
        for host in sorted(self.hosts, key=lambda host: host.machine.id):
            self._lease_one(host, deadline)

    def describe_lease(self, holder: protocol.Holder) -> str:
        text = f"leased by {'another sweep' if self.options.redact_hosts else holder.who}"
        for moment, words in ((holder.since, "since"), (holder.kept_until, "for a kept cluster until")):
            if moment:
                text += f" {words} {time.strftime('%Y-%m-%d %H:%M', time.localtime(moment))}"
        return text

    def port_range(self, host: Host) -> tuple[int, int]:
        """Hosts that are one machine under several names must not be handed the same port."""
        low, high = self.options.ports
        names = [each.index for each in self.hosts if each.machine.id == host.machine.id]
        share = (high - low + 1) // len(names)
        low += share * names.index(host.index)
        return low, low + share - 1

    def clock_offsets(self) -> list[float]:
        """Returns each host's clock minus the first host's."""
        offsets = self.each(Host.clock_offset) if len(self.hosts) > 1 else [0.0]
        return [offset - offsets[0] for offset in offsets]

    @property
    def uploaded_mb(self) -> float:
        return sum(host.uploaded_mb for host in self.hosts)

    @property
    def is_whole(self) -> bool:
        return len(self.hosts) == len(self.targets) and not any(host.session.lost for host in self.hosts)

    def reconnect(self) -> None:
        """Replaces the sessions that were lost. The others keep their leases meanwhile."""
        deadline = time.monotonic() + RECONNECT_PATIENCE_S
        self.hosts = self.each(lambda host: self._reconnect_one(host, deadline), interrupts.check)

    def close(self) -> None:
        with interrupts.deferred():
            self.each(lambda host: host.session.close(wait=not self.kept))
            self._dialer.close()

    def _connect_one(self, index: int) -> Host:
        host = Host(index, self.targets[index], self._dialer, self._python, self._say)
        machine, chosen = host.machine, self.options.address
        if not self.options.hosts:  # The private sshd starts with nothing; the user's shell is the login.
            machine.environment.update(os.environ)
        if len(self.targets) > 1:
            host.address = machine.ssh_address or host.target.hostname
        elif (machine.hostname_address or "").startswith("127."):
            host.address = str(machine.hostname_address)
        host.address = chosen.get(host.name) or chosen.get(host.target.name_without_port) or host.address
        return host

    def _reconnect_one(self, old: Host, deadline: float) -> Host:
        if not old.session.lost:
            return old
        old.session.close(wait=False)
        while True:
            try:
                with contextlib.ExitStack() as undo:
                    host = self._connect_one(old.index)
                    undo.callback(host.session.close)
                    self._lease_one(host, max(deadline, time.monotonic() + self.options.wait))
                    host.open(self.options.remote_dir, self.is_private)
                    undo.pop_all()
                    return host
            except ConnectionLost as error:
                if time.monotonic() > deadline:
                    raise SweeperError(f"gave up reconnecting after {RECONNECT_PATIENCE_S} s: {error}") from error
                interrupts.sleep(2)

    def _lease_one(self, host: Host, deadline: float) -> None:
        who = "a redacted user" if self.options.redact_hosts else f"{local_user()}@{socket.gethostname()}"
        announced = False
        while other := host.agent.take_lease(self._id, host.index, f"{who} (pid {os.getpid()})"):
            if time.monotonic() >= deadline:
                remedy = "`sweeper clean` ends it" if other.kept_until else "pass --wait SECONDS to wait for it"
                raise SweeperError(f"{host.name} is {self.describe_lease(other)}; {remedy}")
            if not announced:
                self._say(f"{host.name} is {self.describe_lease(other)}; waiting")
                announced = True
            interrupts.sleep(1)


@contextlib.contextmanager
def assemble(options: HostOptions, say: Say, most_hosts: int | None = None) -> Iterator[Fleet]:
    """Yields the hosts that the options name, or this machine, as a fleet that is not yet connected."""
    names = [form for host in options.all_hosts for form in (str(host), host.name)] or ["localhost"]
    for name in options.address:
        if name not in names:
            raise UsageError(f"--address: {name} is not one of the hosts{suggestion(name, names)}")
    if options.submit_hosts and not options.hosts:
        raise UsageError("--submit-hosts needs --hosts")
    with contextlib.ExitStack() as stack:
        if options.hosts:
            resolver = Resolver(options.ssh_config, options.identity, options.accept_new_host_keys, options.ssh_client)
            targets = concurrency.each(resolver.resolve, options.all_hosts[:most_hosts])
        else:
            targets = [stack.enter_context(sandbox.private_server(say, options.ssh_client))]
        fleet = Fleet(options, targets, say)
        stack.callback(fleet.close)
        yield fleet


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())
