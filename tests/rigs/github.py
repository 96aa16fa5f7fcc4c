"""A stand-in for GitHub's REST API, after its documentation, with storage on another port."""

import contextlib
import hashlib
import json
from urllib.parse import parse_qs, urlsplit

from .web import serving

TOKEN, HEAD = "secret-token", "abc123def4567890"


class GitHub:
    def __init__(self, archive):
        self.archive, self.comments, self.refusals = archive, [], []
        self.conclusion, self.expired = "success", False

    @contextlib.contextmanager
    def running(self):
        with serving(self._answer) as self.api, serving(lambda _: (200, {}, self.archive)) as self.storage:
            yield {"GITHUB_API_URL": self.api.url, "GITHUB_TOKEN": TOKEN}

    def _answer(self, request):
        if self.refusals:
            return *self.refusals.pop(0), {"message": "API rate limit exceeded"}
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if request.path.startswith("/repos/o/old-name/"):
            moved = self.api.url + request.path.replace("old-name", "r")
            return 301 if request.command == "GET" else 307, {"Location": moved}, {"message": "Moved Permanently"}
        path, base = urlsplit(request.path).path.removeprefix("/repos/o/r"), f"{self.api.url}/repos/o/r"
        digest = "sha256:" + hashlib.sha256(self.archive).hexdigest()
        match request.command, path:
            case "GET", "/pulls/382":
                return 200, {}, {"head": {"sha": HEAD}}
            case "GET", "/actions/runs":
                run = {"head_sha": HEAD, "status": "completed", "conclusion": "success"}
                runs = [
                    run | {"id": number, "name": "Lint", "path": ".github/workflows/lint.yml"} for number in range(3)
                ]
                runs.append(
                    run | {"id": 7, "name": "CI", "path": ".github/workflows/ci.yml", "conclusion": self.conclusion}
                )
                return self._page(request, runs, "workflow_runs")
            case "GET", "/actions/runs/7/artifacts":
                artifact = {
                    "expired": self.expired,
                    "digest": digest,
                    "archive_download_url": f"{base}/actions/artifacts/9/zip",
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
            case "GET", "/actions/artifacts/9/zip" | "/releases/assets/1":
                return 302, {"Location": f"{self.storage.url}/blob?signature=x"}, b""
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
