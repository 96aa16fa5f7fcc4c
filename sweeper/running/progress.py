"""Progress and warnings, on stderr: one live line on a terminal, plain lines otherwise."""

import contextlib
import json
import re
import sys
import time
from typing import TYPE_CHECKING, Any

from ..report.numbers import duration
from ..results.redaction import Redactor

if TYPE_CHECKING:
    from rich.live import Live

PLAIN_INTERVAL_S = 10
CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.redactor = Redactor()
        self.warnings: list[str] = []
        self._quiet = quiet
        self._live: Live | None = None
        self._title = self._activity = ""
        self._sweep_ends: float | None = None
        self._first: dict[str, dict[str, Any]] = {}  # By label, the first report of the present activity.
        self._printed = 0.0

    def say(self, message: str) -> None:
        message = CONTROL.sub("", self.redactor.text(message))
        if self._live:
            self._live.console.print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)
        elif not self._quiet:
            with contextlib.suppress(OSError):  # A closed terminal must not stop the clean-up.
                print(message, file=sys.stderr, flush=True)

    def warn(self, warning: str) -> None:
        """For what the results should record too."""
        self.warnings.append(warning)
        self.say(f"warning: {warning}")

    def begin_trial(self, title: str, sweep_left_s: float | None) -> None:
        self._title, self._activity, self._first = title, "", {}
        self._sweep_ends = None if sweep_left_s is None else time.monotonic() + sweep_left_s
        if sys.stderr.isatty() and not self._quiet and not self._live:
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()

    def end_trial(self, outcomes: list[str]) -> None:
        self.close()
        for outcome in outcomes:
            self.say(f"{self._title}: {outcome}")

    def close(self) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()
            self._live = None

    def show(self, activity: str, details: str = "", left_s: float = 0) -> None:
        """The sweep's time is a guess from earlier trials, so it is left out once the activity would outlast it."""
        parts = [f"{self._title}: {activity}", details]
        if self._sweep_ends and self._sweep_ends > time.monotonic() + left_s:
            parts.append(f"sweep: about {duration(self._sweep_ends - time.monotonic())} left")
        line = " | ".join(filter(None, parts))
        if self._live:
            from rich.text import Text

            with contextlib.suppress(OSError):
                self._live.update(Text(self.redactor.text(line), no_wrap=True, overflow="ellipsis"), refresh=True)
        elif activity != self._activity or time.monotonic() - self._printed > PLAIN_INTERVAL_S:
            self.say(line)
            self._printed = time.monotonic()
        self._activity = activity

    def show_driver(self, label: str, report: str) -> None:
        """`report` is the driver's progress file."""
        try:
            state = json.loads(report)
        except ValueError:  # Not written yet, or read in the middle of a write.
            return
        if state["activity"] != self._first.setdefault(label, state)["activity"]:
            self._first[label] = state
        details = f"{state['done']:,}/{state['total']:,} jobs"
        if len(self._first) > 1:
            details = f"{label}: {details}"
        done, elapsed = (state[key] - self._first[label][key] for key in ("done", "time"))
        left_s = 0.0
        if done > 0 and elapsed > 0:
            left_s = (state["total"] - state["done"]) * elapsed / done
            details += f", {done / elapsed:,.{0 if done > 10 * elapsed else 1}f}/s, {duration(left_s)} left"
        self.show(state["activity"], details, left_s)
