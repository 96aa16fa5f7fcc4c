"""Writes job logs as the documented sacct command would."""

from pathlib import Path

BEGIN_S, DAY_S = 1_772_438_400, 86400
HEADER = "JobID|User|Account|Partition|QOS|Submit|Eligible|Start|End|NCPUS|NNodes|ReqTRES|TimelimitRaw|State"


def job(job_id, submit_s=0, wait_s=0, run_s=600, eligible_s=None, cpus=1, nodes=1, limit_minutes=60, **about):
    eligible_s = BEGIN_S + (submit_s if eligible_s is None else eligible_s)
    times = BEGIN_S + submit_s, eligible_s, eligible_s + wait_s, eligible_s + wait_s + run_s
    names = (about.get(key, "") for key in ("user", "account", "partition", "qos"))
    return "|".join(map(str, [job_id, *names, *times, cpus, nodes, about.get("tres", ""), limit_minutes, "COMPLETED"]))


def log(*jobs):
    Path("jobs.log").write_text("\n".join([HEADER, *jobs, ""]))
    return Path("jobs.log")
