"""Turns each source that the user named, or the scheduler's default, into a whole build."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ..base import Say
from ..base.errors import UsageError
from ..base.options import SourceOptions
from ..base.values import local_path
from ..results.model import CiRun
from ..scenarios.model import Resource
from ..schedulers.abilities import ChecksBuilds
from ..schedulers.base import Scheduler
from . import archives, contents, packages
from .git import cache, repository
from .references import is_pr_base, is_remote, split_label, without_secrets

if TYPE_CHECKING:
    from ..github.runs import Artifact

# An artifact's zip may hold a tarball that holds packages.
MOST_NESTED = 2


class Sources:
    """Reads each source once, however many variants name it. None stands for the scheduler's default build."""

    def __init__(
        self,
        references: list[str | None],
        known: Iterable[Scheduler],
        options: SourceOptions,
        scratch: Path,
        say: Say,
    ) -> None:
        self._program_names = {name for each in known for names in each.programs.values() for name in names}
        self._options, self._scratch, self._say = options, scratch, say
        self.named = [self._label_and_pinned_source(reference) for reference in references]
        self._artifacts = self._find_artifacts()
        self.ci_runs: dict[str | None, CiRun] = {source: each.run for source, each in self._artifacts.items()}
        self._trees = {
            source: self._read(source, scratch / f"build-{at}") if source else None
            for at, source in enumerate(dict.fromkeys(source for _, source in self.named))
        }
        self.file_names = next((contents.file_names(tree) for tree in self._trees.values() if tree is not None), None)

    def builds(self, scheduler: Scheduler, resource: Resource) -> dict[str | None, contents.Build]:
        return {source: self._complete(source, scheduler, resource) for source in self._trees}

    def _label_and_pinned_source(self, reference: str | None) -> tuple[str | None, str | None]:
        label, source = split_label(reference) if reference else (None, None)
        if source and source.startswith("pr:"):
            from ..github import downloads

            source = downloads.with_commit(source, self._options, self._say)
        elif source and source.startswith("git:"):
            revision = source.removeprefix("git:")
            label, source = label or revision, f"git:{repository.resolve(revision)}"
        return label, source

    def _find_artifacts(self) -> dict[str, "Artifact"]:
        prs = list(dict.fromkeys(source for _, source in self.named if source and source.startswith("pr:")))
        with_base = any(is_pr_base(source) for _, source in self.named)
        if not prs and not with_base:
            return {}
        from ..github import runs

        return runs.artifacts(prs, with_base, self._options, self._say)

    def _read(self, source: str, into: Path) -> contents.Tree:
        path, artifact = local_path(source), self._artifacts.get(source)
        if source.startswith("git:"):
            path = cache.build(source.removeprefix("git:"), self._options, self._say)
        elif artifact or (is_remote(source) and not path.exists()):
            from ..github import downloads

            record = artifact.record if artifact else None
            path = downloads.fetch(source, self._options, into.with_suffix(".download"), self._say, record)
        if not path.exists():
            raise UsageError(f"the build {source} does not exist")
        try:
            return self._unwrap(path, into, without_secrets(source))
        except OSError as error:
            raise UsageError(f"cannot read the build {source}: {error}") from error

    def _unwrap(self, path: Path, into: Path, shown: str) -> contents.Tree:
        """Where there is no scheduler's program, the build is in the archives that lie there."""
        tree = contents.read_tree(path if path.is_dir() else archives.unpack([path], into / "0", shown))
        for depth in range(1, MOST_NESTED + 1):
            inner = [item for name, item in tree.items() if isinstance(item, Path) and name.endswith(archives.SUFFIXES)]
            if not inner or self._program_names & contents.file_names(tree):
                break
            chosen = archives.one_build(sorted(inner), shown)
            tree = contents.read_tree(archives.unpack(chosen, into / str(depth), shown))
        return tree

    def _complete(self, source: str | None, scheduler: Scheduler, resource: Resource) -> contents.Build:
        tree, shown = self._trees[source], source and without_secrets(source)
        if tree is None:
            if not scheduler.default_build:
                raise UsageError(f"{scheduler.name} needs a build; name one with --build")
            tree = packages.as_tree(scheduler.default_build, self._say)
        try:
            found = contents.find_programs(tree, scheduler.programs)
            if lacking := [name for name in scheduler.programs if name not in found]:
                raise UsageError(f"the build {shown} lacks {', '.join(lacking)}")
            for package in filter(None, (service.package for service in scheduler.services)):
                if next(iter(package.programs)) not in contents.find_programs(tree, package.programs):
                    own, added = contents.file_names(tree), packages.as_tree(package, self._say)
                    tree = tree | {
                        f"{package.title}/{name}": item for name, item in added.items() if Path(name).name not in own
                    }
            build = contents.Build(tree, scheduler, self._scratch)
        except OSError as error:
            raise UsageError(f"cannot read the build {shown}: {error}") from error
        if isinstance(scheduler, ChecksBuilds) and (flaw := scheduler.lacking(build.layout, resource)):
            raise UsageError(f"the build {shown} lacks {flaw}")
        return build
