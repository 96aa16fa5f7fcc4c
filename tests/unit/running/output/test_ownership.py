import os
import subprocess
import sys
from pathlib import Path

import pytest

from sweeper.base.errors import SweeperError, UsageError
from sweeper.planning.settings import gather
from sweeper.results import store
from sweeper.results.model import Results, Trial
from sweeper.results.redaction import Redactor
from sweeper.running.output.outdir import OutDir
from sweeper.running.progress import Progress
from sweeper.searching.folder import SearchFolder

FOLDER = Path("deep/out")
HOLDER = """
import pathlib, sys
from sweeper.running.output.ownership import FolderLock
print(FolderLock().take(pathlib.Path(sys.argv[1])), flush=True)
input()
"""


def out_dir(resume=False, path=FOLDER):
    return OutDir(path, resume, Redactor())


def test_a_sweep_that_waited_for_the_folder_keeps_what_was_finished_meanwhile():
    first, second = out_dir(), out_dir(resume=True)
    holding = first.owned(0, print)
    holding.__enter__()

    def finish_the_first(message):
        assert message == "waiting for the sweep that is writing to deep/out"
        first.begin(Results(trials=[]))
        first.add([Trial(build="a", tier=1, status="ok")], [{}])
        holding.__exit__(None, None, None)

    with second.owned(60, finish_the_first):
        second.begin(Results(trials=[]))
    assert len(store.load(FOLDER).trials) == 1 and os.listdir(FOLDER) == ["results.json"]


@pytest.mark.parametrize("path", [FOLDER, None])
def test_a_folder_has_one_writer_whether_or_not_it_was_named(path):
    first = out_dir(path=path)
    with first.owned(0, print):
        first.begin(Results(trials=[]))
        with pytest.raises(SweeperError, match="another sweep is writing"), out_dir(True, first.path).owned(0, print):
            pass


def test_a_new_sweep_is_refused_if_the_folder_was_filled_before_it_got_there():
    first, second = out_dir(), out_dir()
    with first.owned(0, print):
        first.begin(Results(trials=[]))
    with pytest.raises(UsageError, match="already holds results"), second.owned(0, print):
        pass


def search_folder(**flags):
    return SearchFolder(gather({"config": os.devnull, "out": FOLDER, **flags}, {}), "bisect", Progress())


@pytest.mark.parametrize("name", ["search.json", "results.json", "report.md", "steps"])
def test_a_new_search_overwrites_nothing(name):
    FOLDER.mkdir(parents=True)
    (FOLDER / name).touch()
    with pytest.raises(UsageError, match="already holds"):
        search_folder()


def test_a_search_keeps_a_sweep_out_of_its_folder():
    with search_folder().owned(0, print), pytest.raises(SweeperError, match="another sweep"), out_dir().owned(0, print):
        pass


def test_resuming_a_search_that_never_began_is_refused_and_leaves_no_folder():
    with pytest.raises(UsageError, match="the folder of the search"), search_folder(resume=True).owned(0, print):
        pass
    assert os.listdir() == []


def test_the_lock_dies_with_its_process():
    argv = [sys.executable, "-c", HOLDER, FOLDER]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        with pytest.raises(SweeperError, match="another sweep"), out_dir().owned(0, print):
            pass
        holder.kill()
    with out_dir().owned(0, print):
        assert os.listdir(FOLDER) == []


def test_a_sweep_that_never_began_leaves_no_folder():
    with out_dir().owned(0, print):
        assert FOLDER.is_dir()
    assert os.listdir() == []
