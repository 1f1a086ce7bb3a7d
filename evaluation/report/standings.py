"""Tables that weigh policies against each other: scores, mean ranks and paired differences.

`all_tables` lists what a board shows when it is printed: each scenario's leaderboard, then the
paired differences of any policy that a user has entered in a suite, and then the standings across
scenarios.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from evaluation.report.scenario_tables import leaderboard_table
from evaluation.report.selection import Selection
from evaluation.report.tables import (
    IS_UNCHECKED,
    UNCHECKED,
    Cell,
    Table,
    count_cell,
    estimate_cells,
    rank_cell,
    text_cell,
)
from evaluation.report.text import count_range, format_amount, in_words, interval, printable
from evaluation.results.entry import Entry
from evaluation.results.frames import Results
from evaluation.results.scores import Score, anchor_among
from evaluation.results.statistics import FEW_RUNS, LEVEL
from fmab_gym._utils.errors import FMABError, shortlist

SCORE_METHOD = (
    "A score is the geometric mean, over the track's scenarios, of mean regret divided by the "
    "anchor's on the same runs, with the cost of any uploads."
)

_TEST_HEADINGS = ("difference", "95% interval", "corrected p", "separated")
# Besides "yes" and "no", the column "separated" can hold these verdicts.
_ONLY_UNCORRECTED = "not once corrected"
_IN_A_CIRCLE = "no: the tests go in a circle"


def all_tables(board: Results) -> list[Table]:
    """Return each scenario's table, and then those that span scenarios."""
    leaderboards = [leaderboard_table(board, label) for label in board.by_scenario]
    return [*leaderboards, *entrant_tables(board), *standing_tables(board)]


def board_notes(board: Results) -> list[str]:
    """Return the notes on a board as a whole: why a track has no scores, and the board's own."""
    notes = []
    for track in board.tracks:
        reason = _why_no_scores(board, track)
        if reason:
            notes.append(f"there are no scores on the track {track}, since {reason}")
    return [*notes, *board.notes]


def _why_no_scores(board: Results, track: str) -> str | None:
    """Return the reason why a track has no scores, or None if it has some."""
    labels = board.tracks[track]
    absent = [label for label in labels if label not in board.by_scenario]
    if absent:
        return f"it also has {shortlist(absent)}, which this board lacks"
    if any(anchor_among(board.by_scenario[label]) is None for label in labels):
        return "the board lacks the anchor of one of its scenarios"
    if not board.track_scores[track]:
        return "an anchor has no regret to compare with"
    return None


def standing_tables(board: Results) -> list[Table]:
    """Return each track's scores or, on a board with no tracks, the standing by mean rank."""
    if board.tracks:
        return [_score_table(board, track) for track in board.tracks if board.track_scores[track]]
    if len(board.by_scenario) < 2 or board.overall().empty:
        return []
    return [_mean_rank_table(board)]


def entrant_tables(board: Results) -> list[Table]:
    """Return the paired differences of each policy that a suite has put beside its own entries."""
    scenarios_with_rivals = {entry.scenario.label for entry in board.entries if entry.role.is_rival}
    entrants = []
    for entry in board.entries:
        has_rivals = entry.scenario.label in scenarios_with_rivals
        if has_rivals and entry.role.track and not entry.role.is_rival:
            entrants.append(board.names[entry])

    tables = []
    for name in dict.fromkeys(entrants):
        if not board.versus(name).empty:
            tables.append(versus_table(Selection(board), name))
    return tables


def score_interval(score: Score) -> str:
    """Format a score's interval, or return "" if it has none. An anchor's score has none."""
    return interval(score.low, score.high) if score.low < score.high else ""


def _score_table(board: Results, track: str) -> Table:
    """Return the table of one track's scores, the best first."""
    scores = board.track_scores[track]
    ranked_values = [score.value for score in scores if board.is_ranked(score)]
    rows = []
    for score in scores:
        # Equal scores share a rank, since `index` finds the first of them.
        rank = 1 + ranked_values.index(score.value) if board.is_ranked(score) else None
        row = [
            rank_cell(rank, is_checked=all(entry.checked for entry in score.entries)),
            text_cell(score.name),
            Cell(format_amount(score.value), score.value),
            Cell(score_interval(score) or "-", score.low),
        ]
        rows.append(row)

    title = printable(f"Scores on the track {track}")
    header = ["rank", "policy", "score", "95% interval"]
    return Table(title, header, rows, _score_notes(board, track))


def _score_notes(board: Results, track: str) -> list[str]:
    """Return sentences on what a track's scores mean, its anchors, and who has no score."""
    scored_names = {score.name for score in board.track_scores[track]}
    anchors = []
    unscored_names = []
    for label in board.tracks[track]:
        for entry in board.by_scenario[label]:
            name = board.names[entry]
            if entry.role.is_anchor:
                anchors.append(f"{name} on {label}")
            if name not in scored_names:
                unscored_names.append(name)

    notes = [
        f"{SCORE_METHOD} These ranks go by score alone, with no test.",
        f"The anchors are {', '.join(anchors)}.",
    ]
    if unscored_names:
        names = ", ".join(dict.fromkeys(unscored_names))
        notes.append(f"These policies missed one of the scenarios, so they have no score: {names}.")
    return [printable(note) for note in notes]


def _mean_rank_table(board: Results) -> Table:
    """Return `board.overall()` as a table."""
    unchecked_names = {board.names[entry] for entry in board.entries if not entry.checked}
    rows = []
    for standing in board.overall().itertuples():
        row = [
            rank_cell(standing.rank, is_checked=standing.policy not in unchecked_names),
            text_cell(standing.policy),
            Cell(f"{standing.mean_rank:.2f}", standing.mean_rank),
            count_cell(standing.firsts),
            count_cell(standing.scenarios),
        ]
        rows.append(row)

    notes = []
    left_out = [label for label in board.by_scenario if label not in board.common_scenarios]
    if left_out:
        note = (
            f"This standing leaves out {shortlist(left_out)}, which few of these policies played."
        )
        notes.append(printable(note))

    header = ["rank", "policy", "mean rank", "firsts", "scenarios"]
    return Table("Overall, by mean rank", header, rows, notes)


def all_pairs_table(board: Results, differences: pd.DataFrame, label: str) -> Table:
    """Return the rows of `board.differences()` for the scenario with this label, as a table."""
    names = {entry.policy: board.names[entry] for entry in board.by_scenario[label]}
    rows = []
    for pair in differences[differences["scenario"] == label].itertuples():
        row = [text_cell(names[pair.policy]), text_cell(names[pair.other]), count_cell(pair.runs)]
        rows.append(row + _test_cells(pair))

    measure = board.rankings[label].criterion.measure
    title = printable(f"Paired differences in {in_words(measure)}")
    header = ["policy", "other", "runs", *_TEST_HEADINGS]
    return Table(title, header, rows, _notes_on_tests(rows, corrected_over="all pairs"))


def versus_table(selection: Selection, policy: str) -> Table:
    """Return one policy's paired differences from each of the other selected ones."""
    board = selection.part_including(policy)
    policy_entries = board.entries_of(policy)
    name = selection.name_of(policy_entries[0])
    frame = board.versus(policy)
    if frame.empty:
        raise FMABError(f"no other ranked policy played beside {name}, so it has no differences")

    # Several scenarios get a column, while a single one is named in the title.
    has_scenario_column = frame["scenario"].nunique() > 1
    header = ["other", *_TEST_HEADINGS]
    if has_scenario_column:
        header.insert(0, "scenario")

    entries_by_labels = {(entry.scenario.label, entry.policy): entry for entry in board.entries}
    others = []
    rows = []
    for pair in frame.itertuples():
        other = entries_by_labels[pair.scenario, pair.other]
        others.append(other)
        mark = "" if other.checked else UNCHECKED
        row = [selection.cell(selection.name_of(other) + mark), *_test_cells(pair)]
        if has_scenario_column:
            row.insert(0, selection.cell(selection.name(pair.scenario)))
        rows.append(row)

    criteria = [board.rankings[entry.scenario.label].criterion for entry in policy_entries]
    measures = dict.fromkeys(selection.measure_name(criterion.measure) for criterion in criteria)
    where = "" if has_scenario_column else f" on {selection.name(frame['scenario'].iloc[0])}"
    title = f"The mean {' or '.join(measures)} of {name}{where}, less each other policy's"

    better_side = "below" if criteria[0].sign > 0 else "above"
    notes = [
        f"Each pair shares {count_range(frame['runs'])} runs, and {better_side} 0 favours {name}.",
        *_notes_on_tests(rows, corrected_over="these comparisons on each scenario"),
        *_versus_warnings(board, policy_entries, others, name),
    ]
    return Table(printable(title), header, rows, [printable(note) for note in notes])


def _versus_warnings(
    board: Results, policy_entries: Sequence[Entry], others: Sequence[Entry], name: str
) -> list[str]:
    """Return warnings if the policy is unranked, if any entry is unchecked, or if runs are few."""
    warnings = []
    if any(entry not in board.rankings[entry.scenario.label].ranked for entry in policy_entries):
        warnings.append(f"{name} is unranked.")
    if not all(entry.checked for entry in policy_entries):
        warnings.append(f"{name} {IS_UNCHECKED}")
    if not all(entry.checked for entry in others):
        warnings.append(f"{UNCHECKED} {IS_UNCHECKED}")
    if any(len(entry.seeds) < FEW_RUNS for entry in (*policy_entries, *others)):
        warnings.append(f"Under {FEW_RUNS} runs are too few to trust an interval or a test.")
    return warnings


def _test_cells(pair: Any) -> list[Cell]:
    """Return the cells under `_TEST_HEADINGS`, for one row of a DataFrame of differences."""
    if pair.separated:
        verdict = "yes"
    elif pair.p_value < LEVEL:
        verdict = _IN_A_CIRCLE
    elif pair.difference_low > 0 or pair.difference_high < 0:
        verdict = _ONLY_UNCORRECTED
    else:
        verdict = "no"
    p_value = "< 0.0001" if pair.p_value < 1e-4 else f"{pair.p_value:.2g}"
    return [*estimate_cells(pair, "difference"), Cell(p_value, pair.p_value), Cell(verdict)]


def _notes_on_tests(rows: Sequence[Sequence[Cell]], corrected_over: str) -> list[str]:
    """Return sentences that explain the tests in these rows, whose last cells are the verdicts."""
    notes = [
        "Intervals and p-values are those of a paired t-test, and only the p-values have Holm's "
        f"correction, over {corrected_over}."
    ]
    if any(row[-1].text == _ONLY_UNCORRECTED for row in rows):
        notes.append(
            f'"{_ONLY_UNCORRECTED.capitalize()}" marks an interval that leaves out 0, while the '
            "corrected p is above 5%."
        )
    return notes
