"""What a resumed sweep must share with the one that it goes on from."""

import hashlib
import json
from collections.abc import Mapping

from .settings import Settings

MAY_DIFFER = {
    *("out", "resume", "wait", "keep_going", "keep_cluster", "yes", "timeout", "call_timeout", "allow_unauthenticated"),
    *("fail_on_regression", "strict", "limits", "comment_on", "apart", "budget", "profile"),
    *("ssh_config", "ssh_client", "identity", "accept_new_host_keys", "ports", "build_timeout"),
}
# These only say where something is. It is the thing itself that must be the same.
BY_CONTENT = {
    *("build", "baseline", "candidate", "repo", "workflow", "artifact", "asset", "build_command"),
    *("scenario", "script", "scheduler_config", "trace"),
}


def of(settings: Settings, contents: Mapping[str, object]) -> dict[str, str]:
    given = settings.model_dump(mode="json", exclude=MAY_DIFFER | BY_CONTENT, exclude_defaults=True)
    return {name: sha256(value)[:12] for name, value in {**given, **contents}.items()}


def sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
