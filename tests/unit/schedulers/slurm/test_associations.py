"""A site's accounts, as they are read and as the test cluster gets them."""

from pathlib import Path

import pytest

from sweeper.base.errors import UsageError
from sweeper.scenarios.aliases import Aliases
from sweeper.schedulers.slurm import associations, stand_ins

DUMP = """# Written by sacctmgr.
Cluster - 'real':Fairshare=1:QOS='normal'
Parent - 'root'
User - 'root':DefaultAccount='root':AdminLevel='Administrator':Fairshare=1
Account - 'physics':Description='a: b':Organization='uni':Fairshare=30:GrpTRES=cpu=100,gres/gpu:A100=2:GrpTRESMins=cpu=9
Parent - 'physics'
User - 'ann':DefaultAccount='physics':Fairshare=2147483647:MaxJobs=4:MaxSubmitJobs=8
Name|Priority|Preempt|Flags|MaxTRESPU|MaxJobsPA|MaxWall
normal|0|||||
high|100|normal|DenyOnLimit,NoDecay|cpu=64,mem=1T|5|1-00:00:00
"""


def database(text=DUMP, owners=(("physics", "ann"),), scale=1, encoding="utf-8"):
    Path("accounts.txt").write_bytes(text.encode(encoding))
    aliases = Aliases()
    named = {(aliases.account(account), aliases.user(user)) for account, user in owners}
    writer = stand_ins.Writer(associations.read(Path("accounts.txt")), aliases, scale, 1)
    return writer.database(named, ["long"], [])


def test_each_user_becomes_an_account_with_its_shares_and_limits_and_no_name_is_left():
    made = database(owners=[("physics", "ann"), ("physics", "new")], scale=0.5)
    assert "Account - 'account1':Fairshare=30:GrpTRES=cpu=50\n" in made.tree
    assert "Parent - 'account1'\nAccount - 'account1_user1':Fairshare=parent:MaxJobs=4\n" in made.tree
    assert "Account - 'account1_user2'\n" in made.tree and not {"ann", "physics", "uni"} & set(made.tree.split("'"))
    assert made.commands[:2] == [["add", "qos", "high"], ["add", "qos", "long"]]
    assert " ".join(made.commands[-3]) == (
        "modify qos high set Priority=100 Preempt=normal Flags=NoDecay "
        "MaxTRESPerAccount=cpu=32,mem=524288 MaxJobsPerAccount=5"
    )
    assert "one share: 1." in made.notes[1] and "grptresmins, limits on gres/gpu:A100" in made.notes[-1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_a_clean_one(encoding):
    assert database(DUMP.replace("\n", "\r\n"), encoding=encoding) == database()


def test_of_a_large_site_only_some_idle_users_are_loaded():
    made = database(DUMP + "".join(f"User - 'u{at}':Fairshare=1\n" for at in range(50_000)))
    assert made.tree.count("User - ") <= stand_ins.MOST_IDLE_USERS + 2 and "account1_user1'" in made.tree


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Parent - 'physics'", "Parent - 'other'", "accounts.txt:6: no earlier line describes"),
        ("MaxJobs=4", "MaxJobs='4 set x'", "accounts.txt:7: '4 set x' is not a value that MaxJobs can have"),
        ("|5|1-00:00:00", "", "accounts.txt:10: this is no association and no whole QOS"),
        ("high|", "a';b|", "a name may have only"),
        (DUMP, "\n" * 200_001, "more than 200,000 lines"),
        (DUMP, "# Nothing.", "no account, user or QOS"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_place(old, new, message):
    with pytest.raises(UsageError, match=message):
        database(DUMP.replace(old, new))


def test_limits_keep_their_size_and_their_owner():
    partitioned = "User - 'ann':Partition='gpu':MaxJobs=1\nUser - 'ann':DefaultAccount"
    text = DUMP.replace("User - 'ann':DefaultAccount", partitioned).replace("'real':", "'real':MaxJobs=10:")
    made = database(text + "Name|MaxTRESPU|MaxTRESPA\nuser-high|mem=1.50T|cpu=8,mem=9T\n")
    commands = list(map(" ".join, made.commands))
    assert "modify qos user-high set MaxTRESPerAccount=mem=1572864,cpu=8" in commands and "MaxJobs=10" in commands[-2]
    assert "MaxJobs=4" in made.tree and "associations for one partition" in made.notes[-1]
