"""Faults that a real API server seldom shows on demand, from a stand-in."""

import contextlib
import json
import ssl
import threading

from sweeper.remote.clients.kubernetes.api import Api
from sweeper.remote.clients.kubernetes.watch import Watch

from sweeper.schedulers.deployment import ClusterHost
from sweeper.schedulers.kubernetes import credentials

from ....rigs.program import wait_until
from ....rigs.web import serving


@contextlib.contextmanager
def scripted(folder, replies):
    (folder / "pki").mkdir()
    for name, text in credentials.files(ClusterHost(None, "", [], "", "", {}), 0).items():
        (folder / name).write_text(text)
    access = {"ca": folder / "pki/ca.crt", "certificate": folder / "pki/tls.crt", "key": folder / "pki/tls.key"}
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(access["certificate"], access["key"])
    with serving(lambda _: replies.pop(0) if replies else threading.Event().wait(), tls) as server:
        server.block_on_close = False
        yield Api(access, server.server_port, 5), server


def pod(name, version):
    return {"metadata": {"name": name, "resourceVersion": version}}


def test_a_429_is_sent_again_on_the_same_connection(tmp_path):
    with scripted(tmp_path, [(429, {"Retry-After": 0}, {}), (201, {}, b"made")]) as (api, server):
        assert api.text("POST", "/pods", "{}") == "made"
    assert len(server.requests) == 2 and len({client for *_, client in server.requests}) == 1


def test_a_watch_survives_paging_closing_and_expiry(tmp_path):
    replies = [
        {"items": [pod("a", "1")], "metadata": {"continue": "next"}},
        {"items": [pod("b", "2")], "metadata": {"resourceVersion": "2"}},
        json.dumps({"type": "ADDED", "object": pod("c", "3")}).encode() + b"\n",
        json.dumps({"type": "ERROR", "object": {"code": 410}}).encode() + b"\n",
        {"items": [pod("a", "1"), pod("c", "3")], "metadata": {"resourceVersion": "9"}},
    ]
    seen = []
    with scripted(tmp_path, [(200, {}, reply) for reply in replies]) as (api, server):
        Watch(api, "/pods", lambda item, deleted: seen.append("-" * deleted + item["metadata"]["name"]))
        wait_until(lambda: len(server.requests) == 6)
    assert seen == ["a", "b", "c", "-b", "a", "c"]
    paths = [path for _, path, *_ in server.requests]
    assert "continue=next" in paths[1] and "resourceVersion=3" in paths[3] and "resourceVersion=9" in paths[5]
