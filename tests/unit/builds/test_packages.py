"""A program that is missing is downloaded with the real apt, or the error says why it cannot be."""

import shutil
from pathlib import Path

import pytest

from sweeper.base.errors import SweeperError
from sweeper.builds import packages
from sweeper.schedulers.programs import Packaged


@pytest.mark.skipif(not shutil.which("apt-get"), reason="this system has no apt")
def test_a_mirror_that_is_out_of_reach_is_not_blamed_on_the_package(tmp_path, monkeypatch):
    Path("sources.list").write_text(f"deb [trusted=yes] file:{tmp_path}/gone ./\n")
    Path("apt.conf").write_text(f'Dir::Etc::SourceList "{tmp_path}/sources.list"; Dir::Etc::SourceParts "-";')
    monkeypatch.setenv("APT_CONFIG", f"{tmp_path}/apt.conf")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(SweeperError, match=r"could not reach any of its mirrors\); install it on this machine"):
        packages.obtain(Packaged("it", ("absent",), {"absent": ("no-such-program",)}), print)
