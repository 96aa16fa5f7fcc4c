"""A git repository in the current folder."""

import subprocess
from pathlib import Path


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "init.defaultBranch=main"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def commit(subject, **files):
    if not Path(".git").exists():
        git("init", "--quiet")
    for name, text in files.items():
        Path(name).write_text(text)
    git("add", *files)
    git("commit", "--quiet", "--message", subject)
    return git("rev-parse", "HEAD")
