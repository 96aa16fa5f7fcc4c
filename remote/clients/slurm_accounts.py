"""Gives a cluster its accounting database. It runs in the cluster's folder, and takes the name of a recipe there.

The database is made once for each build, since its schema is slurmdbd's own. Later clusters get a copy.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..agent.facts import accepts

DATA, SOCKET, TREE = "database", "database.socket", "accounts.cfg"
# slurmctld would register this resource itself, but limits on it are loaded before it first starts.
GPUS = "INSERT INTO slurm_acct_db.tres_table (creation_time, id, type, name) VALUES (0, 1001, 'gres', 'gpu');\n"


def provide(recipe: dict[str, Any]) -> None:
    contents = json.dumps([os.path.realpath("build"), recipe["commands"], recipe["tree"]])
    prepared = f"../database-{hashlib.sha256(contents.encode()).hexdigest()[:16]}"
    if not os.path.isdir(prepared):
        _prepare(recipe)
        os.rename(DATA, prepared)
    shutil.copytree(prepared, DATA)


def _prepare(recipe: dict[str, Any]) -> None:
    os.mkdir(DATA)
    server = [*recipe["mariadbd"], "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"]
    _run([*server, "--bootstrap"], "CREATE DATABASE mysql;\nUSE mysql;\n" + Path(recipe["system_tables"]).read_text())
    if "gres/gpu" in json.dumps([recipe["commands"], recipe["tree"]]):
        with _accounting(server, recipe["address"]):
            _run(["sacctmgr", "show", "tres"])
        _run([*server, "--bootstrap"], GPUS)
    Path(TREE).write_text(recipe["tree"])
    administrator = ["add", "user", recipe["user"], "account=sweeper", "adminlevel=admin"]
    with _accounting(server, recipe["address"]):
        for arguments in [*recipe["commands"], administrator, ["load", f"file={TREE}"]]:
            _run(["sacctmgr", "--immediate", *arguments])


@contextlib.contextmanager
def _accounting(server: list[str], address: tuple[str, int]) -> Iterator[None]:
    with _running(server, lambda: os.path.exists(SOCKET)), _running(["slurmdbd", "-D"], lambda: accepts(*address, 1)):
        yield


@contextlib.contextmanager
def _running(argv: list[str], is_up: Callable[[], bool]) -> Iterator[None]:
    with subprocess.Popen(argv) as process:
        try:
            while not is_up():
                if process.poll() is not None:
                    sys.exit(f"{os.path.basename(argv[0])} exited with status {process.returncode}")
                time.sleep(0.02)
            yield
        finally:
            process.terminate()


def _run(argv: list[str], text: str = "") -> None:
    """sacctmgr fails a change to what is already so."""
    done = subprocess.run(argv, input=text, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode and "Nothing modified" not in done.stdout:
        sys.exit(f"{' '.join(argv[:6])} failed:\n{done.stdout[-1500:]}")


if __name__ == "__main__":
    provide(json.loads(Path(sys.argv[1]).read_text()))
