"""Checks out the whole of a commit, in a repository that borrows the objects of the user's and cannot write to it."""

import os
import re
import shutil
from pathlib import Path

from ...base.errors import UsageError
from .repository import git, neutral_environment
from .steps import BuildSteps

# These settings say where missing objects and submodules come from, so the copy gets them too.
COPIED_SETTINGS = re.compile(r"remote\..+\.(url|promisor|partialclonefilter)|submodule\..+\.(url|update)|lfs\.url")
# These settings say how to log in there. They may hold a token, so only sweeper's own git commands see them.
LENT_SETTINGS = re.compile(r"(http|credential|url|protocol|filter)\..+|core\.sshcommand")
LFS_POINTER = b"version https://git-lfs"


def check_out(sha: str, into: Path, steps: BuildSteps, source: Path | None = None) -> None:
    """`source` is the git folder of one of the user's submodules. By default the commit is of the repository here."""
    reading = neutral_environment() | {"GIT_DIR": str(source)} if source else dict(os.environ)
    settings = _pairs(git("config", "--null", "--list", env=reading))
    lent = [pair for pair in settings if LENT_SETTINGS.fullmatch(pair[0])]
    env = _with_settings([*lent, ("core.hooksPath", os.devnull)])
    _borrow(into, reading, env, [pair for pair in settings if COPIED_SETTINGS.fullmatch(pair[0])])
    steps.run("git checkout", ["git", "checkout", "--quiet", "--detach", sha], into, env)

    def listed(*selection: str) -> list[str]:
        return git("-C", into, "ls-files", "-z", *selection, env=env).split("\0")[:-1]

    if missing := listed("--deleted"):  # git exits 0 after some files could not be read.
        raise steps.failure(f"git could not get {missing[0]}")
    for name in listed(":(attr:filter=lfs)"):
        if (into / name).lstat().st_size < 1024 and (into / name).read_bytes().startswith(LFS_POINTER):
            raise steps.failure(f"{name} is kept in Git LFS, which needs `git lfs install`, and was not fetched")
    for entry in listed("--stage"):
        if found := re.fullmatch(r"160000 (\w+) \d\t(.*)", entry, re.DOTALL):
            _check_out_submodule(found[1], found[2], into, steps, reading, env)


def _borrow(into: Path, reading: dict[str, str], env: dict[str, str], settings: list[tuple[str, str]]) -> None:
    """Makes an empty repository that has the source's objects and tags."""
    object_format = git("rev-parse", "--show-object-format", env=reading)
    git("init", "--quiet", "--template=", f"--object-format={object_format}", into, env=env)
    common = _path_of(reading, "--git-common-dir")
    # The two folders differ in a hook that is shown a push before git accepts it.
    folders = {common / "objects", _path_of(reading, "--git-path", "objects")}
    (into / ".git/objects/info/alternates").write_bytes(b"\n".join(map(os.fsencode, folders)))
    if (common / "shallow").exists():
        shutil.copy(common / "shallow", into / ".git")
    if "remote.origin.url" not in dict(settings):  # A submodule's relative URL then starts from the work tree.
        settings = [*settings, ("remote.origin.url", str(common.parent if common.name == ".git" else common))]
    for key, value in settings:
        git("-C", into, "config", key, value, env=env)
        if key.startswith("remote.") and key.endswith(".url"):
            git("-C", into, "config", key.removesuffix("url") + "pushurl", os.devnull, env=env)
    tags = git("for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags", env=reading)
    if tags:
        git("-C", into, "update-ref", "--stdin", env=env, stdin=tags + "\n")


def _check_out_submodule(
    sha: str, path: str, parent: Path, steps: BuildSteps, reading: dict[str, str], env: dict[str, str]
) -> None:
    """Takes the commit from the user's own copy of the submodule if that has it, and otherwise from its URL."""
    modules = parent / ".gitmodules"
    declared = _pairs(git("config", "--null", "--list", "--file", modules, env=env)) if modules.exists() else []
    key = next((key for key, value in declared if key.endswith(".path") and value == path), "submodule.none.path")
    name = key.removeprefix("submodule.").removesuffix(".path")
    chosen = dict(declared + _pairs(git("-C", parent, "config", "--null", "--list", env=env)))
    if chosen.get(f"submodule.{name}.update") == "none":
        return
    own = _path_of(reading, "--git-path", f"modules/{name}")
    if _has_commit(own, sha):
        check_out(sha, parent / path, steps, own)
    else:
        argv = ["git", "submodule", "update", "--init", "--recursive", "--checkout", "--", path]
        steps.run(f"fetching the submodule {path}", argv, parent, env)


def _path_of(env: dict[str, str], *option: str) -> Path:
    return Path(git("rev-parse", *option, env=env)).absolute()


def _has_commit(git_folder: Path, sha: str) -> bool:
    try:
        git("--git-dir", git_folder, "cat-file", "-e", sha, env=neutral_environment())
    except UsageError:
        return False
    return True


def _pairs(listing: str) -> list[tuple[str, str]]:
    """Reads `git config --null --list`, in which a key with no value is true."""
    entries = (entry.partition("\n") for entry in listing.split("\0") if entry)
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def _with_settings(settings: list[tuple[str, str]]) -> dict[str, str]:
    """Returns an environment that gives git those of the settings that it does not have outside a repository."""
    env = neutral_environment()
    everywhere = _pairs(git("config", "--null", "--list", env=env | {"GIT_DIR": os.devnull}))
    lacking = [pair for pair in settings if pair not in everywhere]
    for number, (key, value) in enumerate(lacking, int(env.get("GIT_CONFIG_COUNT") or 0)):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        env["GIT_CONFIG_COUNT"] = str(number + 1)
    return env
