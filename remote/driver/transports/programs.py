from ...clients import spawn
from ...clients.base import CommandClient, Outcome
from ...clock import now
from ..ledger import Job
from .base import Calls, Transport


class Programs(Transport):
    client: CommandClient

    def suits(self, is_scheduled: bool) -> bool:
        return isinstance(self.client, CommandClient) and not is_scheduled

    def send(self, calls: Calls) -> None:
        def begin(job: Job) -> tuple[Job, list[str]]:
            calls.began(job, now())
            if calls.action == "submit":
                return job, self.client.submit_command(job.job_class, job.index, calls.held)
            return job, self.client.release_command(job.id)

        def end(job: Job, output: Outcome) -> None:
            calls.answered(job, calls.outcome_of(output, self.client), now())

        spawn.call_each(map(begin, calls.jobs), end, self.spec.parallel, self.spec.call_timeout_s)
