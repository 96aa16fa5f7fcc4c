"""Each cluster has its own slurmdbd and MariaDB. The database listens only on a socket in the cluster's folder."""

import json
from collections.abc import Mapping

from ..deployment import ClusterHost, ClusterSpec, Daemon, Place, Service
from ..programs import Packaged
from .config import MARKER_PLUGIN
from .stand_ins import OWN_USER, Database

PROGRAMS = {"slurmdbd": ("slurmdbd",), "sacct": ("sacct",), "sacctmgr": ("sacctmgr",)}
PLUGIN, PACKAGES = "accounting_storage_mysql.so", ("slurmdbd", "slurm-wlm-mysql-plugin")
SYSTEM_TABLES = "system-tables.sql"
MARIADB = Packaged(
    "MariaDB",
    ("mariadb-server-core",),
    {"mariadbd": ("mariadbd",)},
    files={SYSTEM_TABLES: ("usr/share/mysql/m*_system_tables.sql", "usr/share/mariadb/m*_system_tables.sql")},
)
# Changing these would lead to another database than the cluster's own.
FIXED = ("Type", "Host", "BackupHost", "Port", "Pass", "ExternalHost", "Parameters")


def services(database: Database) -> tuple[Service, ...]:
    return (
        Service("accounts", "setup", lambda place: _preparation(place, database), finishes=True),
        Service("mariadbd", "accounting", _mariadbd, package=MARIADB),
        Service("slurmdbd", "accounting", _slurmdbd, ports=1, configs=["slurmdbd.conf"], settings=_settings),
    )


def _settings(cluster: ClusterSpec) -> Mapping[str, str]:
    return {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": cluster.hosts[0].address,
        "AccountingStoragePort": str(cluster.ports_of("slurmdbd")[0]),
        "AccountingStoragePass": cluster.hosts[0].path("munge.socket"),
        "AccountingStorageEnforce": "associations,limits,qos",
        "AccountingStorageTRES": "gres/gpu",
        "GresTypes": "gpu,dev" if cluster.workload.uses_devices else "gpu",
    }


def _mariadbd(place: Place) -> Daemon:
    """Only this user can enter the socket's folder, so the database needs no accounts of its own."""
    host, socket = place.host, place.host.path("database.socket")
    argv = [host.program("mariadbd"), "--no-defaults", "--skip-networking", "--skip-grant-tables"]
    argv += [
        f"--{key}={host.path(name)}"
        for key, name in (("datadir", "database"), ("tmpdir", "."), ("pid-file", "database.pid"))
    ]
    argv += [
        f"--socket={socket}",
        f"--user={host.machine.user}",
        "--innodb-log-file-size=16M",
        "--innodb-use-native-aio=0",
    ]
    return Daemon(place, [*argv, "--innodb-buffer-pool-size=256M", "--innodb-lock-wait-timeout=900"], up_path=socket)


def _environment(host: ClusterHost) -> dict[str, str]:
    return {"SLURM_CONF": host.path("slurm.conf"), "MYSQL_UNIX_PORT": host.path("database.socket")}


def _slurmdbd(place: Place) -> Daemon:
    host, layout = place.host, place.cluster.layout
    folders = dict.fromkeys(host.path(f"build/{layout.folder_of(name)}") for name in (MARKER_PLUGIN, PLUGIN))
    config = {
        **{"AuthType": "auth/munge", "AuthInfo": f"socket={host.path('munge.socket')}", "SlurmUser": host.machine.user},
        **{"DbdHost": "localhost", "DbdPort": place.ports[0], "PidFile": host.path("slurmdbd.pid")},
        **{"PluginDir": ":".join(folders), "DebugLevel": "error", "LogFile": "/dev/null"},
        **{"StorageType": "accounting_storage/mysql", "StorageHost": "localhost", "StorageUser": "root"},
        **({"CommunicationParameters": "EnableIPv6"} if ":" in host.address else {}),
    }
    files = {"slurmdbd.conf": "".join(f"{key}={value}\n" for key, value in config.items())}
    return Daemon(place, [host.program("slurmdbd"), "-D"], _environment(host), port=place.ports[0], files=files)


def _preparation(place: Place, database: Database) -> Daemon:
    host, cluster = place.host, place.cluster
    recipe = {
        "mariadbd": _mariadbd(cluster.places["mariadbd"][0]).argv,
        "address": [host.address, cluster.ports_of("slurmdbd")[0]],
        "system_tables": f"build/{cluster.layout.folder_of(SYSTEM_TABLES)}/{SYSTEM_TABLES}",
        "user": host.machine.user,
        "commands": database.commands,
        "tree": database.tree.replace(OWN_USER, host.machine.user),
    }
    argv = [host.machine.python, "-S", "-m", "remote.clients.slurm_accounts", "accounts.json"]
    env = _environment(host) | {"PYTHONPATH": host.path("..")}
    task = f"loading {database.tree.count('Account - '):,} accounts and users into the database, once for each build"
    return Daemon(place, argv, env, files={"accounts.json": json.dumps(recipe)}, long_task=task)
