"""Each sweep of a search is a step with a folder of its own. A resumed search reads the steps that still hold."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..analysis import judging
from ..analysis.rules import Rules
from ..hosts.fleet import Fleet
from ..planning import fingerprint
from ..planning.plan import Plan
from ..results import store
from ..results.model import Results
from ..running.checks.in_force import SettingsCheck
from ..running.output.outdir import OutDir
from ..running.output.ownership import REPORT_FILE
from ..running.progress import Progress
from ..running.sweep import Sweep

STEPS = "steps"


def settings_of(plan: Plan) -> dict[str, str]:
    """Returns the plan's fingerprint without its two builds, which a mended build command changes."""
    return {name: value for name, value in plan.fingerprint.items() if name not in ("baseline", "candidate")}


class Steps:
    def __init__(self, folder: Path, plan: Plan, fleet: Fleet, progress: Progress) -> None:
        self.fleet, self.progress = fleet, progress
        self._folder, self._settings_check = folder / STEPS, SettingsCheck(plan)

    def measure(self, name: str, title: str, plan: Plan, is_settled: Callable[[Results], bool]) -> Results:
        """Returns the results of the plan's sweep. A stored one that is unfinished, or not settled, is continued."""
        folder, plan = self._folder / name, replace(plan, fingerprint=self._fingerprint(plan))
        stored = store.load(folder) if (folder / store.RESULTS_FILE).exists() else None
        if stored and stored.plan != plan.fingerprint:
            self.progress.say(f"step {name} measured other builds, hosts or settings, so it is run again")
            self.set_aside(name, "outdated")
            stored = None
        if stored and (folder / REPORT_FILE).exists() and is_settled(stored):
            return stored
        self.progress.say(title)
        out = OutDir(folder, stored is not None, self.progress.redactor)
        with out.owned(0, self.progress.say):
            Sweep(plan, self.fleet, out, self.progress, self._settings_check).run()
        results = self.progress.redactor.results(out.results)
        if not any(trial.host_fault for trial in results.trials):
            out.save_report(judging.of_results(results, Rules()))
        return results

    def set_aside(self, name: str, reason: str) -> None:
        """Keeps a step's logs under another name, so that a resumed search takes the step afresh."""
        if (self._folder / name).exists():
            (self._folder / name).rename(tempfile.mkdtemp(prefix=f"{name}-{reason}-", dir=self._folder))

    def _fingerprint(self, plan: Plan) -> dict[str, str]:
        machines = [host.machine for host in self.fleet.hosts]
        rounds = sorted({plan.rounds.fewest, plan.rounds.most})
        measured = {
            "builds": [(each.label, each.build and each.build.sha256, each.settings) for each in plan.variants],
            "hosts": [(each.id, each.cpu_model, each.cpus, each.kernel) for each in machines],
            "step": [plan.tiers, plan.scenario_sha256, rounds, plan.gating.model_dump()],
        }
        return settings_of(plan) | {name: fingerprint.sha256(value)[:12] for name, value in measured.items()}
