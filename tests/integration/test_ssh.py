"""If `ssh HOST` works, sweeper works; and if it refuses, so does sweeper. Each case asks both."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from sweeper.remote.agent import facts

from sweeper.builds import packages
from sweeper.hosts import sandbox
from sweeper.schedulers.base import Packaged

from ..rigs.program import wait_until

CLIENT = Packaged(
    "OpenSSH's client", ("openssh-client",), {name: (name,) for name in ("ssh", "ssh-keygen", "ssh-agent", "ssh-add")}
)


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)


@pytest.fixture(autouse=True)
def _client_on_the_path(monkeypatch):
    client = packages.obtain(CLIENT, print)
    monkeypatch.setenv("PATH", f"{client.programs['ssh'].parent}:{os.environ['PATH']}")
    for name, value in client.environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def serve(tmp_path):
    """Starts an sshd with its keys in NAME/, and adds it to the client's config."""
    with contextlib.ExitStack() as stack:

        def start(name, client="", server="", prepare=""):
            folder = tmp_path / name
            folder.mkdir()
            (port,) = facts.free_ports(1, 10000, 19999)
            target, argv, env = sandbox.configure(folder, "127.0.0.1", port, print)
            sh(prepare)
            (folder / "sshd_config").write_text(f"{server}\n" + (folder / "sshd_config").read_text())
            process = stack.enter_context(subprocess.Popen(argv, env=env, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            wait_until(lambda: facts.accepts("127.0.0.1", port, 1))
            with open("config", "a") as config:
                config.write(
                    f"Host {name}\n{client}\nHostName 127.0.0.1\nPort {port}\nUser "
                    f"{target.user}\nIdentityFile {folder}/user_key\n"
                    f"UserKnownHostsFile {folder}/known_hosts\n"
                )

        yield start


@pytest.fixture
def connect(sweeper):
    def attempt(*options, works=True, like_ssh=True, config="config", env=None):
        if like_ssh:
            ssh = subprocess.run(["ssh", "-F", config, "-oBatchMode=yes", "far", "true"], capture_output=True)
            assert (ssh.returncode == 0) == works, ssh.stderr
        run = sweeper("clean", "--hosts", "far", "--ssh-config", config, "--python", sys.executable, *options, env=env)
        return run.exits(0 if works else 3).stderr

    return attempt


def test_include_match_and_what_fabric_alone_trips_on(serve, connect, tmp_path):
    serve("far", "ProxyJump none\nIdentityFile /no/such/key\nForwardAgent /no/such/socket")
    Path("config").write_text(Path("config").read_text().replace("Host far", "Match originalhost far"))
    Path("top").write_text(f"Include {tmp_path}/config\nMatch final all\nServerAliveInterval 5\n")
    assert connect(config="top") == ""


def test_proxy_jump_checks_the_jump_hosts_key_too(serve, connect):
    serve("gate")
    serve("far", "ProxyJump gate")
    connect()
    Path("gate/known_hosts").write_text(
        Path("gate/known_hosts").read_text().split()[0] + " " + Path("far/host_key.pub").read_text()
    )
    assert "host key of gate" in connect("--accept-new-host-keys", works=False, like_ssh=False)


def test_proxy_command(serve, connect, tmp_path):
    serve("gate")
    serve("far", f"ProxyCommand ssh -F {tmp_path}/config -W %h:%p gate")
    assert connect() == ""


def test_a_new_key_needs_the_flag_and_a_changed_one_is_always_refused(serve, connect):
    serve("far", "HashKnownHosts yes", prepare="rm far/known_hosts")
    assert "pass --accept-new-host-keys" in connect(works=False)
    connect("--accept-new-host-keys", like_ssh=False)
    connect()
    hashed = Path("far/known_hosts").read_text().split()[0]
    assert hashed.startswith("|1|")
    Path("far/known_hosts").write_text(f"{hashed} {Path('far/user_key.pub').read_text()}")
    assert "has changed" in connect("--accept-new-host-keys", works=False)


def test_the_known_one_of_several_host_keys_is_asked_for(serve, connect, tmp_path):
    prepare = (
        "ssh-keygen -q -t rsa -N '' -f rsa; echo \"$(cut -d' ' -f1 far/known_hosts) $(cat rsa.pub)\" >far/known_hosts"
    )
    serve("far", server=f"HostKey {tmp_path}/rsa", prepare=prepare)
    assert connect() == ""


@pytest.mark.parametrize(
    ("signing", "works"),
    [
        ("-s ca -n 127.0.0.1", True),
        ("-s ca -n elsewhere", False),
        ("-s ca -n 127.0.0.1 -V -2d:-1d", False),
        ("-s other -n 127.0.0.1", False),
    ],
)
def test_host_certificates(serve, connect, tmp_path, signing, works):
    prepare = f"""for name in ca other; do ssh-keygen -q -t ed25519 -N '' -f $name; done
                  ssh-keygen {signing} -h -I far far/host_key.pub
                  echo "@cert-authority * $(cat ca.pub)" >far/known_hosts"""
    serve("far", server=f"HostCertificate {tmp_path}/far/host_key-cert.pub", prepare=prepare)
    assert ("is not known" in connect(works=works)) != works


def test_a_key_known_without_the_port_is_enough(serve, connect):
    serve("far", prepare='echo "127.0.0.1 $(cat far/host_key.pub)" >far/known_hosts')
    assert connect() == ""


@pytest.mark.parametrize("revoke", ["cp far/host_key.pub revoked", "ssh-keygen -k -f revoked far/host_key.pub"])
def test_a_revoked_host_key(serve, connect, tmp_path, revoke):
    serve("far", f"RevokedHostKeys {tmp_path}/revoked", prepare="ssh-keygen -k -f revoked far/user_key.pub")
    connect()
    sh(f"rm revoked; {revoke}")
    assert "is revoked" in connect(works=False)


@pytest.mark.parametrize("certified", [False, True])
def test_an_encrypted_key_by_passphrase_and_by_agent(serve, connect, monkeypatch, tmp_path, certified):
    prepare = "ssh-keygen -q -t ed25519 -N '' -f ca; ssh-keygen -s ca -I me -n $(id -un) far/user_key.pub"
    server = f"AuthorizedKeysFile none\nTrustedUserCAKeys {tmp_path}/ca.pub"
    serve("far", "IdentitiesOnly yes", server * certified, prepare * certified)
    with (
        tempfile.TemporaryDirectory() as short,
        subprocess.Popen(["ssh-agent", "-D", "-a", f"{short}/agent"], stdout=subprocess.DEVNULL) as agent,
    ):
        try:
            wait_until(Path(short, "agent").exists)
            sh(f"SSH_AUTH_SOCK={short}/agent ssh-add far/user_key; ssh-keygen -p -P '' -N sesame -f far/user_key")
            assert "could not be read or decrypted" in connect(works=False)
            connect(like_ssh=False, env={"SWEEPER_SSH_PASSPHRASE": "sesame"})
            monkeypatch.setenv("SSH_AUTH_SOCK", f"{short}/agent")
            connect()
        finally:
            agent.terminate()


def test_doctor_says_what_to_do(serve, sweeper, slurm_build, tmp_path):
    serve("far", server='ForceCommand echo "motd"; echo TIER_N=1; eval "$SSH_ORIGINAL_COMMAND"')
    (closed,) = facts.free_ports(1, 10000, 19999)

    def doctor(*options, hosts="far", exits=3):
        return (
            sweeper("doctor", "--hosts", hosts, "--ssh-config", "config", "--python", sys.executable, *options)
            .exits(exits)
            .stdout
        )

    assert "ssh    python" in doctor(exits=0)
    assert "cannot reach 127.0.0.1" in doctor(hosts=f"far,127.0.0.1:{closed}")
    assert "name one with --python" in doctor("--python", "/no/python")
    assert "choose another with --remote-dir" in doctor("--remote-dir", "/proc/none")
    assert "widen --ports" in doctor("--ports", "20000-20000")
    build = shutil.copytree(slurm_build, tmp_path / "build")
    binary = (build / "bin/sdiag").read_bytes()
    (build / "bin/sdiag").write_bytes(binary.replace(b"libc.so.6", b"libq.so.6"))
    assert "needs libq.so.6" in doctor("--build", build)
    (build / "bin/sdiag").write_bytes(binary[:18] + (22).to_bytes(2, "little") + binary[20:])
    assert "the build is for s390x" in doctor("--build", build)
