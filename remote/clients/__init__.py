"""A client makes one scheduler's calls and reads its replies. The driver times them."""

import importlib

from ..spec import Spec
from .base import Client


def connect(spec: Spec) -> Client:
    module = importlib.import_module("." + spec.client["kind"], __name__)
    client: Client = module.CLIENT(spec)
    return client
