"""If `ssh HOST` works, sweeper works; and if it refuses, so does sweeper. Each case asks both."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from sweeper.remote.agent import facts

from sweeper.base.errors import ConnectionLost
from sweeper.base.values import HostName
from sweeper.builds import packages
from sweeper.remote import procfs
from sweeper.ssh.connection import LOGINS_THROUGH_JUMPS, Dialer
from sweeper.ssh.target import Resolver

from ..rigs import isolation, program, sshd
from ..rigs.program import wait_until
from ..rigs.sshd import sh

BOTH = ("paramiko", "openssh")
SWEEPER = (sys.executable, "-m", "sweeper", "clean", "--ssh-config", "config", "--python", sys.executable)
each_client = pytest.mark.parametrize("client", BOTH)


@pytest.fixture(autouse=True)
def _client_on_the_path(monkeypatch):
    client = packages.obtain(isolation.SSH_CLIENT, print)
    monkeypatch.setenv("PATH", f"{client.programs['ssh'].parent}:{os.environ['PATH']}")
    for name, value in client.environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def servers():
    with sshd.Servers() as started:
        yield started


@pytest.fixture
def serve(servers):
    return servers.start


@pytest.fixture
def agent():
    """The socket of an empty ssh-agent."""
    with (
        tempfile.TemporaryDirectory() as short,
        subprocess.Popen(["ssh-agent", "-D", "-a", f"{short}/agent"], stdout=subprocess.DEVNULL) as process,
    ):
        wait_until(Path(short, "agent").exists)
        yield f"{short}/agent"
        process.terminate()


def connect(*options, client="auto", works=True, like_ssh=True, config="config", env=None):
    if like_ssh:
        accept_new = ["-oStrictHostKeyChecking=accept-new"] * ("--accept-new-host-keys" in options)
        assert sshd.ssh_gets_in(*accept_new, config=config) == works
    result = sshd.attempt("--ssh-client", client, *options, config=config, env=env)
    assert result.exit_code == (0 if works else 3), result.output
    return result.stderr


def paramiko_is_refused(name):
    result = sshd.attempt("--ssh-client", "paramiko")
    return result.exit_code == 2 and f"paramiko cannot honour {name} for far" in result.stderr


def target(client="auto"):
    return Resolver(Path("config"), None, False, client).resolve(HostName("far"))


def connections(name):
    return Path(name, "log").read_text().count("Connection from")


@each_client
def test_include_match_and_what_fabric_alone_trips_on(serve, tmp_path, client):
    serve("far", "ProxyJump none\nIdentityFile /no/such/key\nForwardAgent /no/such/socket")
    Path("config").write_text(Path("config").read_text().replace("Host far", "Match originalhost far"))
    Path("top").write_text(f"Include {tmp_path}/config\nMatch final all\nServerAliveInterval 5\n")
    assert connect(config="top", client=client) == ""


@each_client
def test_settings_for_an_interactive_login_do_no_harm(serve, client):
    port = serve("gate")
    serve("far", f"RequestTTY force\nRemoteCommand tmux\nLogLevel QUIET\nLocalForward {port} 127.0.0.1:{port}")
    assert connect(client=client, like_ssh=False) == ""


@pytest.mark.parametrize(
    ("setting", "chosen"),
    [
        ("IdentitiesOnly yes\nCiphers aes256-ctr\nHashKnownHosts yes", "paramiko"),
        ("HostKeyAlias other", "openssh (hostkeyalias)"),
        ("KnownHostsCommand /bin/true", "openssh (knownhostscommand)"),
        ("IdentityFile ~/%h", "openssh (a token in identityfile)"),
        ("UserKnownHostsFile /dev/null", "openssh (a new host key)"),
        ("ProxyJump 127.0.0.2", "openssh (a jump host)"),
    ],
)
def test_only_plain_settings_go_to_paramiko(serve, setting, chosen):
    serve("far", setting)
    assert target().describe_client() == chosen


@pytest.mark.parametrize("client", ["auto", *BOTH])
def test_proxy_jump_checks_the_jump_hosts_key_too(serve, client):
    serve("gate")
    serve("far", "ProxyJump gate")
    connect(client=client)
    sh('echo "$(cut -d" " -f1 gate/known_hosts) $(cat far/host_key.pub)" >gate/known_hosts')
    assert "host key of gate" in connect("--accept-new-host-keys", client=client, works=False)


@each_client
def test_tokens_in_a_chain_of_jump_hosts(serve, client):
    serve("outer")
    serve("to-127.0.0.1")
    serve("far", "ProxyJump outer,%r@to-%h")
    connect(client=client)
    assert connections("outer") == connections("to-127.0.0.1") == 2


@each_client
def test_a_host_that_is_down_behind_a_jump_host(serve, client):
    serve("gate")
    serve("far", f"ProxyJump gate\nPort {facts.free_ports(1, 20000, 29999)[0]}")
    assert "cannot reach far" in connect(client=client, works=False)


def test_proxy_command(serve, tmp_path):
    serve("gate")
    serve("far", f"ProxyCommand ssh -q -F {tmp_path}/config -W %h:%p gate")
    assert connect() == ""
    assert paramiko_is_refused("proxycommand")


@each_client
def test_a_new_key_needs_the_flag_and_a_changed_one_is_always_refused(serve, client):
    serve("far", "HashKnownHosts yes", prepare="rm far/known_hosts")
    assert "pass --accept-new-host-keys" in connect(client=client, works=False)
    connect("--accept-new-host-keys", client=client, like_ssh=False)
    connect(client=client)
    hashed = Path("far/known_hosts").read_text().split()[0]
    assert hashed.startswith("|1|")
    Path("far/known_hosts").write_text(f"{hashed} {Path('far/user_key.pub').read_text()}")
    assert "has changed" in connect("--accept-new-host-keys", client=client, works=False)


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_changed_key_is_refused_once_whatever_the_settings(serve, kind):
    prepare = f"""ssh-keygen -q -t {kind} -N '' -f old
                  echo "$(cut -d' ' -f1 far/known_hosts) $(cat old.pub)" >far/known_hosts"""
    serve("far", "StrictHostKeyChecking no", prepare=prepare)
    assert target().client == "paramiko"
    for count, client in enumerate(("auto", "openssh"), 1):
        assert "far/known_hosts:1" in connect(client=client, works=False, like_ssh=False)
        assert connections("far") == count


@each_client
def test_the_known_one_of_several_host_keys_is_asked_for(serve, tmp_path, client):
    prepare = """ssh-keygen -q -t rsa -b 2048 -N '' -f rsa
                 echo "$(cut -d' ' -f1 far/known_hosts) $(cat rsa.pub)" >far/known_hosts"""
    serve("far", server=f"HostKey {tmp_path}/rsa", prepare=prepare)
    assert connect(client=client) == ""


def test_a_key_known_without_the_port_is_enough(serve):
    serve("far", prepare='echo "127.0.0.1 $(cat far/host_key.pub)" >far/known_hosts')
    assert connect() == ""


def test_known_hosts_command(serve, tmp_path):
    serve("far", f"KnownHostsCommand /bin/cat {tmp_path}/listed", prepare="mv far/known_hosts listed")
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
def test_host_certificates(servers, signing, works):
    servers.start_certified(signing)
    assert ("is not known" in connect(works=works)) != works
    assert paramiko_is_refused("@cert-authority in known_hosts")


def test_a_certificate_without_principals_is_up_to_this_version_of_ssh(servers):
    servers.start_certified("-s ca")
    connect(works=sshd.ssh_gets_in(), like_ssh=False)


@pytest.mark.parametrize("revoke", ["cp far/host_key.pub revoked", "ssh-keygen -k -f revoked far/host_key.pub"])
def test_a_revoked_host_key(serve, tmp_path, revoke):
    serve("far", f"RevokedHostKeys {tmp_path}/revoked", prepare="ssh-keygen -k -f revoked far/user_key.pub")
    connect()
    sh(f"rm revoked; {revoke}")
    assert "is revoked" in connect(works=False)
    assert paramiko_is_refused("revokedhostkeys")


def test_an_authority_in_a_plain_revocation_file(servers, tmp_path):
    servers.start_certified(client=f"RevokedHostKeys {tmp_path}/ca.pub")
    assert "is revoked" in connect(works=False)


@pytest.mark.parametrize(("pin", "options"), [("cat pinned", ()), ("true", ("--accept-new-host-keys",))])
def test_a_revoked_authority_beats_a_pinned_key_and_accept_new(servers, pin, options):
    servers.start_certified()
    sh(f'(echo "@revoked * $(cat ca.pub)"; {pin}) >>far/known_hosts')
    assert "is revoked" in connect(*options, works=False)
    assert paramiko_is_refused("@cert-authority in known_hosts, @revoked in known_hosts")


def test_a_key_in_the_second_of_two_revocation_files(serve, tmp_path):
    """An ssh that takes only one file refuses the setting itself."""
    serve("far", f"RevokedHostKeys {tmp_path}/far/user_key.pub {tmp_path}/far/host_key.pub")
    assert not sshd.ssh_gets_in()
    result = sshd.attempt()
    assert result.exit_code and re.search("is revoked|extra arguments", result.stderr)


@pytest.mark.parametrize(("client", "certified"), [("auto", False), ("paramiko", False), ("auto", True)])
def test_an_encrypted_key_by_passphrase_and_by_agent(serve, agent, monkeypatch, tmp_path, client, certified):
    prepare = "ssh-keygen -q -t ed25519 -N '' -f ca; ssh-keygen -s ca -I me -n $(id -un) far/user_key.pub"
    server = f"AuthorizedKeysFile none\nTrustedUserCAKeys {tmp_path}/ca.pub"
    serve("far", "IdentitiesOnly yes" * (client == "auto"), server * certified, prepare * certified)
    sh(f"SSH_AUTH_SOCK={agent} ssh-add far/user_key; ssh-keygen -p -a 1 -P '' -N sesame -f far/user_key")
    for env in ({}, {"SWEEPER_SSH_PASSPHRASE": "wrong"}):
        assert "could not be read or decrypted" in connect(client=client, works=False, env=env)
    connect(client=client, like_ssh=False, env={"SWEEPER_SSH_PASSPHRASE": "sesame"})
    monkeypatch.setenv("SSH_AUTH_SOCK", agent)
    connect(client=client)
    assert not certified or paramiko_is_refused("a user certificate")


def test_identities_only_offers_an_agents_key_whose_public_half_is_named(serve, agent, monkeypatch):
    serve("far", "IdentitiesOnly yes")
    monkeypatch.setenv("SSH_AUTH_SOCK", agent)
    sh("ssh-add far/user_key; rm far/user_key")
    connect()
    Path("config").write_text(Path("config").read_text().replace("user_key", "another_key"))
    assert "refused the login" in connect(works=False)


@each_client
def test_a_passphrase_is_typed_once_for_all_hosts(serve, tmp_path, client):
    serve("far", prepare="ssh-keygen -p -a 1 -P '' -N sesame -f far/user_key")
    serve("near", server=f"AuthorizedKeysFile {tmp_path}/far/user_key.pub", prepare="rm near/user_key*")
    argv = [*SWEEPER, "--hosts", "far,near", "--ssh-client", client, "--identity", tmp_path / "far/user_key"]
    code, shown = sshd.at_a_terminal([*argv, "--remote-dir", tmp_path], ("Passphrase for", "sesame\n"))
    assert code == 0 and shown.count("Passphrase") == 1 and "sesame" not in shown, shown


def test_algorithms_that_paramiko_lacks(serve):
    serve("far", server="Ciphers chacha20-poly1305@openssh.com")
    assert connect() == ""
    assert "no acceptable ciphers" in connect(client="paramiko", works=False, like_ssh=False)


@each_client
def test_the_users_list_of_ciphers_is_kept_to(serve, client):
    serve("far", "Ciphers aes256-ctr", "Ciphers aes128-ctr")
    assert "cipher" in connect(client=client, works=False)


@pytest.mark.parametrize("host", ["far", "gate"])
def test_a_control_master_is_used_but_never_started_or_stopped(serve, tmp_path, host):
    with tempfile.TemporaryDirectory() as short, contextlib.ExitStack() as stack:
        sharing = f"ControlMaster auto\nControlPath {short}/%C\nControlPersist 60"
        serve("gate", sharing * (host == "gate"))
        serve("far", "ProxyJump gate\n" + sharing * (host == "far"))
        connect(like_ssh=False)
        assert os.listdir(short) == []
        stack.callback(sh, f"ssh -F config -O exit {host}")
        sh(f"cd /; ssh -F {tmp_path}/config -fN {host} >/dev/null 2>&1; rm {tmp_path}/{host}/user_key")
        connect()
        assert sshd.ssh_gets_in() and connections(host) == 2


@each_client
def test_a_stream_carries_bytes_and_tells_an_exit_from_a_lost_connection(serve, client):
    def drain(stream):
        return b"".join(iter(lambda: stream.receive(5), None))

    serve("far")
    data = os.urandom(3 << 20)
    with contextlib.closing(Dialer(False)) as dialer:
        stream = dialer.start(
            target(client), ["sh", "-c", "cat >$0; cat $0; echo oh >&2; exit 7", f"{Path.cwd()}/f"], 9
        )
        stream.send(data)
        stream.close_input()
        assert (drain(stream), stream.exit_status(), stream.stderr) == (data, 7, b"oh\n")
        stream = dialer.start(target(client), ["sh", "-c", "read _; kill $PPID; read _"], 9)  # Its own sshd.
        stream.send(b"\n")
        assert (drain(stream), stream.exit_status()) == (b"", None)
        with pytest.raises(ConnectionLost):
            stream.send(data)
    assert sshd.clients() == []


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), pytest.param(signal.SIGKILL, -9, marks=pytest.mark.extended)]
)
def test_ssh_outlasts_a_signal_to_the_terminal_and_then_goes(serve, sweeper, remote_dir, number, code):
    serve("gate")
    serve("far", "ProxyJump gate")
    where = ("--hosts", "far", "--ssh-config", "config", "--python", sys.executable)
    run = sweeper("run", *where, "--tiers", "2", "--sleep", "300")
    program.daemon("sleep")
    assert len(sshd.clients()) == 2
    run.signal(number).exits(code)
    if number == signal.SIGINT:
        assert run.file("host-1/slurmctld.log").exists() and sshd.clients() == []
    wait_until(lambda: not sshd.clients() and not program.leftovers(remote_dir))


@each_client
def test_a_server_that_hangs_up_at_first_is_tried_again(serve, client):
    with socket.create_connection(("127.0.0.1", serve("far", server="MaxStartups 1"))) as crowd:

        def make_room():
            wait_until(lambda: "past MaxStartups" in Path("far/log").read_text())
            crowd.close()

        crowd.recv(1)
        threading.Thread(target=make_room).start()
        assert connect(client=client, like_ssh=False) == ""


def test_ctrl_c_during_a_login_leaves_no_ssh(serve, sweeper):
    serve("far", "ProxyCommand sleep 300")
    run = sweeper("clean", "--hosts", "far", "--ssh-config", "config")
    wait_until(lambda: any("-E" in procfs.read(f"/proc/{pid}/cmdline") for pid in sshd.clients()))
    run.signal(signal.SIGINT).exits(130)
    assert sshd.clients() == []


def test_a_login_that_was_waiting_for_its_turn_does_not_start_after_closing(serve):
    serve("gate", "ProxyCommand sleep 300")
    serve("far", "ProxyJump gate")
    with ThreadPoolExecutor(LOGINS_THROUGH_JUMPS + 1) as pool, contextlib.closing(Dialer(False)) as dialer:
        logins = [pool.submit(dialer.start, target(), ["true"], 9) for _ in range(LOGINS_THROUGH_JUMPS + 1)]
        wait_until(lambda: len(sshd.clients()) >= 2 * LOGINS_THROUGH_JUMPS)
        dialer.close()
        assert not wait(logins, 5).not_done
        wait_until(lambda: not sshd.clients())


@each_client
def test_a_stream_that_two_threads_close_is_taken_down_in_order(serve, client):
    serve("far")
    with ThreadPoolExecutor(1) as pool, contextlib.closing(Dialer(False)) as dialer:
        stream, steps = dialer.start(target(client=client), ["cat"], 9), []

        def meet_another_closer():
            wait([pool.submit(stream.close)], 0.3)
            steps.append("first")

        stream.callback(steps.append, "second")
        stream.callback(meet_another_closer)
    assert steps == ["first", "second"]


@each_client
def test_no_login_starts_after_closing(serve, client):
    serve("far")
    with contextlib.closing(Dialer(False)) as dialer:
        dialer.close()
        with pytest.raises(ConnectionLost):
            dialer.start(target(client), ["true"], 9)
    assert connections("far") == 0


def test_this_machine_through_openssh(sweeper):
    assert re.search(r"localhost +openssh ", sweeper("doctor", "--ssh-client", "openssh").exits(0).stdout)


@pytest.mark.extended
def test_doctor_says_what_to_do(serve, sweeper, slurm_build, tmp_path):
    serve("far", server='ForceCommand echo "motd"; echo TIER_N=1; eval "$SSH_ORIGINAL_COMMAND"')
    (closed,) = facts.free_ports(1, 10000, 19999)

    def doctor(*options, hosts="far", exits=3):
        return (
            sweeper("doctor", "--hosts", hosts, "--ssh-config", "config", "--python", sys.executable, *options)
            .exits(exits)
            .stdout
        )

    assert re.search(r"ssh +python.*\n.*\nfar +paramiko ", doctor(exits=0))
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
