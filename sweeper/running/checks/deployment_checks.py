import re
from collections.abc import Iterator

from ...builds import linking
from ...builds.contents import Build
from ...schedulers.abilities import ChecksVersions, UsesFixedPaths
from .host_checks import Finding, HostChecks, Step

USABLE_MEMORY_SHARE = 0.8
CANNOT_RUN = 126  # A shell's statuses from here on mean that a program did not start, or crashed.
CHECK_FOLDER = "check"


class DeploymentChecks(HostChecks):
    _ldd_failure: str | None = None

    def findings(self, may_write: bool) -> Iterator[Finding]:
        scheduler = self._plan.scheduler
        if scheduler.has_node_daemons and self._nodes > 1:
            yield self._attempt("nodes", self._room_for_nodes, "; lower --nodes, or add hosts")
        if isinstance(scheduler, UsesFixedPaths):
            yield self._attempt("neighbours", lambda: self._neighbours(scheduler.conflicting_processes))
        yield from super().findings(may_write)
        if failure := self._ldd_failure:
            advice = f"the build's libraries were not checked, so it may load the system's: {failure}"
            yield self._attempt("libraries", lambda: ("unchecked", advice), level="warning")

    def _own_steps(self) -> list[Step]:
        return [("ports", self._ports, "; widen --ports"), ("build", self._builds, "")]

    def _room_for_nodes(self) -> tuple[str, str | None]:
        machine, needed_mb = self._host.machine, self._needs.memory_mb
        if needed_mb > machine.memory_mb * USABLE_MEMORY_SHARE:
            lack = f"{self._nodes:,} nodes need about {needed_mb:,.0f} MiB of memory, and it has {machine.memory_mb:,}"
            return str(self._nodes), lack
        scheduler = self._plan.scheduler
        obstacle = scheduler.obstacle_to_sharing(machine) if isinstance(scheduler, UsesFixedPaths) else None
        return str(self._nodes), obstacle

    def _neighbours(self, names: tuple[str, ...]) -> tuple[str, str | None]:
        found = self._host.agent.processes_named(list(names))
        listed = ", ".join(f"{name} (pid {pid})" for pid, name in found.items())
        advice = f"a second {self._plan.scheduler.name} would interfere with {listed}; use another host"
        return ("found", advice) if found else ("none", None)

    def _ports(self) -> tuple[str, str | None]:
        self._host.agent.free_ports(self._needs.ports, *self._fleet.port_range(self._host))
        return "ok", None

    def _builds(self) -> tuple[str, str | None]:
        flaw = next(filter(None, map(self._build_flaw, self._plan.builds)), None)
        return "unfit" if flaw else self._host.machine.arch, flaw

    def _build_flaw(self, build: Build) -> str | None:
        host = self._host
        if foreign := build.architectures - {host.machine.arch}:
            return f"the build is for {min(foreign)} and the host is {host.machine.arch}; use a build made for it"
        try:
            return self._try_build(build, host.install(build, CHECK_FOLDER))
        finally:
            host.agent.end_cluster(CHECK_FOLDER)

    def _try_build(self, build: Build, env: dict[str, str]) -> str | None:
        host = self._host
        place = f"{host.short_path}/{CHECK_FOLDER}"
        programs = [f"{place}/bin/{name}" for name in build.layout.programs]
        status, listing = self._run(["ldd", *programs], env)
        if status not in (0, 1) or not listing:  # 1 is for a script or a static program.
            self._ldd_failure = f"ldd failed ({listing.strip()[-200:] or 'no output'})"
        if lacking := re.search(r"(\S+) => not found|version `(\S+)' not found", listing):
            return (
                f"the build needs {lacking[1] or lacking[2]}, which the host lacks; install it, "
                "or add it to the build's lib folder"
            )
        own_places = (place, host.agent.find_build(build.sha256)[0])
        for name, path in linking.libraries(listing):
            if name in build.library_names and not path.startswith(own_places):
                return (
                    f"the build would load {path} in place of its own copy; "
                    "link it by name, not by path, and run `sweeper clean --older-than 0`"
                )
        if host.index == 0:
            versions: list[str] = []
            for program, *arguments in self._plan.scheduler.version_commands:
                status, output = self._run([f"{place}/bin/{program}", *arguments], env)
                if status is not None and status >= CANNOT_RUN:
                    return f"the build's {program} does not run there: {output.strip()[-200:] or f'status {status}'}"
                versions += output.strip().splitlines()[:1] if status == 0 else []
            self.versions[build.sha256] = "; ".join(dict.fromkeys(versions))
            if isinstance(self._plan.scheduler, ChecksVersions):
                return self._plan.scheduler.too_old(self.versions[build.sha256], self._plan.resource)
        return None

    def _run(self, argv: list[str], env: dict[str, str]) -> tuple[int | None, str]:
        """Runs the command through a shell, which makes a status of every way to fail."""
        return self._host.agent.run(CHECK_FOLDER, ["/bin/sh", "-c", '"$@"; exit', "sh", *argv], env, 60)
