import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from sweeper.planning import plan
from sweeper.planning.settings import Settings


def make_build(folder, names=("spur", "spurctld", "spurd")):
    Path(folder).mkdir(parents=True)
    for name in names:
        Path(folder, name).write_text(f"#!/bin/sh\necho {name}\n")


def planned(tmp_path, build):
    return plan.make(Settings(build=build), Path(tmp_path, os.urandom(4).hex()), print)


def test_a_build_is_its_content_however_it_is_packed(tmp_path):
    make_build("spur-v1/bin")
    shutil.make_archive("release", "gztar", ".", "spur-v1")
    shutil.make_archive("flat", "zip", "spur-v1/bin")
    with zipfile.ZipFile("artifact.zip", "w") as artifact:
        artifact.write("release.tar.gz")
    plans = [
        planned(tmp_path, build) for build in ("spur-v1", "spur-v1/bin", "release.tar.gz", "flat.zip", "artifact.zip")
    ]
    assert {(each.scheduler.name, each.builds[0].sha256) for each in plans} == {("spur", plans[0].builds[0].sha256)}
    assert [each.variants[0].label for each in plans] == ["spur-v1", "bin", "release", "flat", "artifact"]


def test_a_change_of_the_same_size_and_time_is_another_build(tmp_path):
    make_build("dist")
    before, times = planned(tmp_path, "dist").builds[0].sha256, os.stat("dist/spurd")
    Path("dist/spurd").write_text("#!/bin/sh\necho spurD\n")
    os.utime("dist/spurd", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert planned(tmp_path, "dist").builds[0].sha256 != before


def test_a_missing_binary_is_named(cli):
    make_build("dist", ["spurctld", "spur"])
    assert "lacks spurd" in cli("run", "--tiers", "1", "--build", "dist", exits=2).stderr


@pytest.mark.parametrize(
    "members",
    [
        [("../escaped", None)],
        [("/escaped", None)],
        [("link", "/etc/passwd")],
        [("a/link", "../../escaped")],
        [("link", ".."), ("link/escaped", None)],
        [("here", "."), ("here/up", "..")],
    ],
)
def test_an_archive_that_escapes_is_refused(cli, members):
    with tarfile.open("build.tar", "w") as tar:
        for name, target in members:
            info = tarfile.TarInfo(name)
            if target:
                info.type, info.linkname = tarfile.SYMTYPE, target
            tar.addfile(info, io.BytesIO())
    assert "leads outside the archive" in cli("run", "--tiers", "1", "--build", "build.tar", exits=2).stderr


def test_a_cut_off_archive_is_refused(cli):
    make_build("dist")
    whole = Path(shutil.make_archive("build", "gztar", "dist")).read_bytes()
    Path("build.tar.gz").write_bytes(whole[: len(whole) // 2])
    assert "damaged" in cli("run", "--tiers", "1", "--build", "build.tar.gz", exits=2).stderr


def test_a_dry_run_prints_the_plan_and_makes_nothing(cli):
    make_build("dist")
    text = cli(
        "run", "--tiers", "1,2", "--build", "dist", "--candidate-set", "a.b=3", "--hosts", "x[1-2].invalid", "--dry-run"
    ).stdout
    assert "20: 5 a tier and build" in text and "x1.invalid, x2.invalid" in text and "a.b=3" in text
    assert os.listdir() == ["dist"]
