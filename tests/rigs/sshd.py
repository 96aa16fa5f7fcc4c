"""Real sshds on loopback, and a way to put one question to both `ssh` and sweeper."""

import contextlib
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner
from sweeper.remote.agent import facts

from sweeper.cli import main
from sweeper.hosts import sandbox
from sweeper.remote import procfs

from .program import wait_until

CERTIFY = """for name in ca other; do ssh-keygen -q -t ed25519 -N '' -f $name; done
             ssh-keygen {} -h -I far far/host_key.pub
             mv far/known_hosts pinned; echo "@cert-authority * $(cat ca.pub)" >far/known_hosts"""


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)


class Servers(contextlib.ExitStack):
    def start(self, name, client="", server="", prepare=""):
        """Starts an sshd with its keys in NAME/ and its log in NAME/log, and adds it to the client's ./config."""
        folder = Path(name).absolute()
        folder.mkdir()
        (port,) = facts.free_ports(1, 10000, 19999)
        target, argv, env = sandbox.configure(folder, "127.0.0.1", port, print)
        sh(prepare)
        server += "\nLogLevel VERBOSE\nKexAlgorithms curve25519-sha256@libssh.org\n"  # The default one is slow.
        (folder / "sshd_config").write_text(server + (folder / "sshd_config").read_text())
        process = self.enter_context(subprocess.Popen([*argv, "-E", folder / "log"], env=env))
        self.callback(process.terminate)
        wait_until(lambda: (folder / "log").exists() and "listening" in (folder / "log").read_text())
        with open("config", "a") as config:
            config.write(
                f"Host {name}\n{client}\nHostName 127.0.0.1\nPort {port}\nUser {target.user}\n"
                f"IdentityFile {folder}/user_key\nUserKnownHostsFile {folder}/known_hosts\n"
            )
        return port

    def start_certified(self, signing="-s ca -n 127.0.0.1", client=""):
        self.start("far", client, f"HostCertificate {Path.cwd()}/far/host_key-cert.pub", CERTIFY.format(signing))


def ssh_gets_in(*options, config="config"):
    return not subprocess.run(["ssh", "-F", config, "-oBatchMode=yes", *options, "far", "true"]).returncode


def attempt(*options, command="clean", config="config", env=None):
    """Runs sweeper against the host `far`, in this process."""
    where = ["--hosts", "far", "--ssh-config", config, "--python", sys.executable, "--remote-dir", f"{Path.cwd()}/r"]
    result = CliRunner().invoke(main, [command, *where, *options], env=env, catch_exceptions=False)
    assert clients() == []
    return result


def clients():
    """The ssh processes that were started from this folder. One that is exiting has no command line."""
    found = []
    for pid in procfs.pids():
        with contextlib.suppress(OSError):
            is_ssh = procfs.read(f"/proc/{pid}/comm") == "ssh\n" and procfs.read(f"/proc/{pid}/cmdline")
            if is_ssh and Path(f"/proc/{pid}/cwd").readlink() == Path.cwd():
                found.append(pid)
    return found


def at_a_terminal(argv, *dialogue):
    """Types each reply after its prompt, and nothing else. Returns the exit code and all that was shown."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(["setsid", "--ctty", *map(str, argv)], stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown, start, waiting = "", 0, list(dialogue)
    with process, open(ours, "r+b", buffering=0) as terminal, contextlib.suppress(OSError):  # EIO, once it has ended.
        while select.select([terminal], [], [], 60)[0]:
            shown += terminal.read(4096).decode(errors="replace")
            if waiting and waiting[0][0] in shown[start:]:
                start = len(shown)
                terminal.write(waiting.pop(0)[1].encode())
    assert not waiting, shown
    return process.returncode, shown
