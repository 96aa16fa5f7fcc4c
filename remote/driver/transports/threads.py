from ...calls import in_parallel
from .base import Calls, Transport


class Threads(Transport):
    def suits(self, is_scheduled: bool) -> bool:
        return not is_scheduled

    def send(self, calls: Calls) -> None:
        in_parallel(calls.make_and_report, calls.jobs, self.spec.parallel)
