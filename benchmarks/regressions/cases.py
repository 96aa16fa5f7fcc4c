"""The table of cases. To add one, give it an entry in CASES, and a function in loads.py if none there shows its cost.

The table holds none of the schedulers' code. It names commits, and a fix is taken out when its candidate is built.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import loads


class Reverted(NamedTuple):
    """The fix's changes to src/ are applied in reverse."""

    fix: str


class SwitchedOff(NamedTuple):
    """The fix no longer reverts, so the one match of a pattern in one file is replaced."""

    fix: str
    path: str
    pattern: str
    replacement: str


class Build(NamedTuple):
    scheduler: str
    commit: str
    without: Reverted | SwitchedOff | None = None
    mended: tuple[str, str, str] | None = None
    """The build has an unrelated fault that fails trials, so this file has one text replaced by another."""

    @property
    def name(self) -> str:
        name = f"{self.scheduler}-{self.commit.removeprefix(f'{self.scheduler}-')}"
        name += "-mended" if self.mended else ""
        return f"{name}-without-{self.without.fix}" if self.without else name


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    what: str
    baseline: Build
    candidate: Build
    functions: tuple[str, ...]
    """The real commit changed or added these functions."""
    callers: tuple[str, ...] = ()
    """These call one of those directly."""
    load: Callable[[Path], float]
    """The bare load returns what a unit of its work costs with the build at this prefix."""
    phases: tuple[str, ...]
    """A report's first line is right if it names one of these phases."""
    held_out: bool = False
    """A case is held out if it was chosen after the default scenario had stopped changing."""


SLURM = Build("slurm", "slurm-26-05-3-1")
JOB_TEST, PROTOCOL = "src/plugins/select/cons_tres/job_test.c", "src/common/slurm_protocol_api.c"
# To show even one node, scontrol asks for all of them.
LARGE_REPLIES = ("list_queue", "list_nodes", "show_nodes")
# Spur can otherwise give two submits one job id.
UNIQUE_IDS = "crates/spurctld/src/cluster.rs", "next_job_id.store(next_id", "next_job_id.fetch_max(next_id"
# Slurm would otherwise free the credential of a signed reply twice, and slurmd would crash.
ONE_FREE = PROTOCOL, "auth_g_destroy(response_msg->auth_cred)", "FREE_NULL_AUTH(response_msg->auth_cred)"
# The old code first copied every job of that user and name to a list, and only then searched. This does so again, but
# without the old lock for each job, so it costs somewhat less than the original.
GATHER_NAMESAKES = """\
typedef struct { job_record_t *job; list_t *found; } namesakes_t;
static int _add_namesake(void *x, void *arg)
{
    job_record_t *other = x;
    namesakes_t *all = arg;
    if (other != all->job && other->user_id == all->job->user_id &&
        (!other->name || !xstrcmp(other->name, all->job->name)))
        list_append(all->found, other);
    return 0;
}
static bool _namesake_comes_first(job_record_t *job)
{
    namesakes_t all = { job, list_create(NULL) };
    bool blocked;
    list_find_first(job_list, _add_namesake, &all);
    blocked = list_find_first(all.found, _find_singleton_job, job) != NULL;
    FREE_NULL_LIST(all.found);
    return blocked;
}
"""
CASES = (
    Case(
        name="slurm-buffer-growth",
        what="A large reply grows its buffer a few bytes at a time.",
        baseline=SLURM,
        candidate=SLURM._replace(without=Reverted("0034a257ca")),
        functions=("try_grow_buf",),
        callers=("try_grow_buf_remaining",),
        load=loads.list_queue,
        phases=LARGE_REPLIES,
    ),
    Case(
        name="slurm-one-node-path",
        what="A one-node job is tested against every node, and not only until one fits.",
        baseline=SLURM,
        candidate=SLURM._replace(
            without=SwitchedOff("295100b5f6", JOB_TEST, "topology_g_allow_one_node", r"0 && \g<0>")
        ),
        functions=("_get_one_res", "_cmp_node", "_select_nodes"),
        callers=("_job_test",),
        load=loads.place_one_node_jobs,
        phases=("place_narrow",),
    ),
    Case(
        name="slurm-empty-cluster-test",
        what="Each job is placed twice: on an empty cluster, and then among the jobs that run.",
        baseline=SLURM,
        candidate=SLURM._replace(without=SwitchedOff("24f0870c11", JOB_TEST, "goto skip_test0", r"if (0) \g<0>")),
        functions=("_job_test",),
        callers=("_run_now", "_will_run_test", "_test_only"),
        load=loads.place_many_node_jobs,
        phases=("place_narrow", "place_wide", "schedule"),
    ),
    Case(
        name="slurm-signed-replies",
        what="The controller hashes and signs each reply, although no client needs that.",
        baseline=SLURM,
        candidate=SLURM._replace(
            without=SwitchedOff(
                "85878c6c90", PROTOCOL, r"(?<=\|= )SLURM_NO_AUTH_CRED", r"running_in_slurmctld() ? 0 : \g<0>"
            ),
            mended=ONE_FREE,
        ),
        # That commit sets a flag in the first, then called response_init. f6423c8000 made the second obey the flag.
        functions=("slurm_resp_msg_init", "slurm_buffers_pack_msg"),
        callers=("slurm_send_node_msg", "send_msg_response"),
        load=loads.list_nodes,
        phases=LARGE_REPLIES,
    ),
    Case(
        name="spur-launch-in-cycle",
        what="The scheduling cycle waits for each job's launch.",
        baseline=Build("spur", "5c3ddce", mended=UNIQUE_IDS),
        candidate=Build("spur", "222d0f4", mended=UNIQUE_IDS),
        functions=("run", "process_assignment", "confirm_dispatch_on_nodes"),
        load=loads.start_spur_jobs,
        phases=("burst",),
    ),
    Case(
        name="slurm-partitions-per-node",
        what="scontrol asks for the partitions again for each node that it shows by name.",
        baseline=SLURM,
        candidate=SLURM._replace(
            without=SwitchedOff(
                "58c16df8bf",
                "src/scontrol/info_node.c",
                # The two calls that the fix took out of the loop over the names are repeated in it.
                r"(?s)(scontrol_load_partitions\(.*?;).*?(slurm_populate_node_partitions.*?;).*(?=scontrol_print_node\()",
                r"\g<0>\1 \2 ",
            )
        ),
        functions=("scontrol_print_node", "scontrol_print_node_list"),
        callers=("_show_it",),
        load=loads.show_named_nodes,
        phases=("show_nodes",),
    ),
    Case(
        name="slurm-sleep-at-shutdown",
        what="A controller that stops or reconfigures waits up to a second for its power saving thread to wake.",
        baseline=SLURM,
        candidate=SLURM._replace(
            without=SwitchedOff(
                "003537e98a", "src/slurmctld/power_save.c", r"power_save_fini\(void\)\s*\{", r"\g<0> if (0)"
            )
        ),
        functions=("power_save_fini", "_power_save_thread"),
        callers=("main",),
        load=loads.reconfigure,
        phases=("restart",),
    ),
    Case(
        name="slurm-partition-leak",
        what="Each update of a partition's nodes leaks its old list of nodes.",
        baseline=SLURM,
        candidate=SLURM._replace(without=Reverted("4fc5f8b19f")),
        functions=("update_part",),
        callers=("_slurm_rpc_update_partition",),
        load=loads.update_partition,
        phases=("partition",),
    ),
    Case(
        name="slurm-singleton-search",
        what="Each test of a singleton dependency gathers all jobs of that name, and does not stop at the first.",
        baseline=SLURM,
        candidate=SLURM._replace(
            without=SwitchedOff(
                "0dc7fd369c",
                "src/slurmctld/job_scheduler.c",
                r"(?s)(static int _foreach_test_job_dependency\(.*?)"
                r"list_find_first\(job_list, _find_singleton_job,\s*job_ptr\)",
                GATHER_NAMESAKES + r"\1_namesake_comes_first(job_ptr)",
            )
        ),
        functions=("_find_singleton_job", "test_job_dependency", "_foreach_test_job_dependency"),
        callers=("job_independent",),
        load=loads.submit_behind_singletons,
        phases=("ingest", "schedule"),
        held_out=True,
    ),
    Case(
        name="slurm-duplicate-node-records",
        what="Like nodes from separate lines of slurm.conf are never merged, so each job builds a set for each node.",
        baseline=SLURM,
        candidate=SLURM._replace(
            without=SwitchedOff(
                "a6e812574c", "src/slurmctld/node_mgr.c", r"force \|\| _get_config_list_update\(\)", r"0 && (\g<0>)"
            )
        ),
        functions=("consolidate_config_list", "_dup_config", "load_all_node_state", "read_slurm_conf"),
        load=loads.submit_to_nodes_listed_singly,
        phases=("place_narrow", "place_wide", "add_nodes"),
        held_out=True,
    ),
    Case(
        name="slurm-user-name-lookups",
        what="squeue looks a user's name up again for each line that it prints and each pair that it sorts.",
        baseline=SLURM,
        candidate=SLURM._replace(
            without=SwitchedOff(
                "675bbc8d0f",
                "src/common/uid.c",
                r"uid_to_string_cached\(uid_t uid\)\s*\{",
                r"\g<0> return uid_to_string(uid);",
            )
        ),
        functions=("uid_to_string_cached", "_print_job_user_name", "_sort_job_by_user_name"),
        callers=("_print_one_job_from_format", "list_sort"),
        load=loads.list_queue_by_user,
        phases=("list_queue",),
        held_out=True,
    ),
)
