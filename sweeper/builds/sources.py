"""From what the user named, or did not, to a whole build."""

from pathlib import Path

from ..base.errors import UsageError
from ..base.options import GitHubOptions
from ..base.values import local_path
from ..scenarios.model import Resource
from ..schedulers.base import Scheduler
from . import archives, contents, packages
from .references import is_remote, split_label, without_secrets


class Sources:
    """Reads each source once, however many variants name it. No source stands for the scheduler's default build."""

    def __init__(self, references: list[str | None], github: GitHubOptions, scratch: Path, say: packages.Say) -> None:
        self.named = [_identify(reference, github, say) for reference in references]
        self._scratch, self._say = scratch, say
        self._trees = {
            source: _read(source, github, scratch / f"build-{at}", say) if source else None
            for at, source in enumerate(dict.fromkeys(source for _, source in self.named))
        }
        self.file_names = next((contents.file_names(tree) for tree in self._trees.values() if tree is not None), None)

    def builds(self, scheduler: Scheduler, resource: Resource) -> dict[str | None, contents.Build]:
        return {
            source: _complete(tree, source, scheduler, resource, self._scratch, self._say)
            for source, tree in self._trees.items()
        }


def _identify(reference: str | None, github: GitHubOptions, say: packages.Say) -> tuple[str | None, str | None]:
    """The label, if one is given, and the source, with a PR's commit filled in."""
    label, source = split_label(reference) if reference else (None, None)
    if source and source.startswith("pr:"):
        from ..github import downloads

        source = downloads.with_commit(source, github, say)
    return label, source


def _read(source: str, github: GitHubOptions, scratch: Path, say: packages.Say) -> contents.Tree:
    path = local_path(source)
    if is_remote(source) and not path.exists():
        from ..github import downloads

        path = downloads.fetch(source, github, scratch.with_suffix(".download"), say)
    if not path.exists():
        raise UsageError(f"the build {source} does not exist")
    try:
        return contents.read_tree(path if path.is_dir() else archives.unpack(path, scratch, without_secrets(source)))
    except OSError as error:
        raise UsageError(f"cannot read the build {source}: {error}") from error


def _complete(
    tree: contents.Tree | None,
    source: str | None,
    scheduler: Scheduler,
    resource: Resource,
    scratch: Path,
    say: packages.Say,
) -> contents.Build:
    source = source and without_secrets(source)
    if tree is None:
        if not scheduler.default_build:
            raise UsageError(f"{scheduler.name} needs a build; name one with --build")
        tree = packages.as_tree(scheduler.default_build, say)
    try:
        if lacking := [
            name for name in scheduler.programs if name not in contents.find_programs(tree, scheduler.programs)
        ]:
            raise UsageError(f"the build {source} lacks {', '.join(lacking)}")
        companion = scheduler.companion
        if companion and next(iter(companion.programs)) not in contents.find_programs(tree, companion.programs):
            own = contents.file_names(tree)
            added = packages.as_tree(companion, say)
            tree = tree | {
                f"{companion.title}/{name}": item for name, item in added.items() if Path(name).name not in own
            }
        build = contents.Build(tree, scheduler, scratch)
    except OSError as error:
        raise UsageError(f"cannot read the build {source}: {error}") from error
    if flaw := scheduler.check_build(build.layout, resource):
        raise UsageError(f"the build {source} lacks {flaw}")
    return build
