"""Sets each case's bare cost beside what its sweeps answered."""

import re
import statistics
from collections.abc import Mapping
from pathlib import Path

from tabulate import tabulate

from . import sweeps
from .cases import Case
from .proof import Proof

WITHIN_S = 600
HEADERS = (
    "Case",
    "Bare load",
    "Baseline",
    "Candidate",
    "Ratio",
    "Caught",
    "Named",
    "Verdicts",
    "To the verdict, s",
    "Whole, s",
)


def is_caught(case: Case, outcome: sweeps.Outcome) -> bool:
    names_phase = any(re.search(rf"\b{phase.replace('_', ' ')}\b", outcome.first_line) for phase in case.phases)
    return outcome.verdict == "regressed" and outcome.verdict_s <= WITHIN_S and names_phase


def row(case: Case, proof: Proof, outcomes: list[sweeps.Outcome], named: list[list[str]]) -> list[str]:
    ratio = f"{statistics.median(proof.ratios):.2f}x ({min(proof.ratios):.2f} to {max(proof.ratios):.2f})"
    return [
        case.name,
        case.load.__doc__.splitlines()[0],
        f"{statistics.median(proof.baseline):.3g}",
        f"{statistics.median(proof.candidate):.3g}",
        ratio if proof.holds else f"{ratio}, not proven",
        f"{sum(is_caught(case, each) for each in outcomes)} of {len(outcomes)}",
        f"{sum(bool({*case.functions, *case.callers} & {*each}) for each in named)} of {len(outcomes)}",
        ", ".join(each.verdict for each in outcomes),
        ", ".join(f"{each.verdict_s:.0f}" for each in outcomes),
        ", ".join(f"{each.whole_s:.0f}" for each in outcomes),
    ]


def render(folder: Path, proofs: Mapping[Case, Proof]) -> str:
    parts = []
    for title, held_out in (("Cases known while the default was written", False), ("Held-out cases", True)):
        outcomes = {case: sweeps.outcomes(folder, case) for case in proofs if case.held_out == held_out}
        if outcomes:
            named = {case: sweeps.named(folder, case) for case in outcomes}
            rows = [row(case, proofs[case], found, named[case]) for case, found in outcomes.items()]
            lines = [f"- {case.name}: {each.first_line}" for case, found in outcomes.items() for each in found]
            lines += [f"- {case.name}: {', from '.join(each)}" for case in named for each in named[case] if each]
            parts += [f"## {title}", tabulate(rows, HEADERS, "pipe", disable_numparse=True), "\n".join(lines)]
    return "\n\n".join(filter(None, parts))
