"""Turns a site's associations into those of a test cluster, whose jobs all belong to one real user.

Each of the site's users gets, in each of its accounts, an account that stands in for it with its shares and limits.
"""

import itertools
import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...base.errors import UsageError
from ...scenarios.aliases import Aliases
from .associations import ROOT, Associations, Options

OWN_USER, OWN_ACCOUNT = "{user}", "sweeper"
# Loading takes some 10 ms an association, and grows faster than their number.
MOST_IDLE_USERS = 500
# These options decide when a job starts. Each has its spellings, and is written with the first.
OF_ASSOCIATIONS = ("Fairshare", "Priority", "GrpTRES", "GrpJobs", "MaxJobs", "GrpTRESRunMins", "DefaultQOS")
OF_QOS = (
    *("Priority", "Preempt", "PreemptMode", "UsageFactor", "Flags", "GrpTRES", "GrpJobs", "GrpTRESRunMins"),
    "MaxTRESPerAccount MaxTRESPerUser MaxTRESPU MaxTRESPA",
    "MaxJobsPerAccount MaxJobsPerUser MaxJobsPU MaxJobsPA",
)
PER_ACCOUNT = ("maxtrespa", "maxjobspa", "maxtresperaccount", "maxjobsperaccount")
# These bear on when a job starts, and are left out. The quotas depend on past usage, which a fresh cluster lacks.
LEFT_OUT = re.compile(r"grptresmins|grpwall|maxtresrunmins\w*|\w*jobsaccrue\w*|gracetime|preemptexempttime")
MEGABYTES = {"": 1, "K": 2**-10, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}
KEPT_FLAGS = ("nodecay", "noreserve", "overpartqos", "partitiontimelimit", "enforceusagethreshold")
TRES = re.compile(r"(cpu|node|billing|mem|gres/gpu)=(\d{1,15}(?:\.\d+)?)([KMGTP]?)", re.IGNORECASE)
PLAIN = re.compile(r"[\w.,-]+", re.ASCII)


class Database(NamedTuple):
    commands: list[list[str]]  # These are arguments of sacctmgr, and make the QOS and the cluster.
    tree: str  # This is a file for `sacctmgr load`.
    notes: list[str]


class Writer:
    def __init__(self, site: Associations, aliases: Aliases, scale: float, division: float) -> None:
        """Limits on resources shrink as the machine did, and those on minutes as its times did."""
        self._site, self._aliases, self._scale, self._division = site, aliases, scale, division
        self._not_honoured: dict[str, None] = {}

    def database(self, owners: Collection[tuple[str, str]], named_qos: Iterable[str], more: Iterable[str]) -> Database:
        """`owners` are the aliases of each account and user that has jobs. `more` are further accounts of our own."""
        qos = list(dict.fromkeys(["normal", *self._site.qos, *sorted(named_qos)]))
        commands = [["add", "qos", self._plain(name, "a QOS")] for name in qos[1:]]
        for name, options in self._site.qos.items():
            if words := self._words(options, OF_QOS, qos):
                commands.append(["modify", "qos", name, "set", *words])
        # `sacctmgr load` would take away the QOS that the cluster already has, so they are not given in the tree.
        of_cluster = self._words(self._site.of_cluster, OF_ASSOCIATIONS[1:], qos)
        commands += [
            ["add", "cluster", "sweeper", f"QOS={','.join(qos)}", *of_cluster],
            ["add", "account", OWN_ACCOUNT],
        ]
        lines = ["Cluster - 'sweeper'"]
        for account in (OWN_ACCOUNT, *more):
            lines += _with_our_user(ROOT, self._plain(account, "--account"), [])
        tree, made_up, merged = self._tree(owners, qos)
        notes = []
        if owners:
            notes.append(
                "Each user is replayed as a Slurm account, with that user's shares and limits. A QOS's limit for "
                "each user therefore holds for each of a user's accounts, and bf_max_job_user for all jobs together."
            )
        if made_up and self._site.users:
            notes.append(f"Users that the associations lack, and that get one share: {made_up:,}.")
        if undescribed := [name for name in qos[1:] if name not in self._site.qos]:
            notes.append(
                f"These QOS get no priority or limit: {', '.join(undescribed)}. "
                "To give them theirs, append the output of `sacctmgr -P show qos` to the associations."
            )
        if merged:
            notes.append(f"Users with no job in the replay, which are left out of the associations: {merged:,}.")
        if self._site.has_partitions:
            self._not_honoured["associations for one partition"] = None
        if self._not_honoured:
            notes.append(f"Not honoured of the associations: {', '.join(self._not_honoured)}.")
        return Database(commands, "\n".join([*lines, *tree, ""]), notes)

    def _tree(self, owners: Collection[tuple[str, str]], qos: list[str]) -> tuple[list[str], int, int]:
        """Returns the lines, the number of users that were made up, and the number that were left out."""
        alias = self._aliases
        accounts = {
            alias.account(name): (ROOT if parent == ROOT else alias.account(parent), options)
            for name, (parent, options) in self._site.accounts.items()
        }
        known = {(alias.account(account), alias.user(user)): each for (account, user), each in self._site.users.items()}
        idle = [owner for owner in known if owner not in owners]
        kept = [*sorted(owners), *itertools.islice(idle, 0, None, math.ceil(len(idle) / MOST_IDLE_USERS) or 1)]
        needed = set()
        for account, _ in kept:
            while account != ROOT and account not in needed:
                needed.add(account)
                account = accounts.setdefault(account, (ROOT, Options()))[0]
        lines = []
        for name, (parent, options) in accounts.items():
            if name in needed:
                lines += [
                    f"Parent - '{parent}'",
                    ":".join([f"Account - '{name}'", *self._words(options, OF_ASSOCIATIONS, qos)]),
                ]
        for account, user in kept:
            words = self._words(known.get((account, user), Options()), OF_ASSOCIATIONS, qos)
            lines += _with_our_user(account, f"{account}_{user}", words)
        return lines, sum(owner not in known for owner in owners), len(idle) + len(owners) - len(kept)

    def _words(self, options: Options, wanted: Iterable[str], qos: list[str]) -> list[str]:
        given = {key: value for key, value in options.given.items() if value and value != "00:00:00"}
        self._not_honoured |= dict.fromkeys(filter(LEFT_OUT.fullmatch, given))
        if "relative" in given.get("flags", "").lower():
            self._not_honoured["limits that are relative"] = None
            given = {key: value for key, value in given.items() if "tres" not in key}
        if given.keys() & set(PER_ACCOUNT):
            self._not_honoured["a QOS's limits for each account, which hold for each of its users"] = None
        words = []
        for spellings in map(str.split, wanted):
            # A limit for each user comes before one for each account.
            ordered = sorted(map(str.lower, spellings), key=lambda key: key in PER_ACCOUNT)
            texts = [given[key] for key in ordered if key in given]
            text = ",".join(texts if "TRES" in spellings[0] else texts[:1])
            if value := text and self._value(spellings[0], text, options.place, qos):
                words.append(f"{spellings[0]}={value}")
        return words

    def _value(self, key: str, text: str, place: str, qos: list[str]) -> str:
        parts = text.split(",")
        if "TRES" in key:
            self._not_honoured |= {
                f"limits on {each.partition('=')[0][:40]}": None for each in parts if not TRES.fullmatch(each)
            }
            factor = self._scale / (self._division if key.endswith("Mins") else 1)
            limits: dict[str, int] = {}
            for name, amount, unit in (each.groups() for each in map(TRES.fullmatch, parts) if each):
                size = MEGABYTES[unit.upper()] * (1 if name.lower() == "mem" or not unit else 2**20)
                limits.setdefault(name.lower(), math.ceil(float(amount) * size * factor))
            return ",".join(f"{name}={limit}" for name, limit in limits.items())
        if key in ("Flags", "Preempt", "DefaultQOS"):
            return ",".join(each for each in parts if each.lower() in (KEPT_FLAGS if key == "Flags" else qos))
        if key == "Fairshare" and text == str(2**31 - 1):  # A dump writes this number for the word.
            return "parent"
        if not re.fullmatch(r"[\d.]{1,15}|parent" if key != "PreemptMode" else r"[A-Za-z,]+", text):
            raise UsageError(f"{place}: {text!r:.40} is not a value that {key} can have")
        return text

    def _plain(self, name: str, what: str) -> str:
        if not PLAIN.fullmatch(name) or "," in name:
            raise UsageError(f"{what} is named {name!r:.60}, and a name may have only letters, digits and . _ -")
        return name


def _with_our_user(parent: str, account: str, words: list[str]) -> list[str]:
    shares = ":Fairshare=parent" if "Fairshare=parent" in words else ""
    return [
        f"Parent - '{parent}'",
        ":".join([f"Account - '{account}'", *words]),
        f"Parent - '{account}'",
        f"User - '{OWN_USER}':DefaultAccount='{OWN_ACCOUNT}'{shares}",
    ]
