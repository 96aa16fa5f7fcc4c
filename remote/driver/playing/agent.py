"""The driver's input is a socket to its host's agent. Each request and each answer is a line of JSON."""

import json
import os
import stat
from typing import Any

from ...spec import TrialFailed

SOCKET = 0


def is_there() -> bool:
    """A driver that is run by hand has no agent."""
    return stat.S_ISSOCK(os.fstat(SOCKET).st_mode)


def ask(**request: object) -> Any:
    os.write(SOCKET, json.dumps(request).encode() + b"\n")
    if not (answer := os.read(SOCKET, 4096)):
        raise TrialFailed("the agent ended while the driver waited for it")
    return json.loads(answer)
