import glob
import hashlib
import json
import os
import time

from ..protocol import Undone
from . import Refused
from .marker import MARKER
from .workspace import remove_tree

PREFIX = "sweeper-build-"


def is_cached(path: str) -> bool:
    """A build counts as cached only if it is whole and untouched since it was unpacked."""
    marker = os.path.join(path, MARKER)
    try:
        with open(marker) as file:
            intact = os.fstat(file.fileno()).st_uid == os.getuid() and json.load(file) == _inventory(path)
    except (OSError, ValueError):
        return False
    if intact:
        os.utime(marker)  # The marker's time tells remove_unused of the last use.
    return intact


def install(archive: str, archive_sha256: str, path: str) -> None:
    """A build is unpacked beside its archive and renamed into place, so that it is never seen half there."""
    import tarfile  # Most agents find their build cached, and start sooner without it.

    digest = hashlib.sha256()
    with open(archive, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    if digest.hexdigest() != archive_sha256:
        raise Refused("the build was damaged on its way to the host")
    staging = archive + ".unpacked"
    with tarfile.open(archive) as tar:
        tar.extraction_filter = lambda member, _: member  # sweeper packed it from checked paths.
        tar.extractall(staging)
    os.remove(archive)
    with open(os.path.join(staging, MARKER), "w") as marker:
        json.dump(_inventory(staging), marker)
    if not is_cached(path):  # A host that shares the directory may have been quicker.
        remove_tree(path)
        try:
            os.rename(staging, path)
        except OSError:
            if not is_cached(path):
                raise
    remove_tree(staging)


def remove_unused(root: str, days: float, undone: Undone) -> None:
    for marker in glob.glob(os.path.join(glob.escape(root), PREFIX + "*", MARKER)):
        info = os.stat(marker)
        if info.st_uid == os.getuid() and time.time() - info.st_mtime >= days * 86400:
            remove_tree(os.path.dirname(marker))
            undone.note_removal(os.path.dirname(marker), not os.path.lexists(os.path.dirname(marker)))


def _inventory(path: str) -> dict[str, list[int]]:
    """A file's change time is noted because, unlike its size and modification time, it cannot be put back."""
    inventory = {}
    for parent, _, names in os.walk(path):
        for name in names:
            info = os.lstat(os.path.join(parent, name))
            inventory[os.path.join(parent[len(path) :], name)] = [info.st_size, info.st_ctime_ns]
    inventory.pop(MARKER, None)
    return inventory
