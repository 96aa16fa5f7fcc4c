import os
import shutil
import signal
import tempfile
from pathlib import Path

import platformdirs
import pytest
from click.testing import CliRunner
from hypothesis import settings

from sweeper.cli import main

from .rigs import isolation, program, slurm

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.register_profile("long", derandomize=False, database=None, deadline=None, max_examples=3000)
settings.load_profile("seeded")


def pytest_xdist_setupnodes(specs):
    isolation.unpack_programs()
    python = isolation.python()
    for spec in specs:
        spec.python = python


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    is_isolated = isolation.IS_ISOLATED in os.environ
    for item in items:
        kind = item.path.relative_to(Path(__file__).parent).parts[0]
        if kind == "extended":
            item.add_marker(pytest.mark.extended)
        # Spur refuses to run beside another Spur, in whatever namespace.
        if item.get_closest_marker("spur") or (kind != "unit" and not is_isolated):
            item.add_marker(pytest.mark.xdist_group("serial"))


@pytest.fixture(autouse=True)
def _own_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("SWEEPER_", "GITHUB_", "GH_", "SSH_AUTH")) and not name.startswith("SWEEPER_TEST_"):
            monkeypatch.delenv(name)


@pytest.fixture
def cli():
    """Runs a command that touches no host, in this process."""

    def invoke(*arguments, exits=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exits and "a bug in sweeper" not in result.stderr, result.output
        return result

    return invoke


@pytest.fixture
def empty_cache():
    """In a user namespace /tmp seems to be another user's, and a cache there would be refused."""
    with tempfile.TemporaryDirectory(dir=platformdirs.user_cache_path("sweeper", ensure_exists=True)) as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def remote_dir():
    """Short, as a user's would be, and shared so that a build is uploaded once."""
    folder = Path(tempfile.mkdtemp(prefix="sw-"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def slurm_build(tmp_path_factory):
    return slurm.export_build(tmp_path_factory.mktemp("slurm"))


@pytest.fixture
def sweeper(tmp_path, remote_dir):
    """Starts the real program. Whatever the test does, nothing may be left behind."""
    started = []

    def start(*arguments, env=None, **options):
        env = {"SWEEPER_REMOTE_DIR": str(remote_dir), "SWEEPER_SETTLE": "0"} | (env or {})
        started.append(program.Sweeper(tmp_path, *arguments, env=env, **options))
        return started[-1]

    yield start
    for each in started:
        if each.process.poll() is None:
            each.signal(signal.SIGTERM).process.wait()
    assert program.leftovers(remote_dir) == []
