from .base import Probe
from .counters import SchedulerCounters
from .host_cpu import HostCpu
from .roles import RoleCpu
from .series import PrometheusSeries
from .usage import DaemonUsage

# Probes pause and stop in the reverse of this order, so the last is charged with none of the others' readings.
PROBES: list[type[Probe]] = [DaemonUsage, PrometheusSeries, SchedulerCounters, RoleCpu, HostCpu]
