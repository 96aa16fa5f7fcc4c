"""The small groups of settings that the parts of a sweep are handed. Each field is a key of sweeper.toml."""

from typing import Literal

from pydantic import Field

from . import values
from .validation import Strict


class HostOptions(Strict):
    """Which hosts, and how to reach and use them."""

    hosts: values.Hosts = []
    submit_hosts: values.Hosts = []
    ssh_config: values.ExistingFile | None = None
    ssh_client: Literal["auto", "paramiko", "openssh"] = "auto"
    identity: values.ExistingFile | None = None
    accept_new_host_keys: bool = False
    remote_dir: str | None = None
    python: str | None = None
    address: values.SchedulerSettings = {}
    # Below Linux's ephemeral range, where the clients' own sockets would collide with a daemon's.
    ports: values.PortRange = (20000, 32000)
    wait: float = Field(default=0, ge=0)
    redact_hosts: bool = False

    @property
    def all_hosts(self) -> list[values.HostName]:
        """Those of the cluster, then those that only submit."""
        return list(dict.fromkeys(self.hosts + self.submit_hosts))


class LoadOptions(Strict):
    """How a trial loads its cluster, and how it watches it."""

    parallel: int = Field(default=32, ge=1, le=512)
    sleep: float = Field(default=0, ge=0)
    timeout: float | None = Field(default=None, gt=0)
    call_timeout: float = Field(default=60, gt=0)
    settle: float = Field(default=2, ge=0)
    interval: float = Field(default=1, ge=0.05)
    prometheus_url: str | None = Field(default=None, pattern=r"^https?://")
    prometheus_series: values.Selectors = []


class FailureOptions(Strict):
    """What a sweep does after a failed trial."""

    keep_going: bool = False
    keep_cluster: float | None = Field(default=None, gt=0)


class GitHubOptions(Strict):
    """Where builds named `pr:` and `release:` come from."""

    repo: str | None = Field(default=None, pattern=r"^[\w.-]+/[\w.-]+$")
    workflow: str = "ci.yml"
    artifact: str = "*"
    asset: str = "*.tar.gz"


class SourceOptions(GitHubOptions):
    """Where builds come from, and how those named `git:` are made."""

    build_command: str | None = None
    build_timeout: values.Duration = 2 * 3600
