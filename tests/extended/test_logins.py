"""Logins that need root or more packages: passwords, PAM, Kerberos, a PKCS#11 token, and a current OpenSSH."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ..rigs import sshd
from ..rigs.network import PASSWORD, USER, sh
from ..rigs.program import TOOLS, wait_until

PASSWORD_ONLY = "PubkeyAuthentication no\nKbdInteractiveAuthentication no"
SEED = "5eed" * 10
KERBEROS = """\
[libdefaults]
default_realm = LAB.TEST
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
qualify_shortname = ""
[realms]
LAB.TEST = {{
  kdc = 127.0.0.1:8888
  kdc_listen = 127.0.0.1:8888
  kdc_tcp_listen = 127.0.0.1:8888
  database_name = {0}/principals
  key_stash_file = {0}/stash
}}
"""
each_client = pytest.mark.parametrize("client", ["auto", "paramiko", "openssh"])


def ssh(network, host):
    return [*network.prefix, "ssh", "-F", network.config, host.name, "true"]


def clean(network, *options, hosts=None):
    names = ",".join(host.name for host in hosts or network.hosts)
    where = ["--hosts", names, "--ssh-config", network.config]
    return [*network.prefix, sys.executable, "-m", "sweeper", "clean", *where, *options]


def configure(network, text):
    network.config.write_text(f"{text}\nHost *\n{network.config.read_text()}")


def add_with_pam(network, methods, module):
    host = network.add(sshd=f"UsePAM yes\nAuthenticationMethods {methods}")
    rules = f"auth required {module}\naccount required pam_permit.so\nsession required pam_permit.so\n"
    (host.folder / "etc/pam.d/sshd").unlink(missing_ok=True)  # A link to the shared copy.
    (host.folder / "etc/pam.d/sshd").write_text(rules)
    return host


@each_client
def test_a_password_from_the_environment_is_tried_once(network, tmp_path, client):
    hosts = [network.add(sshd=PASSWORD_ONLY), add_with_pam(network, "keyboard-interactive", "pam_unix.so nodelay")]
    run = network.sweeper(tmp_path, "clean", "--ssh-client", client, env={"SWEEPER_SSH_PASSWORD": "wrong"})
    assert "refused the login" in run.exits(3).stderr
    assert (hosts[0].folder / "sshd.log").read_text().count("Failed password") == 1
    network.sweeper(tmp_path, "clean", "--ssh-client", client, env={"SWEEPER_SSH_PASSWORD": PASSWORD}).exits(0)


@each_client
def test_one_typed_password_serves_all_hosts_and_a_jump_host_has_its_own(network, client):
    _, *hosts = (network.add(sshd=PASSWORD_ONLY) for _ in range(3))
    configure(network, "Host node2 node3\nProxyJump node1")
    typed = ("password: ", f"{PASSWORD}\n")
    code, shown = sshd.at_a_terminal(clean(network, "--ssh-client", client, hosts=hosts), typed, typed)
    assert code == 0 and PASSWORD not in shown, shown
    assert [name[-1] == "1" for name in re.findall(r"(\S+)'s password", shown)] == [True, False]


def test_a_second_step_that_asks_nothing(network, tmp_path):
    host = add_with_pam(network, "publickey,keyboard-interactive", "pam_permit.so")
    assert sshd.at_a_terminal(ssh(network, host))[0] == 0
    assert "openssh (a login by keyboard-interactive)" in network.sweeper(tmp_path, "doctor").exits(0).stdout


def test_a_one_time_code_is_asked_for_and_the_password_is_not_taken_for_it(network, tmp_path):
    host = add_with_pam(network, "publickey,keyboard-interactive", "pam_oath.so usersfile=/etc/users.oath")
    (host.folder / "etc/users.oath").write_text(f"HOTP {USER} - {SEED}\n")
    first, second = (("One-time password", sh(f"oathtool --counter {number} {SEED}")) for number in (0, 1))
    assert sshd.at_a_terminal(ssh(network, host), first)[0] == 0
    refused = network.sweeper(tmp_path, "clean", env={"SWEEPER_SSH_PASSWORD": second[1].strip()}).exits(3)
    assert "One-time password" in refused.stderr
    code, shown = sshd.at_a_terminal(clean(network), first, second)  # The first has been used.
    assert code == 0, shown


def test_gssapi(network, tmp_path, monkeypatch):
    host = network.add(
        sshd="GSSAPIAuthentication yes\nGSSAPIStrictAcceptorCheck no\nAuthenticationMethods gssapi-with-mic"
    )
    configure(network, "GSSAPIAuthentication yes")
    (host.folder / "etc/krb5.conf").unlink(missing_ok=True)
    for path in (tmp_path / "krb5.conf", host.folder / "etc/krb5.conf"):
        path.write_text(KERBEROS.format(tmp_path))
    for name, file in (("KRB5_CONFIG", "krb5.conf"), ("KRB5_KDC_PROFILE", "krb5.conf"), ("KRB5CCNAME", "tickets")):
        monkeypatch.setenv(name, str(tmp_path / file))
    tools = TOOLS / "logins"
    sh(f"""{tools}/sbin/kdb5_util create -s -P {PASSWORD}
           {tools}/sbin/kadmin.local addprinc -pw {PASSWORD} {USER}
           {tools}/sbin/kadmin.local addprinc -randkey host/{host.address}
           {tools}/sbin/kadmin.local ktadd -k {host.folder}/etc/krb5.keytab host/{host.address}""")
    assert subprocess.run(ssh(network, host)).returncode == 255
    assert "refused the login" in network.sweeper(tmp_path, "clean").exits(3).stderr
    with contextlib.ExitStack() as stack:
        stack.callback(stack.enter_context(subprocess.Popen([*network.prefix, tools / "sbin/krb5kdc", "-n"])).kill)
        kinit = [*network.prefix, tools / "bin/kinit", USER]
        wait_until(lambda: subprocess.run(kinit, input=PASSWORD, text=True).returncode == 0, 10)
        network.sweeper(tmp_path, "clean").exits(0)
        assert subprocess.run(ssh(network, host)).returncode == 0


def test_a_key_on_a_pkcs11_token(network, tmp_path, monkeypatch):
    host = network.add()
    Path("softhsm.conf").write_text(f"directories.tokendir = {tmp_path}/tokens\n")
    monkeypatch.setenv("SOFTHSM2_CONF", str(tmp_path / "softhsm.conf"))
    sh(f"""mkdir tokens; softhsm2-util --init-token --free --label card --pin 246810 --so-pin 135790
           openssl genpkey -quiet -algorithm RSA -out key; chmod 600 key
           softhsm2-util --import key --token card --label key --id 01 --pin 246810
           ssh-keygen -y -f key >{host.folder}/etc/authorized_keys; rm key""")
    configure(network, "PKCS11Provider /usr/lib/softhsm/libsofthsm2.so")
    for argv in (ssh(network, host), clean(network)):
        code, shown = sshd.at_a_terminal(argv, ("Enter PIN for 'card'", "246810\n"))
        assert code == 0 and "246810" not in shown, shown


@pytest.mark.parametrize("second_file", [False, True])
def test_current_openssh_wants_principals_and_reads_every_revocation_file(monkeypatch, tmp_path, second_file):
    with sshd.Servers() as servers:
        if second_file:
            servers.start("far", f"RevokedHostKeys {tmp_path}/far/user_key.pub {tmp_path}/far/host_key.pub")
        else:
            servers.start_certified("-s ca")
        monkeypatch.setenv("PATH", f"{TOOLS}/logins/bin:{os.environ['PATH']}")
        assert not sshd.ssh_gets_in()
        result = sshd.attempt()
    assert result.exit_code == 3 and ("is revoked" if second_file else "the host key of far") in result.stderr
