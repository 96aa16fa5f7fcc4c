"""The kind of a wait, and the time that its samples stand for."""

import io
import pickle

import pytest
from sweeper.remote.profiling import waits
from sweeper.remote.protocol import Window

FUTEX = "__futex_abstimed_wait_common [system]"


@pytest.mark.parametrize(
    ("by_system_call", "names", "kind"),
    [
        ("lock", ["main", "stop_threads", "__pthread_clockjoin_ex [system]", FUTEX], "peer"),
        ("peer", ["idle", "pthread_cond_timedwait [system]", FUTEX], "peer"),
        ("peer", ["lock_jobs", "pthread_cond_wait [system]", FUTEX], "lock"),
        ("peer", ["nap", "usleep [system]", "clock_nanosleep [system]"], "sleep"),
        ("disk", ["own_futex_helper", "fsync [system]"], "disk"),
    ],
)
def test_a_join_and_an_interrupted_wait_are_known_by_libcs_functions(by_system_call, names, kind):
    assert waits.kind_of(by_system_call, names) == kind


def test_a_late_round_stands_for_more_time_and_makes_the_samples_coarser():
    rounds = [(9, ["early", "late"], [0]), (11, [], [0]), (14, [], [1, 1]), (20, [], [0])]
    file = io.BytesIO(b"".join(map(pickle.dumps, rounds)))
    assert waits.within(Window(10, 15, []), file) == ({"early": 1, "late": 6}, 2.5)
