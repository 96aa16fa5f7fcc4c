"""A site's own config on real Slurm."""

import select
import socket

import pytest

from ..rigs.program import FIXTURES


def test_nothing_of_the_real_site_is_contacted_run_or_written(sweeper, tmp_path):
    (scratch := tmp_path / "real").mkdir()
    (scratch / "program").write_text(f"#!/bin/sh\ntouch {scratch}/ran\n")
    (scratch / "program").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as real_site:
        for file in (FIXTURES / "site").iterdir():
            text = file.read_text().replace("SCRATCH", str(scratch)).replace("PORT", str(real_site.getsockname()[1]))
            (tmp_path / file.name).write_text(text)
        run = sweeper("run", "--tiers", "20", "--scheduler-config", "slurm.conf").exits(0)
        assert select.select([real_site], [], [], 0)[0] == []
    assert run.metrics["COMPLETED"] == 20 and [path.name for path in scratch.iterdir()] == ["program"]
    rendered = run.file("host-1/slurm.conf").read_text()
    assert "priority/multifactor" in rendered and "PartitionName=debug Nodes=ALL" in rendered
    assert "RealMemory=256000" in rendered and "realsite" not in rendered + run.stdout
    assert "dropped: AuthAltTypes, AccountingStorageType" in run.stdout


@pytest.mark.extended
def test_a_job_that_its_partition_will_never_run_fails_the_trial_by_name(sweeper):
    run = sweeper("run", "--tiers", "10", "--scenario", "backfill", "--set", "PartitionName.MaxTime=5").exits(3)
    assert "PartitionTimeLimit" in run.trials[0]["reason"]
