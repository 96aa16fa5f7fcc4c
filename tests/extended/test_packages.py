"""Builds as their packagers make them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from sweeper.planning import plan
from sweeper.planning.settings import Settings

SPEC = """Name: spur
Version: 1
Release: 1
Summary: Spur
License: MIT
%description
%package client
Summary: Its client
%description client
%install
mkdir -p %buildroot/usr/bin; cd %buildroot/usr/bin
printf '#!/bin/sh\\necho daemon\\n' >spurd; ln spurd spurctld; touch empty
printf '#!/bin/sh\\necho client\\n' >spur; ln -s /usr/bin/spur sbatch
%files
/usr/bin/{spurd,spurctld,empty}
%files client
/usr/bin/spur
/usr/bin/sbatch
"""


@pytest.mark.parametrize("payload", ["gzdio", "bzdio", "xzdio", "zstdio"])
def test_rpms_with_their_hard_and_absolute_links_are_one_build(tmp_path, payload):
    Path("spur.spec").write_text(SPEC)
    macros = [f"-D_topdir {tmp_path}/top", f"-D_binary_payload w3.{payload}", f"-D_dbpath {tmp_path}/database"]
    subprocess.run(["rpmbuild", "--quiet", "-ba", *macros, "spur.spec"], check=True)
    layout = plan.make(Settings(build="top"), tmp_path / "scratch", print).builds[0].layout
    said = {name: layout.read(name).split()[-1:] for name in layout.files}
    assert said == {"empty": [], "sbatch": ["client"], "spur": ["client"], "spurctld": ["daemon"], "spurd": ["daemon"]}


def test_a_slurm_linked_with_rpath_loads_its_own_libraries(sweeper, slurm_build, tmp_path):
    """The prefix that it was built for is there too, with a library that nothing could run with."""
    build, prefix = shutil.copytree(slurm_build, tmp_path / "build"), tmp_path / "prefix"
    prefix.mkdir()
    subprocess.run(["cc", "-shared", "-x", "c", "-o", prefix / "libslurmfull.so", "/dev/null"], check=True)
    for program in build.glob("bin/s*"):
        subprocess.run(["patchelf", "--force-rpath", "--set-rpath", prefix, program], check=True)
    original = (build / "bin/slurmctld").read_bytes()
    env = {"LD_LIBRARY_PATH": f"{build}/lib:{build}/lib/plugins"}
    assert subprocess.run([build / "bin/slurmctld", "-V"], env=env, capture_output=True).returncode
    assert sweeper("run", "--build", build, "--tiers", "2").exits(0).metrics["COMPLETED"] == 2
    assert (build / "bin/slurmctld").read_bytes() == original
