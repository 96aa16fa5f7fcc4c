"""Calls GitHub's REST API and downloads files. This module is slow to import, so callers import it late."""

import contextlib
import os
import re
import shutil
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from ..base import Say, __version__
from ..base.errors import SweeperError

TIMEOUT_S = 60
# A POST is repeated only if it never reached the server.
RETRY = urllib3.Retry(
    3,
    other=0,
    allowed_methods=("GET", "PATCH"),
    status_forcelist=range(500, 600),
    backoff_factor=0.5,
    raise_on_status=False,
    respect_retry_after_header=False,
)
MOST_RATE_LIMIT_WAITS = 3
LONGEST_RATE_LIMIT_WAIT_S = 120
UNSTATED_RATE_LIMIT_WAIT_S = 60
LOOPBACK = ("127.0.0.1", "::1", "localhost")
JSON = "application/vnd.github+json"


class HttpError(SweeperError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_secure(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)


def shown(url: str) -> str:
    """Returns the URL without its credentials and its query, either of which may be a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class GitHub(requests.Session):
    def __init__(self, say: Say) -> None:
        super().__init__()
        self.token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
        self._api = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self._say = say
        for scheme in ("https://", "http://"):
            self.mount(scheme, requests.adapters.HTTPAdapter(max_retries=RETRY))
        self.headers.update({"User-Agent": f"sweeper/{__version__}", "X-GitHub-Api-Version": "2022-11-28"})
        self.headers["Accept-Encoding"] = "identity"  # A checksum is of the bytes as they are stored.
        self.auth = lambda request: request  # Without this, a password in ~/.netrc would replace the token.
        trusted = ssl.get_default_verify_paths()  # The system's authorities may include a company's own.
        self.verify = trusted.cafile or trusted.capath or True

    def call(self, path: str, method: str = "GET", body: object = None) -> Any:
        with self._open(self._api + path, method, body) as reply:
            return reply.json()

    def text(self, path: str) -> str:
        with self._open(self._api + path) as reply:
            return reply.content.decode(errors="replace")

    def pages(self, path: str, key: str | None = None) -> Iterator[Any]:
        url: str | None = f"{self._api}{path}{'&' if '?' in path else '?'}per_page=100"
        while url:
            with self._open(url) as reply:
                page = reply.json()
            yield from page[key] if key else page
            url = reply.links.get("next", {}).get("url")

    def download(self, url: str, into: Path, accept: str = JSON) -> None:
        with self._open(url, accept=accept) as reply, into.open("wb") as file:
            shutil.copyfileobj(reply.raw, file)

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """requests calls this at each redirect. Only a renamed repository gets the token; storage must never see it."""
        onward = str(prepared_request.url)
        if not is_secure(onward):
            raise SweeperError(f"{shown(response.url)} redirects to {shown(onward)}, which is not https")
        if response.status_code not in (301, 307) or not onward.startswith(self._api + "/"):
            prepared_request.headers.pop("Authorization", None)

    @contextlib.contextmanager
    def _open(self, url: str, method: str = "GET", body: Any = None, accept: str = JSON) -> Iterator[requests.Response]:
        if not is_secure(url):
            raise SweeperError(f"{shown(url)} is not https")
        headers = {"Accept": accept}
        if self.token and url.startswith(self._api + "/"):
            headers["Authorization"] = f"Bearer {self.token}"
        try:
            for waits in range(MOST_RATE_LIMIT_WAITS + 1):
                with (
                    self,  # Callers never close the session, so each request closes its connection.
                    self.request(method, url, json=body, headers=headers, timeout=TIMEOUT_S, stream=True) as reply,
                ):
                    if reply.status_code < 300:
                        yield reply
                        return
                    wait = _rate_limit_wait_s(reply)
                    if wait is None or wait > LONGEST_RATE_LIMIT_WAIT_S or waits == MOST_RATE_LIMIT_WAITS:
                        raise self._refusal(reply, shown(url), wait)
                self._say(f"GitHub's rate limit was reached; waiting {wait:.0f} s")
                time.sleep(wait)
        except requests.JSONDecodeError as error:
            raise SweeperError(f"{shown(url)} did not answer with JSON") from error
        except requests.exceptions.InvalidHeader as error:  # The error's message would show the token.
            raise SweeperError(f"the token, or the answer of {shown(url)}, is not a valid HTTP header") from error
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise SweeperError(f"the request to {shown(url)} failed: {_first_cause(error)}") from error

    def _refusal(self, reply: requests.Response, url: str, wait: float | None) -> HttpError:
        status = reply.status_code
        needs_token = not self.token and url.startswith(self._api) and status in (401, 403, 404, 429)
        hint = "; set GITHUB_TOKEN" if needs_token else ""
        if wait is not None:
            return HttpError(status, f"GitHub's rate limit is used up for the next {wait / 60:.0f} min{hint}")
        try:
            message = reply.json()["message"]
        except (ValueError, KeyError, TypeError):
            message = reply.reason
        return HttpError(status, f"{url} answered {status}: {message}{hint}")


def _first_cause(error: BaseException) -> str:
    """Returns the message of the innermost error, without the URL's query, which it may quote."""
    return _first_cause(error.__context__) if error.__context__ else re.sub(r"\?\S+", "", str(error))


def _rate_limit_wait_s(reply: requests.Response) -> float | None:
    if reply.status_code not in (403, 429):
        return None
    if reply.headers.get("Retry-After", "").isdigit():
        return float(reply.headers["Retry-After"])
    if reply.headers.get("X-RateLimit-Remaining") == "0" and reply.headers.get("X-RateLimit-Reset", "").isdigit():
        return max(1, int(reply.headers["X-RateLimit-Reset"]) - time.time())
    # Only its message tells a secondary limit's 403 from a missing permission.
    return UNSTATED_RATE_LIMIT_WAIT_S if reply.status_code == 429 or "rate limit" in reply.text else None
