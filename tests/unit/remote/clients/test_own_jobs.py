"""Whatever sbatch does with a job and says about it, sweeper releases and cancels only what it submitted."""

import contextlib
import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st
from sweeper.remote.clients import spawn
from sweeper.remote.clients.base import CallFailed
from sweeper.remote.spec import TrialFailed

from sweeper.remote import clients

from ....rigs.driver import job_class, make_spec

ME = str(os.getuid())


@dataclass
class Job:
    name: str
    user: str = ME
    is_sweepers: bool = False
    touched: bool = False


class Site:
    """The tools of two clusters, which address alpha. `fates` says what sbatch does with each job in turn."""

    def __init__(self, others, fates, heeds_filters):
        self.jobs = {name: dict(enumerate((Job(*each) for each in others), 1)) for name in ("alpha", "beta")}
        self.jobs["beta"] = dict(list(self.jobs["beta"].items())[:1])  # Its next ids are in use on alpha.
        self._fates, self._heeds_filters = iter(fates), heeds_filters

    def call(self, argv, *_, **__):
        tool, *words = argv[argv[0] == "spur" :]
        jobs = self.jobs["beta" if "--clusters=beta" in words else "alpha"]
        given = dict(itertools.pairwise(words))
        if tool == "sbatch":
            cluster, answer = next(self._fates)
            number = len(self.jobs[cluster]) + 1
            self.jobs[cluster][number] = Job(given["-J"], is_sweepers=True)
            return answer.format(id=number, cluster=cluster)
        if words == ["show", "config"]:
            return "ClusterName = alpha"
        selected = {int(word): jobs.get(int(word)) for word in words if word.isdigit() and "-n" not in words} or {
            number: job
            for number, job in jobs.items()
            if not self._heeds_filters or (job.name == given["-n"] and job.user == given.get("-u", job.user))
        }
        if tool == "squeue":
            return "".join(f"{number}|{job.name}|PENDING|1|N/A|N/A||1\n" for number, job in selected.items())
        for job in filter(None, selected.values()):
            job.touched = True
        return ""


ANSWERS = ["{id}", "{id};{cluster}", "1", "2\n{id}", "{id}\n3", "", "Submitted"]
FATES = st.lists(st.tuples(st.sampled_from(["alpha", "beta"]), st.sampled_from(ANSWERS)), min_size=1, max_size=5)
OTHERS = st.lists(st.tuples(st.sampled_from(["theirs", "made-up-2"]), st.sampled_from([ME, "99999"])), max_size=8)


def play(kind, site, count, confirms=True):
    """Submits, releases and cancels, and goes on after every error."""
    Path("elsewhere").unlink(missing_ok=True)
    with (
        mock.patch.object(spawn, "call", site.call),
        mock.patch(f"{clients.__name__}.{kind}.locate", str),
        mock.patch("time.sleep"),
    ):
        client, ids = clients.connect(make_spec(client={"kind": kind, "submit_arguments": []}, shared=True)), []
        client.prepare()
        for index in range(count):
            with contextlib.suppress(CallFailed):
                ids.append(client.submit(job_class(), index, held=True))
        with contextlib.suppress(CallFailed, TrialFailed):
            client.confirm_held(ids if confirms else [])
        for job_id in ids:
            with contextlib.suppress(TrialFailed):
                client.release(job_id)
        client.cancel([job_class()])
    return [job for jobs in site.jobs.values() for job in jobs.values()]


@given(st.sampled_from(["slurm", "spur"]), OTHERS, FATES, st.booleans(), st.booleans())
def test_no_release_or_cancel_names_a_job_that_sweeper_did_not_submit(kind, others, fates, confirms, heeds_filters):
    # Slurm's tools filter for themselves. Spur's send the filter to a controller, which may be too old to know it.
    site = Site(others, fates, heeds_filters or kind == "slurm")
    assert all(job.is_sweepers for job in play(kind, site, len(fates), confirms) if job.touched)
    assert all(job.touched for job in site.jobs["alpha"].values() if job.is_sweepers)


def test_another_users_job_of_the_same_name_is_left_alone():
    jobs = play("slurm", Site([("made-up", "99999")], [("alpha", "1")], True), 1)
    assert [job.is_sweepers for job in jobs if job.touched] == [True]
