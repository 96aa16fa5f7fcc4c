from __future__ import annotations

import threading
import time
from collections.abc import Callable

from ..base import CallFailed
from .api import Api, Object, Rejected

GONE = 410


class Watch:
    """A watch calls `on_change(object, deleted)` until the trial ends. It resumes if closed, and relists if expired."""

    def __init__(self, api: Api, path: str, on_change: Callable[[Object, bool], None]) -> None:
        self.error: CallFailed | None = None
        self._api, self._path, self._on_change = api, path, on_change
        self._present: dict[str, Object] = {}
        self._version: str | None = self._list()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        while True:
            try:
                self._watch()
            except CallFailed as error:
                if isinstance(error, Rejected) and error.status == GONE:
                    self._version = None
                else:
                    self.error = error
                    time.sleep(0.2)

    def _watch(self) -> None:
        self._version = self._version or self._list()
        self.error = None
        for event in self._api.watch(self._path, self._version):
            item = event["object"]
            if event["type"] == "ERROR":
                raise Rejected(item.get("code", 500), item.get("message", "the watch failed"))
            self._version = item["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._note(item, event["type"] == "DELETED")

    def _list(self) -> str:
        items, version = self._api.list_all(self._path)
        for name in self._present.keys() - {item["metadata"]["name"] for item in items}:
            self._note(self._present[name], True)
        for item in items:
            self._note(item, False)
        return version

    def _note(self, item: Object, deleted: bool) -> None:
        metadata = item["metadata"]
        if deleted:
            self._present.pop(metadata["name"], None)
        else:
            self._present[metadata["name"]] = {"metadata": {key: metadata.get(key, {}) for key in ("name", "labels")}}
        self._on_change(item, deleted)
