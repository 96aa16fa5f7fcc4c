"""Shows progress and warnings on stderr: as one live line on a terminal, and as plain lines otherwise."""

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
CONTROL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.redactor = Redactor()
        self.warnings: list[str] = []
        self._quiet = quiet
        self._live: Live | None = None
        self._title = ""
        self._in_turns = False
        self._activities: set[str] = set()  # The trial has shown these. Two sides may go back and forth between them.
        self._sweep_ends: float | None = None
        self._first_reports: dict[str, dict[str, Any]] = {}
        self._printed_at = 0.0

    def say(self, message: str) -> None:
        message = CONTROL_CODES.sub("", self.redactor.text(message))
        if self._live:
            self._live.console.print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)
        elif not self._quiet:
            with contextlib.suppress(OSError):  # A closed terminal must not stop the clean-up.
                print(message, file=sys.stderr, flush=True)

    def warn(self, warning: str) -> None:
        """Shows a warning once, and keeps it so that the results can record it too."""
        if warning not in self.warnings:
            self.warnings.append(warning)
            self.say(f"warning: {warning}")

    def begin_trial(self, title: str, sweep_left_s: float | None, in_turns: bool = False) -> None:
        self._title, self._in_turns, self._activities, self._first_reports = title, in_turns, set(), {}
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
        elif activity not in self._activities or time.monotonic() - self._printed_at > PLAIN_INTERVAL_S:
            self.say(line)
            self._printed_at = time.monotonic()
        self._activities.add(activity)

    def show_driver(self, label: str, report: str) -> None:
        """Shows how far a driver has come. `report` is the text of its progress file."""
        try:
            state = json.loads(report)
        except ValueError:  # The file is not written yet, or was read in the middle of a write.
            return
        if state["activity"] != self._first_reports.setdefault(label, state)["activity"]:
            self._first_reports[label] = state
        count = f"{state['done']:,}/{state['total']:,} {state['unit']}" if state["total"] else ""
        details = ": ".join(filter(None, [label if self._in_turns else "", count]))
        done, elapsed = (state[key] - self._first_reports[label][key] for key in ("done", "time"))
        left_s = 0.0
        if done > 0 and elapsed > 0:
            left_s = (state["total"] - state["done"]) * elapsed / done
            details += f", {done / elapsed:,.{0 if done > 10 * elapsed else 1}f}/s, {duration(left_s)} left"
        self.show(state["activity"], details, left_s)
