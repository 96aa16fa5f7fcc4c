"""A stand-in for GitHub's REST API, after its documentation, with storage on another port."""

import contextlib
import hashlib
import json
import re
from urllib.parse import parse_qs, urlsplit

from .web import serving

TOKEN, HEAD = "secret-token", "abc123def4567890".ljust(40, "0")
# The commit that CI merged the PR into, and one that the API gives as the PR's base.
BASE, OTHER_BASE = "ba5e" * 10, "07e4" * 10


def checkout(base):
    return f"2026-01-05T10:00:00.0000000Z HEAD is now at 9f8e7d6 Merge {HEAD} into {base}\r\n"


class GitHub:
    def __init__(self, archive):
        self.archive, self.comments, self.refusals = archive, [], []
        self.archives = {}  # By run, or "nightly", where that is not `archive`.
        self.conclusion, self.expired = "success", False
        self.logs = [checkout(BASE)]  # Of each job of the PR's run. None is one that has expired.
        self.events = {7: "pull_request", 5: "push"}  # By run. Those before 7 are the base's.

    @contextlib.contextmanager
    def running(self):
        with serving(self._answer) as self.api, serving(self._stored) as self.storage:
            yield {"GITHUB_API_URL": self.api.url, "GITHUB_TOKEN": TOKEN}

    def _stored(self, request):
        folder, _, name = urlsplit(request.path).path.rpartition("/")
        return 200, {}, self.logs[int(name)].encode() if folder == "/logs" else self.archives.get(name, self.archive)

    def _answer(self, request):
        if self.refusals:
            return *self.refusals.pop(0), {"message": "API rate limit exceeded"}
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if request.path.startswith("/repos/o/old-name/"):
            moved = self.api.url + request.path.replace("old-name", "r")
            return 301 if request.command == "GET" else 307, {"Location": moved}, {"message": "Moved Permanently"}
        path, base = urlsplit(request.path).path.removeprefix("/repos/o/r"), f"{self.api.url}/repos/o/r"
        match request.command, path:
            case "GET", "/pulls/382":
                return 200, {}, {"head": {"sha": HEAD}, "base": {"sha": OTHER_BASE}}
            case "GET", "/actions/runs":
                run = {"head_sha": HEAD, "status": "completed", "conclusion": "success"}
                runs = [
                    run | {"id": number, "name": "Lint", "path": ".github/workflows/lint.yml"} for number in range(3)
                ]
                runs += [
                    run
                    | {"id": number, "name": "CI", "path": ".github/workflows/ci.yml", "event": event}
                    | {"html_url": f"https://github.example/o/r/actions/runs/{number}"}
                    | {"pull_requests": [{"number": 382, "base": {"sha": OTHER_BASE}}]}
                    | ({"head_sha": BASE} if number < 7 else {"conclusion": self.conclusion})
                    for number, event in self.events.items()
                ]
                return self._page(request, runs, "workflow_runs")
            case "GET", "/actions/runs/7/jobs":
                jobs = [{"id": at, "conclusion": "success"} for at in range(len(self.logs))]
                return self._page(request, [{"id": 99, "conclusion": "skipped"}, *jobs], "jobs")
            case "GET", _ if job := re.fullmatch(r"/actions/jobs/(\d)/logs", path):
                if self.logs[int(job[1])] is None:
                    return 410, {}, {"message": "Gone"}
                return 302, {"Location": f"{self.storage.url}/logs/{job[1]}"}, b""
            case "GET", _ if run := re.fullmatch(r"/actions/runs/(\d)/artifacts", path):
                artifact = {
                    "expired": self.expired,
                    "digest": "sha256:" + hashlib.sha256(self.archives.get(run[1], self.archive)).hexdigest(),
                    "archive_download_url": f"{base}/actions/artifacts/{run[1]}/zip",
                }
                names = ("image", "docs", "binaries")
                return self._page(
                    request, [artifact | {"id": at, "name": name} for at, name in enumerate(names)], "artifacts"
                )
            case "GET", "/releases/tags/nightly":
                names = ("x.tar.gz", "x.tar.gz.sha256")
                return (
                    200,
                    {},
                    {"assets": [{"id": 1, "name": name, "url": f"{base}/releases/assets/1"} for name in names]},
                )
            case "GET", "/releases/assets/1" if request.headers["Accept"] != "application/octet-stream":
                return 200, {}, {"id": 1}
            case "GET", _ if blob := re.fullmatch(r"/actions/artifacts/(\d)/zip|/releases/assets/1", path):
                return 302, {"Location": f"{self.storage.url}/blob/{blob[1] or 'nightly'}?signature=x"}, b""
            case "GET", "/user":
                return 403, {}, {"message": "Resource not accessible by integration"}
            case "GET", "/issues/382/comments":
                return self._page(request, self.comments)
            case "POST", "/issues/382/comments":
                author = {"login": "github-actions[bot]", "type": "Bot"}
                self.comments.append({"id": len(self.comments), "user": author, **json.loads(request.body)})
                return 201, {}, self.comments[-1]
            case "PATCH", _:
                self.comments[int(path.rpartition("/")[2])] |= json.loads(request.body)
                return 200, {}, {}
        return 404, {}, {"message": "Not Found"}

    def _page(self, request, items, key=None):
        url = urlsplit(request.path)
        page = int(parse_qs(url.query).get("page", [1])[0])
        shown = items[2 * page - 2 : 2 * page]
        link = {"Link": f'<{self.api.url}{url.path}?page={page + 1}>; rel="next"'} if items[2 * page :] else {}
        return 200, link, {"total_count": len(items), key: shown} if key else shown
