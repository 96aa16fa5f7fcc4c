""".github/workflows/perf.yml runs its steps as `python -m sweeper.github.workflow run|clean`.

The workflow's inputs and secrets arrive as PERF_* variables, and never pass through a shell.
"""

import os
import runpy
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..base.errors import BAD_USAGE, UsageError
from ..base.textfile import read_toml

LEASE_PATIENCE_S = 1800
CALLER = Path("caller")  # The workflow checks out the caller's default branch here.
# These values apply where neither an input nor the config file gives one.
DEFAULTS = {"tiers": "100,1000", "baseline": "release:nightly"}
# Each of these variables becomes a flag if it is set.
PASSED_ON = {
    "BASELINE": "--baseline",
    "TIERS": "--tiers",
    "BUDGET": "--budget",
    "PARALLEL": "--parallel",
    "REPEAT": "--repeat",
    "MAX_REPEAT": "--max-repeat",
    "THRESHOLD": "--threshold",
    "CI_WORKFLOW": "--workflow",
    "ARTIFACT": "--artifact",
    "ASSET": "--asset",
    "OUT": "--out",
}


def arguments(step: str, env: Mapping[str, str], private: Path) -> list[str]:
    """Returns the `sweeper` command for a step, and writes the SSH files that it needs into `private`."""

    def required(name: str, what: str) -> str:
        if not env.get(f"PERF_{name}", "").strip():
            raise UsageError(what)
        return env[f"PERF_{name}"].strip().replace("\r\n", "\n")

    hosts = required("HOSTS", "the hosts secret is empty, and a PR's binaries must not run on the runner")
    user = required("SSH_USER", "the SSH user secret is empty")
    if not user.isprintable() or set(user) & set('" '):
        raise UsageError("the SSH user secret should be one word")
    files = {
        "key": required("SSH_KEY", "the SSH key secret is empty"),
        "known_hosts": required("KNOWN_HOSTS", "the known hosts secret is empty, and host keys are always verified"),
        "config": (
            f'User "{user}"\nIdentityFile "{private}/key"\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n'
            f'UserKnownHostsFile "{private}/known_hosts"\nStrictHostKeyChecking yes'
        ),
    }
    for name, text in files.items():
        (private / name).touch(0o600)
        (private / name).write_text(text + "\n")
    common = [f"--hosts={hosts}", f"--ssh-config={private}/config", "--redact-hosts"]
    given = {name.lower() for name in PASSED_ON if env.get(f"PERF_{name}")}
    if env.get("PERF_CONFIG"):
        config = _callers_file("config", env["PERF_CONFIG"])
        given |= read_toml(config).keys()
        common.append(f"--config={config}")
    if step == "clean":
        return ["clean", *common, "--leave-kept"]
    if scenario := env.get("PERF_SCENARIO"):
        common.append(f"--scenario={_callers_file('scenario', scenario) if '.' in scenario else scenario}")
    argv = [
        "run",
        *common,
        f"--repo={env.get('PERF_REPOSITORY') or env['GITHUB_REPOSITORY']}",
        *(f"--{key}={value}" for key, value in DEFAULTS.items() if key not in given),
        *_candidate(env.get("PERF_PR", "").strip(), env.get("PERF_CANDIDATE", "").strip()),
        f"--wait={LEASE_PATIENCE_S}",
        *(f"{flag}={env[f'PERF_{name}']}" for name, flag in PASSED_ON.items() if env.get(f"PERF_{name}")),
    ]
    return [*argv, "--fail-on-regression"] if env.get("PERF_FAIL_ON_REGRESSION") == "true" else argv


def _candidate(pr: str, build: str) -> list[str]:
    if bool(pr) == bool(build):
        raise UsageError("give one of the inputs pr and candidate")
    if build:
        return [f"--candidate={build}"]
    number = pr.partition("@")[0]
    if not number.isdecimal():
        raise UsageError("the PR should be a number, or NUMBER@COMMIT")
    return [f"--candidate=pr:{pr}", f"--comment-on={number}"]


def _callers_file(name: str, text: str) -> Path:
    path = CALLER / text
    if not (path.is_file() and path.resolve().is_relative_to(CALLER.resolve())):
        raise UsageError(f"the {name} {text!r} is not a file on the calling repository's default branch")
    return path


def main(step: str) -> None:
    with tempfile.TemporaryDirectory(dir=os.environ.get("RUNNER_TEMP")) as private:
        try:
            sys.argv[1:] = arguments(step, os.environ, Path(private))
        except UsageError as error:
            print(f"::error::{error}")
            sys.exit(BAD_USAGE)
        runpy.run_module("sweeper", run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1])
