"""Hosts in network namespaces. Each has its own sshd, hostname, accounts and /var/tmp. Needs root."""

import contextlib
import ctypes
import os
import secrets
import shlex
import signal
import subprocess
from pathlib import Path

from sweeper.builds import packages
from sweeper.hosts import sandbox

from .program import Sweeper, wait_until

USER, UID, PASSWORD = "tester", 4242, "correct-horse-battery"
# Shifts the wall clock of every process on a host: the kernel has no namespace for that one.
CLOCK_SHIM = """
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec += OFFSET;
    return status;
}
int gettimeofday(struct timeval *now, void *zone) {
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    now->tv_sec = exact.tv_sec;
    now->tv_usec = exact.tv_nsec / 1000;
    return 0;
}
time_t time(time_t *result) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return result ? *result = now.tv_sec : now.tv_sec;
}
"""
NO_NAMESPACES_SHIM = """
#include <errno.h>
int unshare(int flags) { errno = EPERM; return -1; }
"""


def sh(script, **options):
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@contextlib.contextmanager
def entered(path):
    """Moves this thread, and what it starts, into a network namespace."""

    def join(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    with open("/proc/thread-self/ns/net") as home, open(path) as lab:
        join(lab)
        try:
            yield
        finally:
            join(home)


class Network:
    """sweeper runs in a namespace too, so that nothing here can reach, or be reached from, anywhere else."""

    def __init__(self, folder):
        self.folder, self.hosts = Path(folder), []
        self.name = f"sw{secrets.token_hex(3)}"
        self._namespaces = [self.name]
        sh(f"""ip netns add {self.name}; ip -n {self.name} link set lo up
               ip -n {self.name} link add lan up type bridge; ip -n {self.name} addr add 198.18.0.254/24 dev lan
               ip -n {self.name} addr add 2001:2::ff/64 nodad dev lan
               cp -a /etc {self.folder}/etc""")
        for key in ("user_key", "host_key"):
            sh(f"ssh-keygen -q -t ed25519 -N '' -f {self.folder}/{key}")
        (self.folder / "known_hosts").write_text("198.18.0.*,2001:2::* " + (self.folder / "host_key.pub").read_text())
        self.config = self.folder / "ssh_config"
        self.config.write_text(f"IdentityFile {self.folder}/user_key\nUserKnownHostsFile {self.folder}/known_hosts\n")

    @property
    def prefix(self):
        return ["nsenter", f"--net=/run/netns/{self.name}"]

    def entered(self):
        return entered(f"/run/netns/{self.name}")

    def add(self, ipv6=False, **options):
        host = Host(self, len(self.hosts) + 1, ipv6)
        self._namespaces.append(host.namespace)
        self.hosts.append(host)
        host.start(**options)
        return host

    def sweeper(self, folder, command, *arguments, hosts=None, **options):
        names = ",".join(host.name for host in hosts or self.hosts)
        where = ["--hosts", names, "--ssh-config", self.config]
        return Sweeper(folder, command, *where, *arguments, prefix=self.prefix, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for namespace in self._namespaces:  # All that runs in them was started here.
            for pid in sh(f"ip netns pids {namespace}").split():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            sh(f"ip netns del {namespace}")
        for host in self.hosts:
            host.sshd.wait()


class Host:
    def __init__(self, network, number, ipv6):
        self.network, self.name = network, f"node{number}"
        self.address, self._subnet = (f"2001:2::{number}", "64 nodad") if ipv6 else (f"198.18.0.{number}", "24")
        self.namespace = f"{network.name}-{number}"
        self.namespace_path = f"/run/netns/{self.namespace}"
        self.folder = network.folder / self.name

    def start(
        self,
        user=USER,
        shell="/bin/sh",
        login_script="",
        clock_offset=0,
        disk="2g",
        cpus=None,
        sshd="",
        namespaces=True,
        system=None,
    ):
        """`system` is another distribution's unpacked root, whose /usr the host then has."""
        lab, folder = self.network.name, self.folder
        sh(f"""ip netns add {self.namespace}; ip -n {self.namespace} link set lo up
               ip -n {lab} link add {self.name} up master lan type veth peer name eth0 netns {self.namespace}
               ip -n {self.namespace} addr add {self.address}/{self._subnet} dev eth0
               ip -n {self.namespace} link set eth0 up
               mkdir -p {folder}/home; cp -al {self.network.folder}/etc {folder}/etc""")
        password = sh(f"openssl passwd -6 {PASSWORD}").strip()
        etc = {
            "passwd": f"root:x:0:0::/home:/bin/sh\nsshd:x:101:101::/:/bin/false\n{USER}:x:{UID}:{UID}::/home:{shell}\n",
            "group": f"root:x:0:\n{USER}:x:{UID}:\n",
            "shadow": f"root:*:::::::\n{USER}:{password}:::::::\n",
            "hosts": f"127.0.0.1 localhost\n{self.address} {self.name}\n",
            "authorized_keys": (self.network.folder / "user_key.pub").read_text(),
        }
        if shims := CLOCK_SHIM * bool(clock_offset) + NO_NAMESPACES_SHIM * (not namespaces):
            sh(f"gcc -shared -fPIC -DOFFSET={clock_offset} -x c -o {folder}/etc/shims.so -", input=shims)
            etc["ld.so.preload"] = "/etc/shims.so\n"
        for name, text in etc.items():
            (folder / "etc" / name).unlink(missing_ok=True)  # A link to the shared copy.
            (folder / "etc" / name).write_text(text)
        for name in (".bashrc", ".tcshrc"):
            (folder / "home" / name).write_text(login_script)
        os.chown(folder / "home", UID, UID)
        (folder / "cpus").write_text(f"0-{(cpus or os.cpu_count()) - 1}\n")
        (folder / "sshd_config").write_text(
            f"{sshd}\nListenAddress {self.address}\nHostKey {self.network.folder}/host_key\nPidFile none\n"
            "AuthorizedKeysFile /etc/authorized_keys\nStrictModes no\nUsePAM no\n"
        )
        systems_own = packages.Installation(Path("/"), {"sshd": Path("/usr/sbin/sshd")})
        server = systems_own if system else packages.obtain(sandbox.SSHD, print)
        # The checkout may lie in /home or /var/tmp, so the other system is put aside before those are covered.
        keep_system = f"mkdir {folder}/usr; mount --bind {system}/usr {folder}/usr" if system else ":"
        start = f"""hostname {self.name}; mount --bind {folder}/cpus /sys/devices/system/cpu/online; {keep_system}
                    for place in /var/spool /run /sys/fs/cgroup; do mount -t tmpfs -o mode=755 none $place; done
                    mount -t tmpfs -o size={disk} none /var/tmp; mkdir /run/sshd; mount --bind {folder}/etc /etc
                    mount --bind {folder}/home /home; {f"mount --bind {folder}/usr /usr" if system else ""}
                    exec {server.programs["sshd"]} -D -f {folder}/sshd_config -E {folder}/sshd.log"""
        self.sshd = subprocess.Popen(
            ["nsenter", f"--net={self.namespace_path}", "unshare", "--uts", "--mount", "sh", "-ec", start],
            env=os.environ | server.environment(),
        )
        with self.network.config.open("a") as config:
            config.write(f"Host {self.name}\n  HostName {self.address}\n  User {user}\n")
        wait_until(lambda: ":22" in self.sh("ss -ltn"), 10)

    def entered(self):
        return entered(self.namespace_path)

    def path(self, name):
        return Path(f"/proc/{self.sshd.pid}/root{name}")

    def sh(self, script):
        return sh(f"nsenter --net={self.namespace_path} sh -ec {shlex.quote(script)}")

    def delay(self, one_way_ms):
        """All that it sends and receives. Needs Debian's vde-switch and vde-wirefilter."""
        name, switch = self.name, self.folder / "switch"
        quiet = f"</dev/null >{self.folder}/delay.log 2>&1"
        delaying = f"wirefilter -v {switch}:tap://far-{name} -d {one_way_ms}"
        script = f"""ip link add own-{name} up type bridge; ip link set {name} master own-{name}
                     ip tuntap add near-{name} mode tap; ip link set near-{name} up master own-{name}
                     ip tuntap add far-{name} mode tap; ip link set far-{name} up master lan
                     vde_switch --daemon --hub --tap near-{name} --sock {switch} {quiet}
                     setsid -f sh -c 'sleep infinity | {delaying}' {quiet}"""
        subprocess.run([*self.network.prefix, "sh", "-ec", script], check=True)

    def block_ssh(self, how):
        """`how` is nftables' "drop" or "reject with tcp reset"."""
        self.sh(f"""nft add table inet fault
                    nft add chain inet fault in '{{ type filter hook input priority 0; }}'
                    nft add chain inet fault out '{{ type filter hook output priority 0; }}'
                    nft add rule inet fault in tcp dport 22 {how}
                    nft add rule inet fault out tcp sport 22 'tcp flags & rst == 0' drop""")

    def unblock_ssh(self):
        self.sh("nft delete table inet fault")
