import ctypes
import signal
import time

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
WAKE_INTERVAL_S = 1

_libc = ctypes.CDLL(None)


class _SignalEvent(ctypes.Structure):
    """This is struct sigevent. The zeros after the signal ask for it to be sent to the process."""

    _fields_ = (("value", ctypes.c_void_p), ("signal", ctypes.c_int), ("rest", ctypes.c_int * 16))


def adopt_orphans() -> None:
    _libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def never_stay_stopped() -> None:
    """The kernel sends this process SIGCONT again and again, since nothing else would clean up in its place."""
    signal.signal(signal.SIGCONT, lambda *_: None)  # Linux suspends a timer whose signal is ignored.
    library = _libc if hasattr(_libc, "timer_create") else ctypes.CDLL("librt.so.1")  # glibc before 2.34 needs librt.
    timer, event = ctypes.c_void_p(), _SignalEvent(signal=signal.SIGCONT)
    if library.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer)) == 0:
        library.timer_settime(timer, 0, (ctypes.c_long * 4)(WAKE_INTERVAL_S, 0, WAKE_INTERVAL_S, 0), None)
