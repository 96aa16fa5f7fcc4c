"""sweeper with the real programs around it: pip, benchstat, pytest, Task Spooler."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ..rigs.program import FIXTURES, ROOT, TOOLS

NOBODY = 65534


@pytest.mark.online
def test_installed_from_git_it_runs_as_a_user_with_no_slurm_and_no_shell():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(
            ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "sweeper-results")
        )
        commit = "git init -q; git add -A; git -c user.name=test -c user.email=test@example.invalid commit -qm all"
        subprocess.run(["sh", "-ec", commit], cwd=folder / "source", check=True)
        install = ["install", "--quiet", "--no-compile", "--target", folder / "cluster", f"git+file://{folder}/source"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        shutil.rmtree(folder / "source")
        os.chown(folder, NOBODY, NOBODY)
        # This Python may live in root's home; Debian's is then of the same version.
        python = os.path.realpath(sys.executable)
        python = python if subprocess.run(["test", "-x", python], user=NOBODY).returncode == 0 else "/usr/bin/python3"
        done = subprocess.run(
            [python, "-m", "sweeper", "run", "--tiers", "100", "--remote-dir", folder / "remote", "--format", "html"],
            env={"PATH": os.defpath, "HOME": name, "PYTHONPATH": f"{name}/cluster"},
            **{
                "user": NOBODY,
                "group": NOBODY,
                "extra_groups": [],
                "cwd": folder,
                "capture_output": True,
                "text": True,
            },
        )
        assert done.returncode == 0 and "1 of 1 trial ok" in done.stdout, done.stderr
        assert not (folder / ".ssh").exists()


def test_the_real_benchstat_reads_the_export(cli):
    cli("report", FIXTURES / "results-v1", "--format", "benchstat", "--output", "both.txt")
    done = subprocess.run(
        [TOOLS / "go/benchstat", "-col", "build", "both.txt"], capture_output=True, text=True, check=True
    )
    assert "both.txt:" not in done.stderr and "e2e-tput-jps" in done.stdout and "(p=0.008 n=5)" in done.stdout


def test_the_described_scheduler_example_and_the_pytest_example(sweeper, remote_dir):
    Path("dist").mkdir()
    Path("dist/tsp").symlink_to(shutil.which("tsp"))
    config = ROOT / "examples/task-spooler/sweeper.toml"
    run = sweeper("run", "--config", config, "--build", "dist", "--tiers", "100", "--set", "slots=4").exits(0)
    assert (run.metrics["COMPLETED"], run.metrics["SLOTS"]) == (100, 4)
    env = {"BASELINE": "dist", "CANDIDATE": "dist", "TIERS": "20", "SWEEPER_REPEAT": "1", "SWEEPER_SETTLE": "0"}
    env |= {"SWEEPER_CONFIG": str(config), "SWEEPER_REMOTE_DIR": str(remote_dir)}
    example = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", ROOT / "examples/test_no_regression.py"]
    assert "1 passed" in subprocess.run(example, env=os.environ | env, capture_output=True, text=True).stdout
