"""usage: python3 -m remote.clients.kubernetes.apply SETUP_JSON

Waits for the API server, then applies the cluster's objects in order.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

from ..base import CallFailed
from .api import Api, Object, Rejected

PATIENCE_S = 90


def _patiently(call: Callable[[], object], patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        try:
            call()
            return
        except CallFailed as error:
            # A kind is unknown, with a 404, until its definition has been established.
            invalid = isinstance(error, Rejected) and error.status in (400, 422)
            if invalid or time.monotonic() > deadline:
                sys.exit(f"ERROR: {error}")
            time.sleep(0.1)


def _apply(api: Api, item: Object, position: int) -> None:
    """Each object has a manager of its own, so that a later manifest adds to an earlier one's object."""
    path = f"{api.collection(item)}/{item['metadata']['name']}?fieldManager=sweeper-{position}&force=true"
    api.text("PATCH", path, json.dumps(item), "application/apply-patch+yaml")


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        setup = json.load(file)
    api = Api(setup["access"], setup["port"], PATIENCE_S)
    _patiently(partial(api.text, "GET", "/readyz"), PATIENCE_S)
    for position, item in enumerate(setup["objects"]):
        _patiently(partial(_apply, api, item, position), 20)
