import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sweeper.base.errors import SweeperError, UsageError
from sweeper.base.options import SourceOptions
from sweeper.builds.git import cache, repository
from sweeper.remote import procfs

from ....rigs import program
from ....rigs.repository import commit, git

COPY_ALL = 'git describe --tags --always >described; cp -r * "$SWEEPER_PREFIX"'


@pytest.fixture(autouse=True)
def _own_cache(empty_cache, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(empty_cache))


def build(sha, command=COPY_ALL, say=print, **options):
    return cache.build(sha, SourceOptions(build_command=command, **options), say)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def new_repository(folder):
    folder.mkdir()
    os.chdir(folder)
    return folder


def test_a_commit_is_built_once_for_each_command_and_the_checkout_is_left_alone(tmp_path_factory):
    first, calls = commit("one", file="1"), tmp_path_factory.mktemp("calls") / "calls"
    commit("two", file="2")
    Path("file").write_text("not committed")
    before = snapshot(".")
    command = f'echo >> {calls}; touch litter; git push origin HEAD:refs/heads/new; cp file "$SWEEPER_PREFIX"'
    places = [build(first, each) for each in (command, command, command + " ")]
    assert [(place / "file").read_text() for place in places] == ["1"] * 3 and calls.read_text() == "\n\n"
    assert snapshot(".") == before


@pytest.mark.parametrize("in_a_linked_work_tree", [False, True])
def test_called_from_a_hook_it_leaves_the_users_commit_alone(tmp_path, slurm_build, in_a_linked_work_tree):
    main = new_repository(tmp_path / "main")
    commit("one", version="1")
    commit("two", version="2", notes="kept")
    if in_a_linked_work_tree:
        git("worktree", "add", "--quiet", "../linked")
        os.chdir("../linked")
    command = f'git rm -qr . && git tag mine && cp -a {slurm_build}/. "$SWEEPER_PREFIX"'
    hook = main / ".git/hooks/pre-commit"
    hook.write_text(
        f"#!/bin/sh\n{sys.executable} -m sweeper run --dry-run --tiers 1 --build git:HEAD~ --build-command '{command}'"
    )
    hook.chmod(0o755)
    Path("version").write_text("3")
    git("commit", "--quiet", "--all", "--message", "three")
    assert git("show", "--format=", "--name-status") == "M\tversion" and git("show", "HEAD:version") == "3"
    assert git("status", "--porcelain") == git("tag") == ""


def test_a_partial_clone_gives_the_whole_commit_or_the_cause(tmp_path):
    origin = new_repository(tmp_path / "origin")
    old = commit("one", file="1", gone="here")
    git("rm", "--quiet", "gone")
    commit("two", file="2")
    git("config", "uploadpack.allowFilter", "true")
    git("clone", "--quiet", "--filter=blob:none", f"file://{origin}", "../clone")
    os.chdir("../clone")
    before = snapshot(".")
    origin.rename(tmp_path / "away")
    with pytest.raises(SweeperError, match=r"does not appear to be a git repository|could not fetch|Could not read"):
        build(old)
    (tmp_path / "away").rename(origin)
    built = build(old)
    assert ((built / "file").read_text(), (built / "gone").read_text()) == ("1", "here")
    assert snapshot(".") == before


def test_a_cache_that_other_users_could_change_is_refused_with_the_cause(empty_cache):
    empty_cache.chmod(0o777)
    with pytest.raises(SweeperError, match=r"cannot be cached: .*writable by another user.*XDG_CACHE_HOME"):
        build("0" * 40)


def test_a_file_whose_object_is_lost_is_named():
    sha = commit("one", file="1", other="2")
    blob = git("rev-parse", "HEAD:file")
    Path(".git/objects", blob[:2], blob[2:]).unlink()
    with pytest.raises(SweeperError, match="file"):
        build(sha)


def test_a_shallow_clone_builds_what_it_has_and_refuses_a_range_with_a_gap(tmp_path):
    origin = new_repository(tmp_path / "origin")
    first = commit("one", file="1")
    git("tag", "v1")
    _, last = commit("two", file="2"), commit("three", file="3")
    git("tag", "v3")
    git("clone", "--quiet", "--depth=1", f"file://{origin}", "../clone")
    os.chdir("../clone")
    assert (build(last) / "described").read_text() == "v3\n"
    with pytest.raises(UsageError, match=r"not a commit.*--unshallow"):
        repository.resolve(first)
    git("fetch", "--quiet", "--depth=1", "origin", "tag", "v1")
    with pytest.raises(UsageError, match=r"not all here.*--unshallow"):
        repository.first_parents("v1", "v3")


def test_a_submodule_is_at_its_own_commit_from_the_users_copy_or_from_its_url(tmp_path, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "protocol.file.allow", "VALUE_0": "always"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    library = new_repository(tmp_path / "library")
    commit("old", part="old")
    main = new_repository(tmp_path / "main")
    commit("begin", file="1")
    git("submodule", "--quiet", "add", "../library", "sub folder")
    with_old = commit("add the library", file="2")
    os.chdir("sub folder")
    commit("not pushed", part="new")
    os.chdir(main)
    git("commit", "--quiet", "--all", "--message", "update the library")
    before = snapshot(".")
    assert (build(with_old) / "sub folder/part").read_text() == "old"
    assert (build(git("rev-parse", "HEAD")) / "sub folder/part").read_text() == "new" and snapshot(".") == before
    git("clone", "--quiet", str(main), "../without")
    os.chdir("../without")
    assert (build(with_old, COPY_ALL + " ") / "sub folder/part").read_text() == "old"
    shutil.rmtree(library)
    with pytest.raises(SweeperError, match="fetching the submodule sub folder"):
        build(with_old, COPY_ALL + "  ")
    git("config", "submodule.sub folder.update", "none")
    assert not (build(with_old, COPY_ALL + "  ") / "sub folder/part").exists()


def test_a_pointer_to_git_lfs_is_not_taken_for_its_file(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    files = {".gitattributes": "*.bin filter=lfs", "a.bin": "version https://git-lfs.github.com/spec/v1\nsize 9\n"}
    with pytest.raises(SweeperError, match=r"a.bin is kept in Git LFS"):
        build(commit("one", **files))


def test_a_commit_is_built_again_when_anything_that_bears_on_it_changes(tmp_path_factory, monkeypatch):
    sha, tools, said = commit("one", file="1"), tmp_path_factory.mktemp("tools"), []
    (tools / "cc").write_text(f"#!/bin/sh\ncat {tools}/version")
    (tools / "cc").chmod(0o755)
    (tools / "version").write_text("12")
    (tools / "build.sh").write_text('echo $CFLAGS $(cc) >"$SWEEPER_PREFIX/made"')
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    monkeypatch.setenv("CFLAGS", "-O2")

    def made():
        return build(sha, f"sh {tools}/build.sh", said.append) / "made"

    assert made().read_text() == "-O2 12\n"
    monkeypatch.setenv("SSH_TTY", "/dev/pts/9")
    assert made().read_text() == "-O2 12\n" and len(said) == 1
    monkeypatch.setenv("CFLAGS", "-O0")
    assert made().read_text() == "-O0 12\n" and "for a change in $CFLAGS;" in said[-1]
    (tools / "version").write_text("13")
    assert made().read_text() == "-O0 13\n" and "for a change in cc;" in said[-1]
    (tools / "build.sh").write_text('echo mended >"$SWEEPER_PREFIX/made"')
    assert made().read_text() == "mended\n"
    made().write_text("tampered")
    assert made().read_text() == "mended\n" and "the cached copy was altered" in said[-1]


@pytest.mark.parametrize(
    ("command", "reason"),
    [('touch "$SWEEPER_PREFIX/x"; echo no; exit 4', "exited with 4 .*: no"), ("true", "put nothing")],
)
def test_a_failed_build_is_not_cached(command, reason):
    sha = commit("one", file="1")
    for _ in range(2):
        with pytest.raises(SweeperError, match=reason):
            build(sha, command)


def test_a_variable_that_the_command_names_counts_and_a_file_that_it_writes_does_not(tmp_path_factory, monkeypatch):
    shas, said = [commit("one", file="1"), commit("two", file="2")], []
    monkeypatch.setenv("TARGET", str(tmp_path_factory.mktemp("target")))
    command = 'cp file $TARGET; echo $CI_CFLAGS | cat $TARGET/file - >"$SWEEPER_PREFIX/made"'
    for flags in ("-O2", "-O2", "-O0"):
        monkeypatch.setenv("CI_CFLAGS", flags)
        made = [(build(sha, command, said.append) / "made").read_text() for sha in shas]
        assert made == [f"1{flags}\n", f"2{flags}\n"]
    assert len(said) == 4


def test_no_commit_is_built_among_the_files_of_another(monkeypatch):
    first, second = commit("one", file="1"), commit("two", file="2")
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)
    build(first)
    with pytest.raises(SweeperError, match="whose files would get into the build"):
        build(second)


def hanging(pid_file):
    """One process leaves the build's session, as a compiler's server does."""
    return f"setsid sleep 300 & echo $! $$ >{pid_file}.new; mv {pid_file}.new {pid_file}; exec sleep 300"


def survivors(pid_file):
    return [pid for pid in pid_file.read_text().split() if procfs.stat(int(pid))[:1] not in ([], ["Z"])]


def test_a_build_that_hangs_fails_at_the_limit_and_leaves_nothing(tmp_path):
    with pytest.raises(SweeperError, match="the build command ran past the --build-timeout of 4 s"):
        build(commit("one", file="1"), hanging(tmp_path / "pids"), build_timeout="4s")
    assert survivors(tmp_path / "pids") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_build_ends_with_sweeper_and_is_not_cached(tmp_path, number):
    commit("one", file="1")
    flags = ("--dry-run", "--tiers", "1", "--build", "git:HEAD", "--build-command", hanging(tmp_path / "pids"))
    with subprocess.Popen([sys.executable, "-m", "sweeper", "run", *flags]) as process:
        program.wait_until((tmp_path / "pids").exists)
        process.send_signal(number)
    program.wait_until(lambda: not survivors(tmp_path / "pids"))
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).glob("sweeper/commits/*.json"))


def test_history_is_by_first_parents_from_the_merge_base():
    base = commit("base", a="")
    git("checkout", "--quiet", "-b", "side")
    commit("side", b="")
    git("checkout", "--quiet", "-b", "release", base)
    commit("backport", e="")
    git("checkout", "--quiet", "main")
    commit("before", c="")
    git("merge", "--quiet", "side", "--message", "merge")
    commit("after", d="")
    for good in (base, "release"):
        assert [each.subject for each in repository.first_parents(good, "main")] == ["base", "before", "merge", "after"]
    assert [each.subject for each in repository.first_parents("side", "main")] == ["side", "merge", "after"]
    git("checkout", "--quiet", "--orphan", "stranger")
    commit("unrelated", f="")
    for good, bad, message in [
        ("main", "side", "--bad names the later one"),
        ("main", "main", "--bad names the later one"),
        ("stranger", "main", "no ancestor in common"),
        ("--all", "main", "not a commit"),
    ]:
        with pytest.raises(UsageError, match=message):
            repository.first_parents(good, bad)


def test_run_takes_a_revision_as_a_build(cli, slurm_build):
    commit("one", file="1")
    plan = ("run", "--tiers", "1", "--dry-run", "--build", "git:main")
    assert "needs --build-command" in cli(*plan, exits=2).stderr
    assert " main (" in cli(*plan, "--build-command", f'cp -a {slurm_build}/. "$SWEEPER_PREFIX"').stdout
    assert "is for builds named git:" in cli(*plan[:4], "--build-command", "make", exits=2).stderr
