from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath


@dataclass(frozen=True)
class Layout:
    files: tuple[str, ...]
    programs: Mapping[str, str]
    library_folders: tuple[str, ...]
    read: Callable[[str], str]
    mentions: Callable[[str], bool]  # It says whether a program or library matches this pattern, in any case.

    def folder_of(self, file_name: str) -> str | None:
        return next((str(path.parent) for path in map(PurePosixPath, self.files) if path.name == file_name), None)


@dataclass(frozen=True)
class Packaged:
    """Programs that can be had from this machine or from its distribution's packages."""

    title: str
    packages: tuple[str, ...]
    programs: Mapping[str, tuple[str, ...]]  # With the file names that each may have.
    plugins: tuple[str, ...] = ()  # Their folder is taken whole; the libraries that these need, too.
    files: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # Each is the first match of its patterns.
