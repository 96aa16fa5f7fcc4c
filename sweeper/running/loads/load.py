from abc import ABC, abstractmethod
from typing import Any

from ..clusters.cluster import Cluster
from ..clusters.commands import Command
from .driver import Driver


class Load(ABC):
    def __init__(self, cluster: Cluster, driver: Driver) -> None:
        self._cluster, self._driver = cluster, driver

    @abstractmethod
    def prepare(self) -> Command:
        """Returns the command that loads the cluster."""

    @abstractmethod
    def collect(self, clock_offsets: list[float]) -> dict[str, Any]:
        """Returns the fields of the stored trial that hold what was measured."""

    @abstractmethod
    def salvage(self, clock_offsets: list[float]) -> None:
        """Writes down what is known of a failed trial's jobs."""
