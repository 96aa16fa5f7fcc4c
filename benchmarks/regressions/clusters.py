"""Bare clusters, with nothing of sweeper's driver. They start only in the namespaces that proof.py makes.

Each lives in the working folder. Its daemons and mounts end with the namespaces, so nothing here stops them.
"""

import os
import re
import secrets
import socket
import subprocess
import time
from pathlib import Path

from sweeper.remote.protocol import SYSTEM_PATH

from sweeper.builds import packages
from sweeper.schedulers.slurm import munge
from tests.rigs.program import wait_until

HOST = "localhost"
SLURM_CONF = """\
ClusterName=bare
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
PluginDir={prefix}/lib/slurm
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldDebug=error
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PriorityType=priority/basic
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=36000
ResumeTimeout=36000
SlurmdTimeout=0
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""
SPUR_CONF = """\
cluster_name = "bare"
controller = { listen_addr = "127.0.0.1:6817", raft_listen_addr = "127.0.0.1:6821" }
auth = { plugin = "none", allow_root_jobs = true }
update = { check_on_startup = false }
rest_api = { enabled = false }
metrics = { listen_addr = "127.0.0.1:6822" }
partitions = [{ name = "main", default = true, nodes = "ALL" }]
"""
SPUR_URL, SPUR_BUILD = "http://127.0.0.1:6817", "/var/spool/build"


class Cluster:
    def __init__(self, env: dict[str, str]) -> None:
        # The kernel ends every process of a PID namespace when its first one exits.
        if os.getpid() != 1:
            raise SystemExit("a bare cluster starts only in namespaces of its own")
        socket.sethostname(HOST)
        self.env, self.controller = env, 0
        self.run("ip", "link", "set", "lo", "up")
        self.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # Slurm resolves no name without a second address.

    def start(self, *argv: str | Path, **env: str) -> int:
        with open(f"{Path(argv[0]).name}.log", "w") as log:
            return subprocess.Popen(argv, env=self.env | env, stdout=log, stderr=log).pid

    def run(self, *argv: str) -> str:
        done = subprocess.run(argv, env=self.env, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(argv)}: {done.stderr}")
        return done.stdout

    def answers(self, *argv: str) -> bool:
        return subprocess.run(argv, env=self.env, capture_output=True).returncode == 0

    def controller_cpu_ms(self) -> float:
        """The number is that which clock_getcpuclockid gives. The clock counts threads that have ended too."""
        return 1000 * time.clock_gettime(~self.controller << 3 | 2)

    def controller_memory_mib(self) -> float:
        """This is all that is resident, with the program and its libraries."""
        return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.controller}/status").read_text())[0]) / 1024


def slurm(prefix: Path, nodes: int) -> Cluster:
    """The nodes are powered-down cloud nodes, so jobs are placed on them although they have no daemon."""
    folder, munged = Path.cwd(), packages.obtain(munge.PACKAGE, print)
    libraries = ":".join(map(str, [prefix / "lib/slurm", *munged.library_folders()]))
    path = f"{prefix}/bin:{prefix}/sbin:{SYSTEM_PATH}"
    cluster = Cluster({"PATH": path, "LD_LIBRARY_PATH": libraries, "SLURM_CONF": f"{folder}/slurm.conf"})
    addresses = ",".join(["127.0.0.1"] * nodes)
    node_line = f"NodeName=n[1-{nodes}] NodeAddr={addresses} CPUs=64 State=CLOUD\n"
    Path("slurm.conf").write_text(SLURM_CONF.format(host=HOST, folder=folder, prefix=prefix) + node_line)
    Path("state").mkdir()
    Path("munge.key").touch(0o600)
    Path("munge.key").write_text(secrets.token_hex())
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    cluster.start(munged.programs["munged"], "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
    wait_until(Path("munge.socket").exists)
    cluster.controller = cluster.start("slurmctld", "-D", "-c")
    wait_until(lambda: cluster.answers("sdiag"))
    require_own_code(cluster.controller, prefix)
    return cluster


def require_own_code(pid: int, prefix: Path) -> None:
    """A controller that loaded another build's library or plugin would hide the regression."""
    mapped = {
        Path(line[line.index("/") :]) for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "/" in line
    }
    for name in ("slurmctld", "libslurmfull.so", "select_cons_tres.so"):
        found = [path for path in mapped if path.name == name]
        if not found or not all(path.is_relative_to(prefix.resolve()) for path in found):
            raise SystemExit(f"the controller of {prefix} has {name} from {found}")


def spur(prefix: Path, cpus: int) -> Cluster:
    """Spur's daemons ask GitHub for updates, so they get a proxy that nothing can listen on."""
    proxies = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"), "http://127.0.0.1:0")
    env = {"PATH": f"{SPUR_BUILD}:{SYSTEM_PATH}", "SPUR_CONTROLLER_ADDR": SPUR_URL, "RUST_LOG": "error"}
    cluster = Cluster(env | proxies)
    Path("spur.conf").write_text(SPUR_CONF)
    Path("cpus").write_text(f"0-{cpus - 1}\n")
    cluster.run("mount", "--bind", "cpus", "/sys/devices/system/cpu/online")
    # spurd writes to fixed paths in these three folders. The build is mounted before /tmp is, since it may lie there.
    cluster.run("mount", "--types=tmpfs", "none", "/var/spool")
    cluster.run("mount", "--types=tmpfs", "none", "/sys/fs/cgroup")
    cluster.run("mount", "--bind", "--options=X-mount.mkdir", str(prefix), SPUR_BUILD)
    cluster.run("mount", "--types=tmpfs", "none", "/tmp")
    cluster.controller = cluster.start("spurctld", "-f", "spur.conf", "--state-dir", "state")
    wait_until(lambda: cluster.answers("spur", "sdiag"))
    addresses = ["--controller", SPUR_URL, "--listen", "127.0.0.1:6818", "--address", "127.0.0.1"]
    cluster.start("spurd", "-f", "spur.conf", *addresses)
    wait_until(lambda: "idle" in cluster.run("spur", "sinfo"))
    return cluster
