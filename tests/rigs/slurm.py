"""Real Slurm without sweeper around it: as a build on disk, and as a running cluster."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from sweeper.remote.agent import facts
from sweeper.remote.protocol import SYSTEM_PATH

from sweeper import scenarios
from sweeper.planning import plan
from sweeper.planning.settings import Settings
from sweeper.scenarios import sizing
from sweeper.schedulers.deployment import ClusterHost, ClusterSpec

from .program import wait_until


def export_build(folder, build=None):
    """The local default, or the given build with the munge that it lacks, as a folder that --build accepts."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(plan.make(Settings(build=build), Path(scratch), print).builds[0].archive[0], folder)
    return folder


def with_wrappers(build, folder, **scripts):
    """A copy of the build in which each named tool is a shell script that can call "$real"."""
    shutil.copytree(build, folder)
    for name, script in scripts.items():
        (folder / "bin" / name).rename(folder / "bin" / f"{name}.real")
        (folder / "bin" / name).write_text(f'#!/bin/bash\nreal=$(readlink -f "$0").real\n{script}\n')
    return folder


PLANTS = ("loop_turns", "sleep_us", "hold_us", "sync_kb", "burners", "leak_kb", "step_turns", "client_turns")


def with_slowdown(build, folder, **planted):
    """A copy with costs of these sizes, which planted.c defines. Needs cc."""
    assert planted.keys() <= set(PLANTS)
    preloaded = 'LD_PRELOAD=${real%/*}/../lib/planted.so exec -a NAME "$real" "$@"'
    with_wrappers(build, folder, **{name: preloaded.replace("NAME", name) for name in ("slurmctld", "slurmd")})
    if "client_turns" in planted:  # A wrapper would cost more than sbatch itself.
        subprocess.run(["patchelf", "--add-needed", "planted.so", folder / "bin/sbatch"], check=True)
    sizes = [f"-D{name.upper()}={planted.get(name, 0)}" for name in PLANTS]
    source = Path(__file__).with_name("planted.c")
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", *sizes, "-o", folder / "lib/planted.so", source], check=True)
    return folder


def lay_out(build, folder, jobs=1000, **chosen):
    """Writes the config that sweeper would. Returns the deployment and the environment that uses it."""
    made = plan.make(Settings(build=str(build)), folder, print)
    layout, machine = made.builds[0].layout, facts.describe()
    (folder / "build").symlink_to(build)
    for name, target in made.builds[0].links().items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(target)
    libraries = made.builds[0].library_path(str(folder))
    env = machine.base_environment() | {"PATH": f"{folder}/bin:{SYSTEM_PATH}", "LD_LIBRARY_PATH": libraries}
    address = machine.hostname_address if (machine.hostname_address or "").startswith("127.") else "127.0.0.1"
    host = ClusterHost(machine, address, facts.free_ports(2, 10000, 19999), str(folder), str(folder), env)
    nodes = made.scheduler.nodes([machine])
    workload = sizing.size(scenarios.load("burst")[1], jobs, nodes, "cpus", 0, None)
    version = subprocess.check_output(["slurmctld", "-V"], env=env, text=True)
    cluster = ClusterSpec(made.scheduler.services, [host], nodes, layout, version, chosen, workload, jobs, 3600)
    deployment = made.scheduler.deploy(cluster)
    for daemon in cluster.daemons:
        for name, text in (deployment.files[0] | daemon.files).items():
            (folder / name).touch(0o600)
            (folder / name).write_text(text)
        for name in daemon.folders:
            (folder / name).mkdir()
    return cluster.daemons, env | deployment.env


@contextlib.contextmanager
def running(build, munge_key=None, **chosen):
    """Yields a function that runs a client tool, with the cluster's environment as its `env`."""
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        daemons, env = lay_out(build, Path(folder), **chosen)
        if munge_key:
            Path(folder, "munge.key").write_text(munge_key)

        def ask(*argv):
            return subprocess.run(argv, env=env, cwd=folder, capture_output=True, text=True).stdout

        ask.env, ask.daemons = env, []
        try:
            for daemon in daemons:
                ask.daemons.append(subprocess.Popen(daemon.argv, env=env, stderr=subprocess.DEVNULL))
                wait_until(lambda: os.path.exists(f"{folder}/munge.socket"))
            wait_until(lambda: "idle" == ask("sinfo", "-h", "-o", "%T").strip())  # noqa: SIM300
            yield ask
        finally:
            ask("scancel", "--me")
            with contextlib.suppress(AssertionError):
                wait_until(lambda: not ask("squeue", "-h"), 20)
            for process in reversed(ask.daemons):
                process.terminate()
                process.wait()
