"""Builds each side of a case from a clone, which is only read. CC, RUSTUP_TOOLCHAIN and the like are inherited."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from .cases import Build, Reverted, SwitchedOff

# Nothing is ever installed here, so a build cannot fall back on another's libraries or plugins.
SLURM_PREFIX = "/nonexistent/slurm"
SLURM_OPTIONS = (
    f"--prefix={SLURM_PREFIX}",
    *("--disable-debug", "--disable-x11", "--without-hdf5", "--disable-slurmrestd", "--disable-sview"),
    *("--disable-static", "CFLAGS=-O2 -g1"),
)
# Spur's own release profile takes much longer to build.
SPUR_PROFILE = {"CARGO_PROFILE_RELEASE_OPT_LEVEL": "1", "CARGO_PROFILE_RELEASE_LTO": "off"}


def prefix(folder: Path, build: Build) -> Path:
    return folder / "builds" / build.name


def obtain(folder: Path, build: Build, clone: Path) -> None:
    """A scheduler's builds share one source tree, so that each compiles only what differs from the last."""
    if prefix(folder, build).exists():
        return
    print(f"building {build.name}", flush=True)
    tree, staged = folder / "sources" / build.scheduler, folder / "staged"
    check_out(clone, tree, build)
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir()
    installed = INSTALLERS[build.scheduler](tree, staged)
    prefix(folder, build).parent.mkdir(exist_ok=True)
    installed.rename(prefix(folder, build))
    shutil.rmtree(staged, ignore_errors=True)


def check_out(clone: Path, tree: Path, build: Build) -> None:
    """The forced checkout also puts back the fix that the last build took out."""
    if not (tree / ".git").exists():
        subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", clone, tree], check=True)
    commit = git(clone, "rev-parse", "--verify", f"{build.commit}^{{commit}}").decode().strip()
    git(tree, "checkout", "--quiet", "--force", "--detach", commit)
    if build.mended:
        path, faulty, sound = build.mended
        (tree / path).write_text((tree / path).read_text().replace(faulty, sound))
    match build.without:
        case Reverted(fix):
            git(tree, "apply", "--reverse", stdin=git(clone, "diff-tree", "--patch", fix, "--", "src"))
        case SwitchedOff(_, path, pattern, replacement):
            text, count = re.subn(pattern, replacement, (tree / path).read_text())
            if count != 1:
                raise SystemExit(f"{build.name}: {pattern} must match once in {path}, and matches {count} times")
            (tree / path).write_text(text)


def git(repository: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    return subprocess.check_output(["git", "-C", repository, *arguments], input=stdin)


def install_slurm(tree: Path, staged: Path) -> Path:
    make = ["make", "--silent", f"--jobs={os.cpu_count()}", "--directory=src", "LIBTOOLFLAGS=--silent"]
    if not (tree / "config.status").exists():
        subprocess.run(["./configure", "--quiet", *SLURM_OPTIONS], cwd=tree, check=True)
    subprocess.run(make, cwd=tree, check=True)
    subprocess.run([*make, "install", f"DESTDIR={staged}"], cwd=tree, check=True)
    return Path(f"{staged}{SLURM_PREFIX}")


def install_spur(tree: Path, staged: Path) -> Path:
    packages = [f"--package={name}" for name in ("spur-cli", "spurctld", "spurd")]
    argv = ["cargo", "build", "--release", "--target-dir=target", *packages]
    subprocess.run(argv, cwd=tree, env=os.environ | SPUR_PROFILE, check=True)
    for name in ("spur", "spurctld", "spurd"):
        shutil.copy(tree / "target/release" / name, staged)
    return staged


INSTALLERS = {"slurm": install_slurm, "spur": install_spur}
