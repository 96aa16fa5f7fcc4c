"""What would stop a run, doctor names first."""

from ..rigs import slurm
from ..rigs.network import sh


def test_a_library_check_that_cannot_run_is_said(network, tmp_path):
    host = network.add()
    sh(f"nsenter --mount --target {host.sshd.pid} mount --bind /dev/null /usr/bin/ldd")
    assert "libraries were not checked" in network.sweeper(tmp_path, "doctor").exits(0).stdout


def test_a_controller_that_cannot_start_is_a_problem(sweeper, slurm_build, tmp_path):
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", slurmctld="ulimit -c 0; kill -ILL $$")
    assert "slurmctld does not run there" in sweeper("doctor", "--build", build).exits(3).stdout


def test_hosts_that_slurm_cannot_join_are_named(network, tmp_path):
    first, other_account, walled = network.add(), network.add(user="root"), network.add()
    text = network.sweeper(tmp_path, "doctor", hosts=[first, other_account]).exits(3).stdout
    assert "node2: the account is root (uid 0)" in text
    walled.sh("""nft add table inet wall; nft add chain inet wall in '{ type filter hook input priority 0; }'
                 nft add rule inet wall in tcp dport 20000-32000 reject with tcp reset""")
    assert "node1 cannot reach node3" in network.sweeper(tmp_path, "doctor", hosts=[first, walled]).exits(3).stdout


def test_a_job_that_no_node_can_hold_is_a_problem(sweeper, tmp_path):
    (tmp_path / "wide.toml").write_text(
        '[classes.wide]\nshare = 1\ncpus = 8\n[[phases]]\nname = "all"\naction = "submit"\n'
        'milestones = [{ name = "done", until = "finished" }]'
    )
    env = {"SWEEPER_SCENARIO": "wide.toml", "SWEEPER_SLOTS": "4", "SWEEPER_TIERS": "1"}
    refusal = sweeper("run", env=env).exits(2).stderr.splitlines()[-1].partition(": ")[2]
    assert "8" in refusal and refusal in sweeper("doctor", env=env).exits(3).stdout
