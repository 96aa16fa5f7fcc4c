"""This program submits one class of jobs through the driver's transports, and prints what came of it as JSON."""

import json
import os
import signal
import sys

from sweeper.remote.clients import connect
from sweeper.remote.clock import now
from sweeper.remote.driver.ledger import Job
from sweeper.remote.driver.transports import Transports
from sweeper.remote.driver.transports.base import Calls
from sweeper.remote.spec import Node

from . import driver


def submit(directory, job_class=None, held=True, pausing=None, kept_open=True, **changes):
    """`pausing` is the pid of a controller, which is stopped while the jobs are sent."""
    of = driver.job_class(run_s=0, **(job_class or {}))
    own = {"client": {"kind": "slurm", "submit_arguments": []}, "nodes": [Node("n1", directory, 2)], "classes": [of]}
    client = connect(driver.make_spec(directory=directory, kept_open=kept_open, **own, **changes))
    client.prepare()
    transports, began, outcomes = Transports(client), {}, {}
    jobs = [Job(of.of_job(index), index) for index in range(of.count) if of.submitted_with(index)]
    for job in jobs:
        job.planned = now() + of.arrival_s(job.index)

    def answered(job, outcome, _):
        outcomes[job] = outcome

    is_scheduled = of.interval_s is not None
    transport = transports.scheduled if is_scheduled else transports.at_once
    if pausing:
        os.kill(pausing, signal.SIGSTOP)
    transport.send(Calls("submit", iter(jobs), None, began.__setitem__, answered, held, is_scheduled))
    if pausing:
        os.kill(pausing, signal.SIGCONT)
    return {
        "obstacle": transports.obstacle,
        "ids": [outcomes[job] for job in jobs if isinstance(outcomes[job], str)],
        "failures": [str(each) for each in outcomes.values() if not isinstance(each, str)],
        "late_s": [began[job] - job.planned for job in jobs],
        "listed": list(client.records()),
    }


if __name__ == "__main__":
    print(json.dumps(submit(**json.loads(sys.argv[1]))))
