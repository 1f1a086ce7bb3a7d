"""The error for a long table in which some agent lacks some arm, with the ways to mend it.

The ways are worked out from the table, and each leaves at least two arms. Take these numbers of
observations:

    agent   a   b   c
    x       5   4   3
    y       6   2   4
    z       1   1   0

The error offers to drop arm c (`--min-samples 1`), to drop agent z (`--ignore 'z'`), or to let z do
without c (`--missing unavailable`). If z lacked b as well, dropping arms would leave only one. The
error would then offer to keep the two largest agents (`--max-agents 2`) instead.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.arrays import Bools, Floats
from fmab_gym.data.gaps import UNAVAILABLE_ADVICE
from fmab_gym.data.labels import case_variants
from fmab_gym.data.notes import AGENTS, Notes
from fmab_gym.data.rows import Rows

# These keep the message short.
_MOST_ARMS_LISTED = 5
_MOST_AGENTS_LISTED = 4
_MOST_IGNORE_FLAGS = 12


@dataclass(frozen=True, eq=False)
class _Coverage:
    """How well each agent covers each arm.

    Attributes:
        agents: The agents' labels.
        arms: The arms' labels.
        counts: Each cell's number of observations.
        has_enough: Whether each cell has at least `min_samples` observations, or one if it is None.
        min_samples: The user's option.
    """

    agents: list[str]
    arms: list[str]
    counts: Floats
    has_enough: Bools
    min_samples: int | None


def agents_by_size(counts: Floats) -> list[int]:
    """Return the agents in order of their observations, most first. A tie goes to the earlier."""
    order: list[int] = np.argsort(-counts.sum(axis=1), kind="stable").tolist()
    return order


def gap_error(
    rows: Rows, min_samples: int | None, has_max_agents: bool, where: str, notes: Notes
) -> FMABError:
    """Return the error that lists a table's gaps, and the options that would get round them."""
    counts = rows.observation_counts()
    has_enough = counts >= (min_samples or 1)
    coverage = _Coverage(rows.agents.labels, rows.arms.labels, counts, has_enough, min_samples)

    options = [
        _by_dropping_arms(coverage),
        _by_ignoring_agents(coverage, has_max_agents, notes),
        _by_keeping_largest_agents(coverage),
        _by_allowing_gaps(coverage),
    ]
    ways = [way for way in options if way is not None]
    advice = "Too few agents share two arms: are these the right columns?"
    if ways:
        advice = "; or ".join(ways)

    variants = case_variants(coverage.agents) + case_variants(coverage.arms)
    if variants:
        advice += (
            f". {' and '.join(map(repr, variants[0]))} occur together, so they count apart: if "
            "they are one, spell them alike"
        )
    return FMABError(f"in {where}, {_describe_gaps(coverage)}. {advice}")


def _describe_gaps(coverage: _Coverage) -> str:
    """Return how many arms have gaps, and at which agents the first few have them."""
    incomplete_arms = np.flatnonzero(~coverage.has_enough.all(axis=0))
    examples = []
    for arm in incomplete_arms[:_MOST_ARMS_LISTED]:
        lacking = compress(coverage.agents, ~coverage.has_enough[:, arm])
        examples.append(f"{coverage.arms[arm]} at {shortlist(lacking, _MOST_AGENTS_LISTED)}")
    if len(incomplete_arms) > _MOST_ARMS_LISTED:
        examples.append("and more")

    if coverage.min_samples in (None, 1):
        fault = "were never observed by some agent"
    else:
        fault = f"have under {coverage.min_samples:,} observations at some agent"
    return f"{len(incomplete_arms):,} of {len(coverage.arms):,} arms {fault}: {'; '.join(examples)}"


def _by_dropping_arms(coverage: _Coverage) -> str | None:
    """Return the advice of a `--min-samples` that keeps all the agents, if there is one."""
    # An arm stays for as long as the option is at most its count at the agent with the fewest.
    thresholds = coverage.counts.min(axis=0)
    if len(thresholds) < 2:
        return None
    highest_for_two_arms = np.sort(thresholds)[-2]
    if highest_for_two_arms == 0:
        return None

    min_samples = int(highest_for_two_arms) if coverage.min_samples else 1
    n_arms = (thresholds >= min_samples).sum()
    return f"--min-samples {min_samples} keeps all agents and {n_arms:,} arms"


def _by_ignoring_agents(coverage: _Coverage, has_max_agents: bool, notes: Notes) -> str | None:
    """Return the advice to ignore a few agents, so as to keep all the arms or else at least two."""
    if len(coverage.arms) < 2:
        return None
    has_enough = coverage.has_enough
    two_commonest_arms = np.argsort(-has_enough.sum(axis=0), kind="stable")[:2]
    has_all_arms = np.asarray(has_enough.all(axis=1))
    has_two_commonest = np.asarray(has_enough[:, two_commonest_arms].all(axis=1))
    fewest_agents = 2 if len(coverage.agents) > 2 else 1

    for stays in (has_all_arms, has_two_commonest):
        ignored = list(compress(coverage.agents, ~stays))
        if stays.sum() >= fewest_agents and 0 < len(ignored) <= _MOST_IGNORE_FLAGS:
            flags = notes.ignore_flags(ignored, AGENTS)
            if has_max_agents:
                # Under the old cap, other agents would take the places of the ignored ones.
                flags += f" --max-agents {stays.sum()}"
            return _with_outcome(flags, stays, coverage)
    return None


def _by_keeping_largest_agents(coverage: _Coverage) -> str | None:
    """Return the advice of the highest `--max-agents` that leaves two complete arms, if any."""
    order = agents_by_size(coverage.counts)
    # Row k says which arms are complete among the k + 1 largest agents.
    is_complete_so_far = np.minimum.accumulate(coverage.has_enough[order])
    max_agents = int((is_complete_so_far.sum(axis=1) >= 2).sum())
    if not 1 < max_agents < len(coverage.agents):
        return None

    stays = np.zeros(len(coverage.agents), bool)
    stays[order[:max_agents]] = True
    return _with_outcome(f"--max-agents {max_agents}", stays, coverage)


def _by_allowing_gaps(coverage: _Coverage) -> str | None:
    """Return the advice to allow gaps, if two arms would be held and some arm would be shared."""
    n_holders = coverage.has_enough.sum(axis=0)
    if (n_holders > 0).sum() >= 2 and (n_holders > 1).any():
        return UNAVAILABLE_ADVICE
    return None


def _with_outcome(flags: str, stays: Bools, coverage: _Coverage) -> str:
    """Return flags that keep these agents, with `--min-samples` if needed, and what they leave."""
    n_arms = coverage.has_enough[stays].all(axis=0).sum()
    if coverage.min_samples is None and n_arms < len(coverage.arms):
        flags += " --min-samples 1"
    return f"{flags} keeps {stays.sum():,} agents and {n_arms:,} arms"
