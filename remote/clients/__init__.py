"""How to talk to each scheduler. A client makes calls and reads replies; the driver times them."""

from __future__ import annotations

import importlib

from ..spec import Spec
from .base import Client


def connect(spec: Spec) -> Client:
    module = importlib.import_module("." + spec.client["kind"], __name__)
    client: Client = module.CLIENT(spec)
    return client
