"""A site of two real Slurm clusters, joined by slurmdbd. It listens on every address, so start it in a namespace."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

from sweeper.remote.agent import facts

from . import slurm
from .program import TOOLS, wait_until

ROOT = TOOLS / "site/root/usr"
DATABASE_PORT, SLURMDBD_PORT = 3306, 6819


@contextlib.contextmanager
def running(build, folder):
    """Yields alpha and beta, as `slurm.running` does. A tool with either's environment can address both."""
    key, socket = secrets.token_hex(64), f"{folder}/munge.socket"
    (libraries,) = (ROOT / "lib").glob("*-linux-gnu")
    env = {"LD_LIBRARY_PATH": f"{libraries}:{libraries}/slurm-wlm:{build}/lib", "SLURM_CONF": f"{folder}/slurm.conf"}
    config = {
        **{"AuthInfo": f"socket={socket}", "DbdHost": "localhost", "DbdPort": SLURMDBD_PORT, "SlurmUser": "root"},
        **{"PidFile": f"{folder}/slurmdbd.pid", "PluginDir": f"{libraries}/slurm-wlm", "StorageUser": "root"},
        **{"StorageType": "accounting_storage/mysql", "StorageHost": "127.0.0.1", "StoragePort": DATABASE_PORT},
    }
    for name, text in {"slurmdbd.conf": "".join(f"{k}={v}\n" for k, v in config.items()), "munge.key": key}.items():
        Path(folder, name).touch(0o600)
        Path(folder, name).write_text(text)
    Path(folder, "data").mkdir()
    database = [ROOT / "sbin/mariadbd", "--no-defaults", "--user=root", f"--basedir={ROOT}", f"--datadir={folder}/data"]
    database += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"]
    tables = "CREATE DATABASE mysql; USE mysql;\n" + (ROOT / "share/mysql/mysql_system_tables.sql").read_text()
    subprocess.run([*database, "--bootstrap"], input=tables.replace("; USE", ";\nUSE"), text=True, env=env, check=True)

    with contextlib.ExitStack() as stack:

        def start(argv, is_up):
            process = stack.enter_context(subprocess.Popen(argv, env=env))
            stack.callback(process.kill)
            wait_until(is_up)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start([ROOT / "sbin/munged", "-F", "--force", f"--socket={socket}", *files], lambda: os.path.exists(socket))
        database += ["--skip-grant-tables", "--bind-address=127.0.0.1", f"--socket={folder}/database.socket"]
        start(database, lambda: facts.accepts("127.0.0.1", DATABASE_PORT, 1))
        start([ROOT / "sbin/slurmdbd", "-D"], lambda: facts.accepts("127.0.0.1", SLURMDBD_PORT, 1))
        joined = {
            **{"AccountingStorageType": "accounting_storage/slurmdbd", "AccountingStorageHost": "127.0.0.1"},
            **{"AccountingStoragePass": socket, "CommunicationParameters": ""},
        }
        yield [stack.enter_context(slurm.running(build, key, ClusterName=name, **joined)) for name in ("alpha", "beta")]
