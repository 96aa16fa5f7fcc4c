"""GitHub's REST API, and plain downloads."""

import http.client
import json
import os
import re
import shutil
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..base import __version__
from ..base.errors import SweeperError

TIMEOUT_S = 60
ATTEMPTS = 4
LONGEST_RATE_LIMIT_WAIT_S = 120
LOOPBACK = ("127.0.0.1", "::1", "localhost")


class HttpError(SweeperError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_secure(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)


def shown(url: str) -> str:
    """Without the credentials and the query, either of which may be a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, request: urllib.request.Request, *arguments: Any) -> urllib.request.Request | None:
        onward = super().redirect_request(request, *arguments)
        if onward and not is_secure(onward.full_url):
            raise SweeperError(f"{shown(request.full_url)} redirects to {shown(onward.full_url)}, which is not https")
        # Only a renamed repository's redirect keeps the token. Storage must never see it.
        token = request.unredirected_hdrs.get("Authorization")
        if onward and token and arguments[1] == 301 and urlsplit(onward.full_url)[:2] == urlsplit(request.full_url)[:2]:
            onward.add_unredirected_header("Authorization", token)
        return onward


class GitHub:
    def __init__(self, say: Callable[[str], None]) -> None:
        self.token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
        self._api = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self._say = say

    def call(self, path: str, method: str = "GET", body: object = None) -> Any:
        with self._open(self._api + path, method, body) as reply:
            return _json(reply)

    def pages(self, path: str, key: str | None = None) -> Iterator[Any]:
        url: str | None = f"{self._api}{path}{'&' if '?' in path else '?'}per_page=100"
        while url:
            with self._open(url) as reply:
                page, onward = (_json(reply), re.search(r'<([^>]+)>;\s*rel="next"', reply.headers.get("Link", "")))
            yield from page[key] if key else page
            url = onward[1] if onward else None

    def download(self, url: str, into: Path, accept: str = "application/vnd.github+json") -> None:
        try:
            with self._open(url, accept=accept) as reply, into.open("wb") as file:
                shutil.copyfileobj(reply, file)
                if reply.length:
                    raise SweeperError(f"the download of {shown(url)} was cut off")
        except (OSError, http.client.HTTPException) as error:
            raise SweeperError(f"the download of {shown(url)} failed: {error}") from error

    def _open(
        self, url: str, method: str = "GET", body: object = None, accept: str = "application/vnd.github+json"
    ) -> http.client.HTTPResponse:
        if not is_secure(url):
            raise SweeperError(f"{shown(url)} is not https")
        headers = {"Accept": accept, "User-Agent": f"sweeper/{__version__}", "X-GitHub-Api-Version": "2022-11-28"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            url, data, headers | ({"Content-Type": "application/json"} if data else {}), method=method
        )
        if self.token and url.startswith(self._api + "/"):
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        attempt = 0
        while True:
            attempt += 1
            try:
                reply: http.client.HTTPResponse = urllib.request.build_opener(_Redirects).open(
                    request, timeout=TIMEOUT_S
                )
                return reply
            except urllib.error.HTTPError as error:
                with error:
                    time.sleep(self._pause_after(error, method, shown(url), attempt))
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise SweeperError(f"cannot reach {shown(url)}: {getattr(error, 'reason', error)}") from error

    def _pause_after(self, error: urllib.error.HTTPError, method: str, url: str, attempt: int) -> float:
        """Raises unless another attempt is worth it."""
        wait = _rate_limit_wait_s(error)
        hint = "; set GITHUB_TOKEN" if not self.token and url.startswith(self._api) else ""
        if wait is not None:
            if wait > LONGEST_RATE_LIMIT_WAIT_S or attempt == ATTEMPTS:
                raise HttpError(error.code, f"GitHub's rate limit is used up for the next {wait / 60:.0f} min{hint}")
            self._say(f"GitHub's rate limit was reached; waiting {wait:.0f} s")
            return wait
        if error.code >= 500 and method != "POST" and attempt < ATTEMPTS:
            return attempt / 2
        try:
            message = json.load(error)["message"]
        except (ValueError, KeyError, TypeError, OSError):
            message = error.reason
        raise HttpError(error.code, f"{url} answered {error.code}: {message}{hint * (error.code in (401, 403, 404))}")


def _rate_limit_wait_s(error: urllib.error.HTTPError) -> float | None:
    if error.code not in (403, 429):
        return None
    if error.headers.get("Retry-After", "").isdigit():
        return float(error.headers["Retry-After"])
    if error.headers.get("X-RateLimit-Remaining") == "0" and error.headers.get("X-RateLimit-Reset", "").isdigit():
        return max(1, int(error.headers["X-RateLimit-Reset"]) - time.time())
    return 60 if error.code == 429 else None


def _json(reply: http.client.HTTPResponse) -> Any:
    try:
        return json.load(reply)
    except (ValueError, OSError, http.client.HTTPException) as error:
        raise SweeperError(f"{shown(reply.url)} did not answer with JSON") from error
