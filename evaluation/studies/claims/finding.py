"""What the test of a claim returns, and the rules for verdicts that several claims share."""

from collections.abc import Iterable
from typing import NamedTuple

from matplotlib.figure import Figure

from evaluation.report.tables import Table

HOLDS = "holds"
FAILS = "fails"
INCONCLUSIVE = "inconclusive"


class Verdict(NamedTuple):
    """A claim, whether it holds, and a line of the evidence."""

    claim: str
    verdict: str
    evidence: str


class Finding(NamedTuple):
    """The result of one experiment. Its name is also that of its figure's file."""

    name: str
    verdicts: list[Verdict]
    table: Table
    figure: Figure


def judge_match(low: float, mean: float, high: float, published: float, error: float) -> str:
    """Judge our mean, with its interval from `low` to `high`, against a published figure.

    The figure holds if our mean is within its `error`, and fails if our whole interval is outside.
    """
    if abs(mean - published) <= error:
        return HOLDS
    if high < published - error or low > published + error:
        return FAILS
    return INCONCLUSIVE


def combined(verdicts: Iterable[str]) -> str:
    """Return the verdict on all cases together, which fails if one does and holds if all do."""
    distinct = set(verdicts)
    if FAILS in distinct:
        return FAILS
    return HOLDS if distinct == {HOLDS} else INCONCLUSIVE


def tally(verdicts: list[str], cases: str) -> str:
    """Count the verdicts in a phrase, such as "holds for 3, fails for 1 of 4 instances"."""
    counts = [
        f"{verdict} for {verdicts.count(verdict)}"
        for verdict in (HOLDS, FAILS, INCONCLUSIVE)
        if verdict in verdicts
    ]
    return f"{', '.join(counts)} of {len(verdicts)} {cases}"
