import time
from concurrent.futures import ThreadPoolExecutor

from ...calls import MOST_ARRIVALS_IN_FLIGHT
from ...clock import now
from .base import Calls, Transport


class Scheduled(Transport):
    def suits(self, is_scheduled: bool) -> bool:
        return is_scheduled

    def send(self, calls: Calls) -> None:
        """Each call is made at its time, whether or not the earlier ones have returned.

        A log's jobs go one at a time, so that they reach every variant in the log's order.
        """
        with ThreadPoolExecutor(1 if self.spec.replays else MOST_ARRIVALS_IN_FLIGHT) as pool:
            sent = []
            for job in calls.jobs:
                time.sleep(max(0, (job.planned or 0) - now()))
                sent.append(pool.submit(calls.make_and_report, job))
        for each in sent:
            each.result()
