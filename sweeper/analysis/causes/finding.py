"""Names the cause of a regression, with the share of the loss that it explains. docs/finding.md has the method."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from ...results import model
from ...results.model import Function, Profile, Results
from ...results.stacks import CALLERS_UNKNOWN, stands_in_for_its_program
from ..comparing.verdicts import Change
from . import leads, memory, profiles
from .cause import Cause
from .leads import SOME_PCT, Figures, Lead
from .profiles import Rise

# Waits vary more than CPU time does, and more samples of a thread than this add little certainty.
WAIT_NOISE, WAIT_SAMPLES = 0.2, 100
CLEAR_RISE_AMONG_FEW = 3  # Few functions sleep or wait for a disk, so this many standard errors are enough there.
IDLE_SHARE = 0.7  # A function that waits for more than this share of a trial is taken to be idle.
# Of the functions that hold most of the rise, the most particular is named, or a callee that holds nearly all of that.
MOST, NEARLY_ALL = 0.7, 0.95
CALLERS_SHOWN = 2
# CPU time has many samples, so a function that clearly rose can be named from this share of the loss.
LEAST_PCT_OF_CPU = 10
NEW_SHARE = 0.02  # A call is as good as new if it cost less than this share of its rise before.

Functions = Mapping[str, Function]


def causes(changes: Sequence[Change], baseline: Results, candidate: Results) -> list[Cause]:
    """Returns the causes of the largest loss of time and of the largest loss of memory, the larger loss first."""
    found = []
    old, new = profiles.matched(baseline, candidate)
    # A profile that followed no gate gives the functions that rose, but not their share of a loss.
    if (lead := leads.follow(changes, candidate)) and all(profile.focus.gate for profile in profiles.of(new)):
        found += [(lead.gate, cause) for cause in _of_time(lead, changes, old, new)]
    if gate := leads.largest_regression(filter(leads.is_of_memory, changes)):
        found.append((gate, memory.cause_of(gate, Figures(changes, gate.tier, candidate))))
    return [cause for _, cause in sorted(found, key=lambda each: -abs(each[0].change_pct or 0))]


def _of_time(lead: Lead, changes: Sequence[Change], baseline: Results, candidate: Results) -> list[Cause]:
    """The two sides must be matched. Their profiles count only if they followed a gate that is still worse."""
    taken = profiles.of(candidate)
    followed = (candidate.profiled[0].tier, taken[0].focus.gate) if taken else None
    gate = next(
        (each for each in changes if (each.tier, each.metric) == followed and leads.can_be_followed(each)), None
    )
    figures = Figures(changes, (gate or lead.gate).tier, candidate)
    if gate:
        lead = leads.of_gate(gate, figures)
    focus = taken[0].focus if gate else lead.focus
    about = {"metric": lead.gate.metric, "tier": lead.gate.tier, "path": focus.path, "phases": focus.phases}
    unknown = Cause.model_validate({"kind": "unknown", "role": lead.focus.role, **about})
    if not gate:
        return [unknown]
    has_waits = all(profile.waits is not None for profile in taken + profiles.of(baseline))
    sampled = [name for name, is_there in (("cpu", focus.role), ("waits", has_waits)) if is_there]
    unknown = unknown.model_copy(update={"sampled": sampled})
    if lead.loss_us <= 0:
        return [unknown]
    unknown = unknown.model_copy(update={"loss_us": lead.loss_us, "loss_in": lead.loss_in})
    rises = profiles.cpu_rises(baseline, candidate, lambda function: function.total_us)
    sides = [[profile.functions for profile in profiles.of(side)] for side in (baseline, candidate)]
    suspects = list(_blamed(unknown.model_copy(update={"kind": "cpu"}), rises, *sides))
    if has_waits:
        suspects += _of_waits(unknown, profiles.of(baseline), taken)
    can_stall = focus.waits and not (focus.path or figures.are_all_held(focus.phases))
    if can_stall and _stalls_more(baseline, candidate, gate.tier):
        stalled_us = 1e6 * figures.growth("STALLED_S") / figures.jobs
        suspects.append(_with_share(unknown.model_copy(update={"kind": "timer", "role": None}), stalled_us))
    if focus.role and 100 * profiles.most_sampled_rise_us(baseline, candidate) < SOME_PCT * lead.loss_us:
        unknown = unknown.model_copy(update={"is_unsampled": True})
    return _worth_naming(suspects, unknown)


def _worth_naming(suspects: list[Cause], unknown: Cause) -> list[Cause]:
    """If the likeliest suspect is none of the build's functions, one that explains less is named too."""
    best = _likeliest([each for each in suspects if (each.share_pct or 0) >= SOME_PCT], unknown)
    own = (each for each in suspects if each.kind == "cpu" and not each.is_outside_the_program)
    lesser = next((each for each in own if (each.share_pct or 0) >= LEAST_PCT_OF_CPU), None)
    if lesser and best.kind == "unknown":
        return [lesser.model_copy(update={"victims": best.victims, "is_unsampled": best.is_unsampled})]
    return [lesser, best] if lesser and best.is_outside_the_program else [best]


def _stalls_more(baseline: Results, candidate: Results, tier: int) -> bool:
    """Equal builds differ in their stalls by luck, so the candidate's usual trial must pass all of the baseline's."""
    before, after = (model.values(side, tier, "STALLED_S") for side in (baseline, candidate))
    return bool(before and after) and statistics.median(after) > max(before)


def _likeliest(suspects: list[Cause], unknown: Cause) -> Cause:
    """Work, a sleep or a disk is a cause. A stall or a slow peer may only follow from one, and a lock always does.

    Nodes and clients wait for the controller whatever slows it, so only the controller's wait for a peer counts.
    """
    ranks = {"cpu": 0, "sleep": 0, "disk": 0, "holder": 0, "timer": 1, "peer": 2}
    causes = [each for each in suspects if each.kind in ranks and (each.kind != "peer" or each.role == "controller")]
    best = min(
        causes,
        key=lambda each: (not each.explains_much, ranks[each.kind], each.is_outside_the_program, -(each.added_us or 0)),
        default=unknown,
    )
    if best.kind == "timer":
        return best
    queued = (each.function for each in suspects if each.kind == "lock" and each.role == (best.role or "controller"))
    return best.model_copy(update={"victims": [name for name in queued if name and name != best.function]})


def _of_waits(unknown: Cause, before: list[Profile], after: list[Profile]) -> Iterator[Cause]:
    for kind, role in sorted({(each.kind, each.role) for profile in after for each in profile.waits or []}):
        old, new = ([_waiting(profile, kind, role) for profile in side] for side in (before, after))
        rounds = [
            (_expected(early, kind, role, late.wall_us or 1), profiles.times(waiting, _total_us))
            for early, late, waiting in zip(before, after, new, strict=True)
        ]
        wall_us = statistics.fmean(profile.wall_us or 0 for profile in after)
        sample_us = max(wall_us / WAIT_SAMPLES, statistics.fmean(each.wait_sample_us for each in before + after))
        errors = CLEAR_RISE_AMONG_FEW if kind in ("sleep", "disk") else profiles.CLEAR_RISE
        rises = list(profiles.clear_rises(rounds, sample_us, WAIT_NOISE, wall_us, errors))
        yield from _blamed(unknown.model_copy(update={"kind": kind, "role": role}), rises, old, new)


def _expected(baseline: Profile, kind: str, role: str, wall_us: float) -> profiles.Times:
    """Returns what the baseline would have waited in a trial of the candidate's length.

    An idle thread waits for as long as a trial lasts. A sleep or a sync that fills only part of it belongs to the work.
    """
    own_us = baseline.wall_us or 1
    least_idle_us = 0 if kind in ("peer", "lock") else IDLE_SHARE * own_us
    waited = profiles.times(_waiting(baseline, kind, role), _total_us)
    return {name: each * (wall_us / own_us if each > least_idle_us else 1) for name, each in waited.items()}


def _total_us(function: Function) -> float | None:
    return function.total_us


def _waiting(profile: Profile, kind: str, role: str) -> Functions:
    return next((each.functions for each in profile.waits or [] if (each.kind, each.role) == (kind, role)), {})


def _blamed(
    cause: Cause, rises: list[Rise], before: Sequence[Functions], after: Sequence[Functions]
) -> Iterator[Cause]:
    """A program's name stands for the stacks that have none of its functions, which is a suspect of its own."""
    seen = {rise.function: next(each[rise.function] for each in after if rise.function in each) for rise in rises}
    own = []
    for rise in rises:
        function = seen[rise.function]
        if stands_in_for_its_program(rise.function, function):
            named = {"program": function.program, "function": rise.function, "is_outside_the_program": True}
            yield _with_share(cause.model_copy(update=named), rise.size_us)
        elif rise.function != CALLERS_UNKNOWN:
            own.append(rise)
    if own:
        yield _most_particular(cause, own, seen, (before, after))


def _most_particular(
    cause: Cause, rises: list[Rise], seen: Functions, sides: tuple[Sequence[Functions], Sequence[Functions]]
) -> Cause:
    """All the callers of a slow function rise with it, and so does a helper that many others call too.

    The function to name is the one that cost least before, for the size of its rise. Among equals it is the innermost.
    """
    # The outermost functions also have the noise of all the rest, so the loss itself may be the better measure.
    whole_us = min(max(rise.size_us for rise in rises), cause.loss_us or math.inf)
    large = [rise for rise in rises if rise.size_us >= MOST * whole_us]
    particular = [rise for rise in large if _usualness(rise) == min(map(_usualness, large))]
    alike = [rise for rise in particular if rise.size_us >= NEARLY_ALL * max(each.size_us for each in particular)]
    rise = max(alike, key=lambda rise: (seen[rise.function].depth, rise.function))
    innermost, start = rise, _start_of_a_new_chain(rise, rises, seen) if cause.kind == "cpu" else None
    rise = start or rise
    function = seen[rise.function]
    callers = [name for name in (function.caller, function.outer_caller) if name]
    found = {"program": function.program, "function": _named(rise, *sides)}
    found |= {"ends_in": innermost.function} if start else {"callee": function.callee}
    return _with_share(cause.model_copy(update={**found, "callers": callers}), rise.size_us)


def _start_of_a_new_chain(innermost: Rise, rises: list[Rise], seen: Functions) -> Rise | None:
    """Where a long chain of calls is new, the change is where it begins, and not in the library in which it ends."""
    new = {each.function: each for each in rises if each.before_us <= NEW_SHARE * innermost.size_us}
    chain = [] if innermost.before_us else [innermost]
    while chain and (caller := new.get(seen[chain[-1].function].caller or "")) and caller not in chain:
        chain.append(caller)
    # A chain with no caller is a whole thread, whose rise merely dwarfs all that it did before.
    return chain[-1] if len(chain) > CALLERS_SHOWN + 1 and seen[chain[-1].function].caller else None


def _usualness(rise: Rise) -> int:
    """This is what the function cost before, in fifths of its rise, so that noise does not tell two functions apart."""
    return round(5 * rise.before_us / rise.size_us)


def _named(rise: Rise, before: Sequence[Functions], after: Sequence[Functions]) -> str:
    """Offsets may differ between two builds, so the one that is named is the one whose rise is nearest to the whole."""

    def mean_us(side: Sequence[Functions], offset: str) -> float:
        return sum(each[rise.function].offsets.get(offset, 0) for each in side if rise.function in each) / len(side)

    offsets = sorted({offset for each in after if rise.function in each for offset in each[rise.function].offsets})
    if not offsets:
        return rise.function
    offset = min(offsets, key=lambda at: abs(mean_us(after, at) - mean_us(before, at) - rise.size_us))
    return f"{rise.function.strip('[]')}+{offset}"


def _with_share(cause: Cause, added_us: float) -> Cause:
    return cause.model_copy(update={"added_us": added_us, "share_pct": min(100, 100 * added_us / (cause.loss_us or 1))})
