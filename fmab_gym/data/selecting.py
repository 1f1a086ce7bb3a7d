"""Choosing which of a long table's agents and arms take part.

Each function takes `Rows`, returns the rows that go on, and adds a note on what it changed.
"""

from itertools import compress

import numpy as np
import pandas as pd

from fmab_gym._utils.errors import FMABError
from fmab_gym.data.aggregates import cell_means
from fmab_gym.data.gap_advice import agents_by_size, gap_error
from fmab_gym.data.labels import case_variants
from fmab_gym.data.lines import Lines, along
from fmab_gym.data.notes import AGENTS, ARMS, ROLES, Notes, counted
from fmab_gym.data.rows import Rows
from fmab_gym.data.summaries import ask_about_summaries, find_summaries


def join_case_variants(rows: Rows, axis: int, notes: Notes) -> Rows:
    """Merge the agents, or the arms, whose labels differ only in case, under the commonest one.

    Spellings are one thing only if no two of them occur together, at one agent or with one arm.
    If one site tried both "NP" and "Np", those are two treatments.
    """
    column = rows.column(axis)
    groups = case_variants(column.labels)
    if not groups:
        return rows

    row_counts = along(axis, rows.row_counts())
    new_names: dict[str, str] = {}
    for spellings in groups:
        counts = row_counts[[column.labels.index(label) for label in spellings]]
        occur_together = (counts > 0).sum(axis=0).max() > 1
        is_kept = any(label in notes.keep for label in spellings)

        finding = f"{' and '.join(map(repr, spellings))} differ only in case"
        if occur_together or is_kept:
            notes.add(f"{finding}, and count as {len(spellings)} {ROLES[axis]}s")
        else:
            commonest = spellings[counts.sum(axis=1).argmax()]
            new_names |= dict.fromkeys(spellings, commonest)
            notes.add(f"{finding}, and were joined (--keep takes a label as it is)")

    names = [new_names.get(label, label) for label in column.labels]
    return rows.with_column(axis, column.renamed(names))


def without_summaries(rows: Rows, notes: Notes) -> Rows:
    """Drop the agents and arms that are totals or means, and raise a question if one may be."""
    # A summary has one row in each of its cells, so most tables of observations can have none.
    row_counts = rows.row_counts()
    each_agent_repeats = (row_counts.max(axis=1) > 1).all()
    each_arm_repeats = (row_counts.max(axis=0) > 1).all()
    if "reward" in rows.values and each_agent_repeats and each_arm_repeats:
        return rows

    for axis in (ARMS, AGENTS):
        lines = _lines_in_file_order(rows, axis)
        summaries = [lines.labels[position] for position in find_summaries(lines, notes)]
        rows = rows.without(axis, summaries)
    for axis in (ARMS, AGENTS):
        ask_about_summaries(_lines_in_file_order(rows, axis), axis, notes)
    return rows


def _lines_in_file_order(rows: Rows, axis: int) -> Lines:
    """Return the agents or the arms in the order in which they first appear.

    The order matters, since a summary tends to come last and its statistics follow it.
    """
    column = rows.column(axis)
    order = pd.unique(column.codes)
    means = along(axis, cell_means(rows))[order]
    counts = along(axis, rows.observation_counts())[order]
    return Lines(
        labels=[column.labels[code] for code in order],
        values=means,
        counts=counts if "count" in rows.values else None,
        n_rows=counts if "reward" in rows.values else None,
    )


def with_largest_agents(rows: Rows, max_agents: int, notes: Notes) -> Rows:
    """Keep the `max_agents` agents that have the most observations."""
    order = agents_by_size(rows.observation_counts())
    dropped = [rows.agents.labels[agent] for agent in order[max_agents:]]
    notes.record_left_out(dropped, f"keeping the {max_agents:,} agents with the most data")
    return rows.without(AGENTS, dropped)


def with_complete_arms(
    rows: Rows, min_samples: int | None, has_max_agents: bool, where: str, notes: Notes
) -> Rows:
    """Keep the arms that have at least `min_samples` observations at every agent.

    Args:
        rows: The table.
        min_samples: The user's option. If it is None, no arm may be dropped, and an arm that some
            agent never observed is an error.
        has_max_agents: Whether the user gave `max_agents`, which the error's advice must allow for.
        where: How messages refer to the table.
        notes: The notes to add to.
    """
    is_complete = rows.observation_counts().min(axis=0) >= (min_samples or 1)
    n_complete = is_complete.sum()
    n_dropped = len(is_complete) - n_complete
    if n_dropped and (min_samples is None or n_complete < 2):
        raise gap_error(rows, min_samples, has_max_agents, where, notes)

    if min_samples is not None:
        notes.left_out += compress(rows.arms.labels, ~is_complete)
        notes.add(
            f"dropped {n_dropped:,} of {len(is_complete):,} arms, keeping the {n_complete:,} with "
            f"at least {counted(min_samples, 'observation')} at every agent"
        )
    if not n_dropped:
        return rows
    return rows.select(is_complete[rows.arms.codes])


def with_full_cells(rows: Rows, min_samples: int, where: str, notes: Notes) -> Rows:
    """Empty the cells with too few observations, and drop each agent and arm that has no other."""
    is_full = rows.observation_counts() >= min_samples
    agent_stays = np.asarray(is_full.any(axis=1))
    arm_stays = np.asarray(is_full.any(axis=0))
    if arm_stays.sum() < min(2, len(arm_stays)):
        raise FMABError(
            f"in {where}, under two arms have a cell with {min_samples:,} observations: lower "
            "--min-samples, or check the columns"
        )

    reason = f"with under {counted(min_samples, 'observation')} in every cell"
    notes.record_left_out(list(compress(rows.agents.labels, ~agent_stays)), reason)
    notes.record_left_out(list(compress(rows.arms.labels, ~arm_stays)), reason)
    return rows.select(np.ravel(is_full)[rows.cells])
