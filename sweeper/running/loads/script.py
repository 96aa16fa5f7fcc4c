from typing import Any

from ..clusters.commands import Command
from .load import Load


class ScriptLoad(Load):
    def prepare(self) -> Command:
        driver, plan, first = self._driver, self._cluster.plan, self._cluster.fleet.hosts[0]
        assert plan.script is not None
        driver.write({"script": plan.script})
        if self._cluster.deployment.client:
            driver.run("ready")
        self._cluster.progress.show("running the script")
        sleep, timeout_s = f"{plan.load.sleep:f}".rstrip("0").rstrip("."), driver.workload.timeout_s
        argv = [driver.path(first, "script"), str(driver.tier), sleep, str(plan.load.parallel)]
        if not plan.script.startswith(b"#!"):
            argv.insert(0, "/bin/bash")
        env = {"PERF_JOB_NAME": driver.job_name, "TMPDIR": driver.path(first), "DRAIN_TIMEOUT": f"{timeout_s:.0f}"}
        return Command("script", argv, driver.folder, timeout_s, env, is_script=True)

    def collect(self, clock_offsets: list[float]) -> dict[str, Any]:
        return {"metrics": self._driver.parse("script.log", from_script=True)}

    def salvage(self, clock_offsets: list[float]) -> None:
        """Nothing can be saved, since sweeper keeps no record of a script's jobs."""
