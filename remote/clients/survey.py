"""usage: python3 -m remote.clients.survey CLIENT_JSON

Prints what a running cluster is, as JSON, or why it would take no jobs. Submits nothing.
"""

import json
import sys

from ..spec import Spec, TrialFailed
from . import connect
from .base import CallFailed

CALL_TIMEOUT_S = 30


if __name__ == "__main__":
    client = json.loads(sys.argv[1])
    no_trial = Spec("", client, "sweeper", 0, 0, 1, 1, CALL_TIMEOUT_S, True, [], [], [], [], {}, None, [])
    try:
        print(json.dumps(connect(no_trial).survey()))
    except (CallFailed, TrialFailed) as error:
        sys.exit(" ".join(str(error).split()))
