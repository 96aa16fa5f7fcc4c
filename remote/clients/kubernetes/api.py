from __future__ import annotations

import http.client
import json
import ssl
import time
from collections import deque
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from ..base import CallFailed

Object = dict[str, Any]

PAGE_SIZE = 500
WATCH_S = 300
# The API server closes a connection that has been idle for 90 s.
LONGEST_IDLE_S = 60


class Rejected(CallFailed):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, access: dict[str, Any], port: int, timeout: float) -> None:
        self._port, self._timeout = port, timeout
        self._tls = ssl.create_default_context(cafile=access["ca"])
        self._tls.load_cert_chain(access["certificate"], access["key"])
        self._idle: deque[tuple[http.client.HTTPSConnection, float]] = deque()  # Each has the time of its last use.
        self._resources: dict[tuple[str, str], Object] = {}

    def text(self, method: str, path: str, body: str | None = None, media: str = "application/json") -> str:
        deadline = time.monotonic() + self._timeout
        while True:
            reply, text = self._exchange(method, path, body, media)
            # A 429 means that the request was not carried out, so even a create may be sent again.
            if reply.status != 429 or time.monotonic() > deadline:
                break
            pause = reply.getheader("Retry-After", "")
            time.sleep(int(pause) if pause.isdigit() else 1)
        if reply.status >= 300:
            raise Rejected(reply.status, f"{method} {path} got {reply.status}: {_reason(text)}")
        return text

    def get(self, path: str) -> Object:
        return dict(json.loads(self.text("GET", path)))

    def collection(self, item: Object) -> str:
        """A collection is the path that objects of one kind and namespace live under."""
        version, kind = item["apiVersion"], item["kind"]
        base = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, kind) not in self._resources:
            for resource in self.get(base)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[version, resource["kind"]] = resource
        if (version, kind) not in self._resources:
            raise Rejected(404, f"the API server knows no {kind} in {version}")
        resource = self._resources[version, kind]
        namespace = f"/namespaces/{item['metadata'].get('namespace', 'default')}" if resource["namespaced"] else ""
        return f"{base}{namespace}/{resource['name']}"

    def list_all(self, path: str) -> tuple[list[Object], str]:
        """The result is every page's items, and the version to watch from."""
        items: list[Object] = []
        query: dict[str, object] = {"limit": PAGE_SIZE}
        while True:
            page = self.get(f"{path}?{urlencode(query)}")
            items += page["items"]
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]

    def watch(self, path: str, version: str) -> Iterator[Object]:
        query = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_S}
        connection = self.connect(WATCH_S + self._timeout)
        try:
            connection.request("GET", f"{path}?{urlencode(query)}")
            reply = connection.getresponse()
            if reply.status != 200:
                raise Rejected(reply.status, f"watching {path} got {reply.status}")
            rest = b""
            while chunk := reply.read1(1 << 18):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from map(json.loads, lines)
        except (OSError, http.client.HTTPException) as error:
            raise CallFailed(f"watching {path}: {error}") from error
        finally:
            connection.close()

    def connect(self, timeout: float) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self._port, timeout=timeout, context=self._tls)

    def _exchange(self, method: str, path: str, body: str | None, media: str) -> tuple[http.client.HTTPResponse, str]:
        connection = self._idle_connection()
        try:
            connection.request(method, path, body and body.encode(), {"Content-Type": media})
            reply = connection.getresponse()
            text = reply.read().decode()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise CallFailed(f"{method} {path}: {error}") from error
        self._idle.append((connection, time.monotonic()))
        return reply, text

    def _idle_connection(self) -> http.client.HTTPSConnection:
        try:
            connection, since = self._idle.pop()
        except IndexError:
            return self.connect(self._timeout)
        if time.monotonic() - since > LONGEST_IDLE_S:
            connection.close()  # The next request opens the connection again.
        return connection


def _reason(text: str) -> str:
    try:
        return str(json.loads(text)["message"])
    except (ValueError, KeyError, TypeError):
        return text.strip()[-400:]
