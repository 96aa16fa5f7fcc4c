"""What a test cluster needs in order to stand for a site: its files, its accounts, and a fast clock."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...base.errors import UsageError
from ...scenarios.aliases import Aliases
from ..abilities import Site
from ..deployment import ClusterSpec, Daemon, Place, Service
from ..programs import Layout, Packaged
from . import accounting, associations, config, fast_clock, nodes, partitions, site_config, stand_ins

LUA_PLUGIN = "job_submit_lua.so"
OWN_FILES = re.compile(
    r"(slurm|slurmdbd|cgroup|gres|topology)\.conf.*|munge.*|bin|lib|build|state|spool|env\.sh|database.*"
)


class Hosted:
    def __init__(self, site: Site, account: str | None = None) -> None:
        """`account` is the one that the user asked to submit under."""
        for name in site.files:
            if OWN_FILES.fullmatch(name) or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
                raise UsageError(f"--site-file: {name} cannot be shipped under that name")
        self.site, self._files, replay = site, dict(site.files), site.replay
        self.clock_speed = replay.clock_speed if replay else 1
        self.new_names: dict[str, str] = {}  # Each of the site's nodes that the cluster has is named anew.
        if replay and replay.has_the_sites_nodes:
            self.new_names = {node.name: f"n{number}" for number, node in enumerate(replay.nodes, 1)}
            if site_config.has_switches(site.configs[0]):
                path = site.configs[0].with_name(site_config.TOPOLOGY)
                self._files[site_config.TOPOLOGY] = nodes.topology(path, self.new_names)
        self.database = self._database(account) if site.has_accounting else None

    def services(self, usual: Sequence[Service]) -> list[Service]:
        """Accounting starts after munged, which is the first."""
        first, *rest = (self._replaying(each) if each.role == "controller" else each for each in usual)
        return [first, *(accounting.services(self.database) if self.database else ()), *rest]

    def default_build(self, usual: Packaged) -> Packaged:
        """A build that names a plugin takes along the libraries that it needs."""
        plugins = (*usual.plugins, *([LUA_PLUGIN] if site_config.LUA in self._files else []))
        if not self.database:
            return replace(usual, plugins=plugins)
        packages, programs = accounting.PACKAGES + usual.packages, {**usual.programs, **accounting.PROGRAMS}
        return Packaged("Slurm with accounting", packages, programs, (*plugins, accounting.PLUGIN))

    def lacking(self, layout: Layout) -> str | None:
        has_accounting = accounting.PROGRAMS.keys() <= layout.programs.keys() and layout.folder_of(accounting.PLUGIN)
        if self.database and not has_accounting:
            return (
                f"slurmdbd, sacct, sacctmgr or {accounting.PLUGIN}, which accounting needs; build it with MariaDB's "
                "headers installed, or pass --no-accounting"
            )
        if site_config.LUA in self._files and not layout.folder_of(LUA_PLUGIN):
            return f"{LUA_PLUGIN}, which {site_config.LUA} needs; build it with Lua's headers installed"
        return None

    def files(self, cluster: ClusterSpec, at: int) -> dict[str, str]:
        """Returns the files for one host. Slurm counts a GPU only if it has a file, and an empty one will do."""
        path = cluster.hosts[at].path("gpus/")
        lines = [
            f"NodeName={each.name} Name=gpu File={path}[0-{each.gpus - 1}]\n" for each in cluster.nodes if each.gpus
        ]
        gpus = {f"gpus/{number}": "" for number in range(max(node.gpus for node in cluster.nodes))}
        return self._files | gpus | ({"gres.conf": "".join(lines)} if lines else {})

    def _replaying(self, controller: Service) -> Service:
        def on_a_fast_clock(place: Place) -> Daemon:
            daemon = controller.daemon(place)
            assert daemon
            env = {**daemon.env, **fast_clock.environment(place, self.clock_speed)}
            return replace(daemon, env=env, leaves=fast_clock.LEAVES)

        if not self.site.replay:
            return controller
        service = replace(controller, settings=self._partitions_of_the_log)
        return (
            service if self.clock_speed == 1 else replace(service, daemon=on_a_fast_clock, package=fast_clock.PACKAGE)
        )

    def _partitions_of_the_log(self, cluster: ClusterSpec) -> dict[str, str]:
        """A partition that only the log names spans all of the nodes."""
        assert self.site.replay
        default = cluster.chosen.get("PartitionName", config.OURS["PartitionName"]).split()[0]
        named = set(self.site.replay.columns.get("partition", [])) - {"", default}
        return {partitions.key_of(name): f"{name} Nodes=ALL" for name in sorted(named)}

    def _database(self, account: str | None) -> stand_ins.Database:
        site, replay = self.site, self.site.replay
        columns = replay.columns if replay else {}
        given = associations.read(site.associations) if site.associations else associations.Associations()
        scale, division = (replay.scale, replay.division) if replay else (1, 1)
        owners = set(zip(columns.get("account", []), columns.get("user", []), strict=True))
        qos = set(filter(None, columns.get("qos", []))).union(*map(site_config.qos_of_partitions, site.configs))
        writer = stand_ins.Writer(given, site.aliases or Aliases(), scale, division)
        return writer.database(owners, qos, filter(None, [account]))
