"""libfaketime makes slurmctld's clock run fast, so that its limits and timers can stay as the site has them.

The nodes and the clients keep the real clock.
"""

import math

from ..deployment import Place
from ..programs import Packaged

# Real delays are multiplied too. At 300 times, a busy host's were enough to change backfill's decisions.
FASTEST = 60
LIBRARY = "faketime.preload"
PACKAGE = Packaged(
    "libfaketime",
    ("faketime",),
    {"faketime": ("faketime",)},
    files={LIBRARY: ("usr/lib/*/faketime/libfaketimeMT.so.1", "usr/*/*faketime/libfaketimeMT.so.1")},
)
LEAVES = ("/dev/shm/faketime_shm_{pid}", "/dev/shm/sem.faketime_sem_{pid}")
# These settings wait for something real. Each has its stock seconds.
TIMEOUTS = {"MessageTimeout": 10, "TCPTimeout": 2, "BatchStartTimeout": 10}
LONGEST_TIMEOUT_S = 30_000
# These options limit how long a pass may compute, which takes real time. Each has its stock value and its largest.
# bf_max_time is as long as bf_interval unless it is given.
BUDGETS = {"max_sched_time": (2, 300), "bf_max_time": (0, 3600), "bf_yield_interval": (2_000_000, 10_000_000)}


def environment(place: Place, speed: float) -> dict[str, str]:
    library = place.host.path(f"build/{place.cluster.layout.folder_of(LIBRARY)}/{LIBRARY}")
    return {
        "LD_PRELOAD": library,
        "FAKETIME": f"+0 x{speed:f}",
        "FAKETIME_CACHE_DURATION": "86400",
        "NO_FAKE_STAT": "1",
    }


def timeouts(options: dict[str, str], speed: float) -> dict[str, str]:
    """Nodes are not pinged either, since that would come round every few real seconds."""
    given = {key.lower(): int(value) for key, value in options.items() if value.isdecimal()}
    scaled = {key: math.ceil(given.get(key.lower(), stock_s) * speed) for key, stock_s in TIMEOUTS.items()}
    return {key: str(min(LONGEST_TIMEOUT_S, seconds)) for key, seconds in scaled.items()} | {"SlurmdTimeout": "0"}
