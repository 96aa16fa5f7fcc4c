import io
import os
import shutil
import stat
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from sweeper.base.errors import UsageError
from sweeper.builds import archives, formats
from sweeper.planning import plan
from sweeper.planning.settings import Settings

from ...rigs.program import FIXTURES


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


def with_libraries(tmp_path, **contents):
    make_build("dist/bin")
    for name in ("lib/libone.so.1", "lib/more/libone.so.1", "lib/more/libtwo.so", "lib/more/plugin.so"):
        Path("dist", name).parent.mkdir(exist_ok=True)
        Path("dist", name).write_text(contents.get(Path(name).stem, ""))
    return planned(tmp_path, "dist").builds[0]


def test_the_loader_is_given_one_folder_with_the_libraries_that_it_would_find_first(tmp_path):
    build = with_libraries(tmp_path)
    assert build.library_path("/here") == "/here/lib"
    assert {name: target for name, target in build.links().items() if name.startswith("lib/")} == {
        "lib/libone.so.1": "../build/lib/libone.so.1",
        "lib/libtwo.so": "../build/lib/more/libtwo.so",
        "lib/plugin.so": "../build/lib/more/plugin.so",
    }


@pytest.mark.parametrize("way", ["$ORIGIN/../share", "${ORIGIN}", "dladdr"])
def test_libraries_stay_in_their_folders_if_one_looks_beside_itself(tmp_path, way):
    build = with_libraries(tmp_path, libtwo=way)
    assert build.library_path("/here") == "/here/build/lib:/here/build/lib/more"
    assert not any(name.startswith("lib/") for name in build.links())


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
        [("link", "/etc"), ("link/escaped", None)],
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


def pack(kind, members):
    """A member is a name and either a file's bytes or a link's target."""
    if kind == "zip":
        with zipfile.ZipFile("build.zip", "w") as zipped:
            for name, content in members:
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (stat.S_IFLNK if isinstance(content, str) else stat.S_IFREG) << 16
                zipped.writestr(entry, content)
    else:
        with tarfile.open("build.tar", "w") as tar:
            for name, content in members:
                info = tarfile.TarInfo(name)
                if isinstance(content, str):
                    info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
                info.size, info.mode = len(content), 0
                tar.addfile(info, io.BytesIO(content))
    return Path(f"build.{kind}")


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_links_within_an_archive_are_kept_and_its_files_are_readable(kind):
    root = archives.unpack([pack(kind, [("bin/link", "../lib/real"), ("lib/real", b"code")])], Path("into"), "build")
    assert (os.readlink(root / "bin/link"), (root / "bin/link").read_bytes()) == ("../lib/real", b"code")
    assert (root / "lib/real").stat().st_mode & 0o600 == 0o600


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_a_link_that_a_later_link_would_turn_outwards_never_leads_out(kind):
    # Newer filters shorten the target to ".", which is harmless. With older ones it has to be refused.
    try:
        root = archives.unpack([pack(kind, [("up", "here/.."), ("here", ".")])], Path("into"), "build")
    except UsageError as error:
        assert "leads outside the archive ('up')" in str(error)
    else:
        assert (root / "up").resolve() == root.resolve()


@pytest.mark.parametrize("members", [[("../escaped", b"")], [("link", "..")], [("link", "a"), ("link/file", b"")]])
def test_a_zip_that_escapes_or_writes_through_a_link_is_refused(members):
    with pytest.raises(UsageError, match="leads outside the archive"):
        archives.unpack([pack("zip", members)], Path("into"), "build")
    assert sorted(os.listdir()) == ["build.zip", "into"]


@pytest.mark.parametrize("within", ["stage", "."])
def test_a_destdir_is_the_same_build_as_its_tarball_with_absolute_links(tmp_path, within):
    make_build("top/stage/opt/spur/bin")
    make_build("top/stage/opt/spur/lib", ["libx.so.1.0"])
    links = {
        "bin/sbatch": "/opt/spur/bin/squeue",
        "bin/squeue": "/opt/spur/bin/spur",
        "bin/gone": "/opt/spur/bin/absent",
        "bin/loop": "/opt/spur/bin/loop",
        "lib/libx.so": "libx.so.1",
        "lib/libx.so.1": "/opt/spur/lib/libx.so.1.0",
        "lib64": "/opt/spur/lib",
    }
    for name, target in links.items():
        os.symlink(target, f"top/stage/opt/spur/{name}")
    subprocess.run(["tar", "-cf", "stage.tar", "-C", f"top/{within}", "."], check=True)
    builds = [planned(tmp_path, source).builds[0] for source in ("stage.tar", "top/stage", "top/stage/opt/spur")]
    assert len({build.sha256 for build in builds}) == 1 and "lib64" in builds[0].layout.files
    assert [builds[0].layout.read(name).split()[-1] for name in ("bin/sbatch", "lib/libx.so")] == [
        "spur",
        "libx.so.1.0",
    ]


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_an_archives_absolute_link_never_brings_in_a_file_of_this_machine(tmp_path, kind):
    make_build("private", ["key"])
    links = [("key", f"{tmp_path}/private/key"), ("all", f"/../..{tmp_path}/private"), ("second", "all/key")]
    archive = pack(kind, [*links, *((name, b"#!/bin/sh") for name in ("spur", "spurctld", "spurd"))])
    assert planned(tmp_path, str(archive)).builds[0].layout.files == ("spur", "spurctld", "spurd")


def test_a_link_that_cannot_be_made_is_not_left_out():
    with pytest.raises(UsageError, match="cannot unpack build: Not a directory"):
        archives.unpack([pack("tar", [("file", b""), ("file/link", "gone")])], Path("into"), "build")


def test_a_hard_link_counts_as_a_symbolic_one_and_pipes_and_empty_folders_not_at_all(tmp_path):
    make_build("hard/bin")
    shutil.copytree("hard", "soft")
    os.link("hard/bin/spur", "hard/bin/squeue")
    os.symlink("spur", "soft/bin/squeue")
    os.mkfifo("hard/pipe")
    os.mkdir("hard/empty")
    shutil.make_archive("hard", "tar", "hard")
    assert planned(tmp_path, "hard.tar").builds[0].sha256 == planned(tmp_path, "soft").builds[0].sha256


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
    assert (
        "16: 4 a tier and build, then more where undecided while under 15 min are spent" in text
        and "x1.invalid, x2.invalid" in text
        and "a.b=3" in text
    )
    assert os.listdir() == ["dist"]


@pytest.mark.parametrize("beside", [["SHA256SUMS"], ["install.sh", "docs/notes.txt"]])
@pytest.mark.parametrize("place", ["", "dist/linux/"])
def test_an_artifacts_tarball_is_found_wherever_it_lies(tmp_path, place, beside):
    make_build("spur-v1")
    tarball = Path(shutil.make_archive("release", "gztar", ".", "spur-v1")).read_bytes()
    artifact = pack("zip", [(f"{place}release.tar.gz", tarball), *((name, b"#!/bin/sh") for name in beside)])
    shutil.unpack_archive(artifact, "unzipped")
    assert len({planned(tmp_path, build).builds[0].sha256 for build in ("spur-v1", "build.zip", "unzipped")}) == 1


def test_an_archive_beside_the_programs_is_part_of_the_build(tmp_path):
    make_build("dist")
    Path("dist/manual.tar.gz").write_text("not read")
    assert "manual.tar.gz" in planned(tmp_path, "dist").builds[0].layout.files


def test_several_tarballs_are_named_and_none_is_guessed(cli):
    pack("zip", [("arm64.tar.gz", b""), ("amd64.tar.gz", b"")])
    assert "(amd64.tar.gz, arm64.tar.gz)" in cli("run", "--tiers", "1", "--build", "build.zip", exits=2).stderr


def test_a_tarball_may_be_compressed_with_zstd(tmp_path, cli):
    make_build("dist")
    whole = formats.zstd.compress(Path(shutil.make_archive("dist", "tar", "dist")).read_bytes())
    Path("nightly.tar.zst").write_bytes(whole)
    made = planned(tmp_path, "nightly.tar.zst")
    assert (made.variants[0].label, made.builds[0].sha256) == ("nightly", planned(tmp_path, "dist").builds[0].sha256)
    Path("nightly.tar.zst").write_bytes(whole[: len(whole) // 2])
    assert "damaged" in cli("run", "--tiers", "1", "--build", "nightly.tar.zst", exits=2).stderr


def make_deb(name, programs, compression="xz"):
    make_build(f"{name}/usr/bin", programs)
    os.symlink(f"/usr/bin/{programs[0]}", f"{name}/usr/bin/{name}-link")
    os.makedirs(f"{name}/DEBIAN", 0o755)
    os.makedirs("debs", exist_ok=True)
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n"
    Path(name, "DEBIAN/control").write_text(control)
    subprocess.run(["dpkg-deb", f"-Z{compression}", "--build", name, "debs"], check=True)


def test_a_folder_of_packages_is_one_build(tmp_path):
    make_deb("client", ["spur"], "zstd")
    make_deb("daemons", ["spurctld", "spurd"])
    layout = planned(tmp_path, "debs").builds[0].layout
    assert layout.files == ("client-link", "daemons-link", "spur", "spurctld", "spurd")
    assert layout.read("client-link") == "#!/bin/sh\necho spur\n"


def test_a_packages_programs_can_be_run_where_they_are_unpacked():
    make_deb("client", ["spur"])
    os.chmod("client/usr/bin/spur", 0o4755)
    subprocess.run(["dpkg-deb", "--build", "client", "client.deb"], check=True)
    root = archives.unpack([Path("client.deb")], Path("into"), "build")
    assert subprocess.check_output([root / "usr/bin/client-link"]) == b"spur\n"
    assert stat.S_IMODE((root / "usr/bin/spur").stat().st_mode) == 0o755


def test_two_versions_of_a_package_are_not_one_build(cli):
    make_deb("old", ["spur", "spurctld", "spurd"])
    Path("old/usr/bin/spurd").write_text("#!/bin/sh\n")
    subprocess.run(["dpkg-deb", "--build", "old", "debs/new.deb"], check=True)
    assert "differ in ./usr/bin/spurd" in cli("run", "--tiers", "1", "--build", "debs", exits=2).stderr


def test_an_rpm_of_format_6_is_read_with_its_hard_and_absolute_links(tmp_path):
    """rpmbuild 6.1 made it. Its daemon has three names, and it also lists a folder and a ghost file."""
    layout = planned(tmp_path, str(FIXTURES / "format-6.rpm")).builds[0].layout
    daemon, client = "#!/bin/sh\necho daemon\n", "#!/bin/sh\necho client\n"
    expected = {"adaemon": daemon, "spurctld": daemon, "spurd": daemon, "spur": client, "sbatch": client, "empty": ""}
    assert {name: layout.read(name) for name in layout.files} == expected


@pytest.mark.parametrize("length", [100, 4600, -30])
def test_a_cut_off_rpm_is_refused(cli, length):
    Path("cut.rpm").write_bytes((FIXTURES / "format-6.rpm").read_bytes()[:length])
    assert "damaged" in cli("run", "--tiers", "1", "--build", "cut.rpm", exits=2).stderr


@pytest.mark.parametrize("content", [b"!<arch>\n", b"!<arch>\nshort", b"\xed\xab\xee\xdb", b"\xed\xab\xee\xdb" * 99])
def test_a_damaged_package_is_called_so(cli, content):
    Path("package").write_bytes(content)
    assert "damaged" in cli("run", "--tiers", "1", "--build", "package", exits=2).stderr


def test_an_archive_that_unpacks_to_too_much_is_refused_before_any_is_written(monkeypatch):
    huge = tarfile.TarInfo("huge")
    huge.size = 11 * 2**30
    Path("huge.tar").write_bytes(huge.tobuf())
    monkeypatch.setattr(archives, "MOST_ENTRIES", 2)
    for archive in (Path("huge.tar"), pack("zip", [(name, b"x") for name in "abc"])):
        with pytest.raises(UsageError, match="unpacks to over 10 GB or 2 files"):
            archives.unpack([archive], Path(archive.stem), "build")
        assert os.listdir(archive.stem) == []
