"""Tables that weigh policies against each other: scores, mean ranks and paired differences."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from evaluation.report.selection import Selection
from evaluation.report.tables import (
    IS_UNCHECKED,
    UNCHECKED,
    Cell,
    Table,
    count_cell,
    estimate_cells,
    leaderboard,
    rank_cell,
    text_cell,
)
from evaluation.report.text import amount, interval, printable, spelt
from evaluation.results.entry import Entry
from evaluation.results.frames import Results
from evaluation.results.scores import anchor_among
from evaluation.results.statistics import FEW_RUNS, LEVEL
from fmab_gym._utils.errors import FMABError, shortlist

SCORE_METHOD = (
    "A score is the geometric mean, over the track's scenarios, of mean regret divided by the "
    "anchor's on the same runs, with the cost of any uploads."
)
_ONLY_UNCORRECTED = "not once corrected"
_IN_A_CIRCLE = "no: the tests go in a circle"


def all_tables(board: Results) -> list[Table]:
    """Return each scenario's table, and then those that span scenarios."""
    tables = [leaderboard(board, scenario) for scenario in board.by_scenario]
    return [*tables, *entrants_tables(board), *standings(board)]


def standings(board: Results) -> list[Table]:
    """Return each track's scores or, on a board with no tracks, the standing by mean rank."""
    if board.tracks:
        return [_score_table(board, track) for track in board.tracks if board.track_scores[track]]
    return [] if len(board.by_scenario) < 2 or board.overall().empty else [_by_mean_rank(board)]


def missing_scores(board: Results) -> list[str]:
    """Return a sentence for each track that has no scores, with the reason."""
    sentences = []
    for track, labels in board.tracks.items():
        absent = [label for label in labels if label not in board.by_scenario]
        if absent:
            reason = f"it also has {shortlist(absent)}"
        elif not all(anchor_among(board.by_scenario[label]) for label in labels):
            reason = "the board lacks an anchor of its scenarios"
        elif not board.track_scores[track]:
            reason = "an anchor has no regret to compare with"
        else:
            continue
        sentences.append(f"there are no scores on the track {track}, since {reason}")
    return sentences


def entrants_tables(board: Results) -> list[Table]:
    """Return the paired differences of each policy that a suite has put beside its own entries."""
    contested = {entry.scenario.label for entry in board.entries if entry.role.is_rival}
    entrants = dict.fromkeys(
        board.names[entry]
        for entry in board.entries
        if entry.scenario.label in contested and entry.role.track and not entry.role.is_rival
    )
    compared = (name for name in entrants if len(board.versus(name)))
    return [versus_table(Selection(board), name) for name in compared]


def score_cell(value: float, low: float, high: float) -> Cell:
    """Return a score, with its interval under it unless it has none, as an anchor's has not."""
    return Cell(amount(value), value, under=interval(low, high) if low < high else "")


def _score_table(board: Results, track: str) -> Table:
    scores = board.track_scores[track]
    ranked = [score.value for score in scores if board.is_ranked(score)]
    rows = []
    for score in scores:
        rank = 1 + ranked.index(score.value) if board.is_ranked(score) else None
        cell = score_cell(score.value, score.low, score.high)
        rows.append(
            [
                rank_cell(rank, all(entry.checked for entry in score.entries)),
                text_cell(score.name),
                cell._replace(under=""),
                Cell(cell.under or "-", score.low),
            ]
        )
    entries = [entry for label in board.tracks[track] for entry in board.by_scenario[label]]
    anchors = [f"{board.names[e]} on {e.scenario.label}" for e in entries if e.role.is_anchor]
    notes = [
        f"{SCORE_METHOD} These ranks go by score alone, with no test.",
        f"The anchors are {', '.join(anchors)}.",
    ]
    scored = {score.name for score in scores}
    if unscored := [board.names[entry] for entry in entries if board.names[entry] not in scored]:
        notes.append(f"No score, for lack of a scenario: {', '.join(dict.fromkeys(unscored))}.")
    header = ["rank", "policy", "score", "95% interval"]
    return Table(printable(f"Scores on the track {track}"), header, rows, [*map(printable, notes)])


def _by_mean_rank(board: Results) -> Table:
    unchecked = {board.names[entry] for entry in board.entries if not entry.checked}
    rows = [
        [
            rank_cell(row.rank, row.policy not in unchecked),
            text_cell(row.policy),
            Cell(f"{row.mean_rank:.2f}", row.mean_rank),
            count_cell(row.firsts),
            count_cell(row.scenarios),
        ]
        for row in board.overall().itertuples()
    ]
    header = ["rank", "policy", "mean rank", "firsts", "scenarios"]
    left_out = [name for name in board.settings() if name not in board.common_scenarios]
    notes = [printable(f"without {shortlist(left_out)}, which few of these policies played")]
    return Table("Overall, by mean rank", header, rows, notes if left_out else [])


def all_pairs_table(board: Results, differences: pd.DataFrame, scenario: str) -> Table:
    """Return one scenario's rows of `board.differences()` as a table."""
    names = {entry.policy: board.names[entry] for entry in board.by_scenario[scenario]}
    rows = [
        [
            text_cell(names[row.policy]),
            text_cell(names[row.other]),
            count_cell(row.runs),
            *_test_cells(row),
        ]
        for row in differences[differences["scenario"] == scenario].itertuples()
    ]
    header = ["policy", "other", "runs", "difference", "95% interval", "corrected p", "separated"]
    measure = board.rankings[scenario].criterion.measure
    notes = _notes_on_tests(rows, "all pairs")
    return Table(printable(f"Paired differences in {spelt(measure)}"), header, rows, notes)


def versus_table(chosen: Selection, policy: str) -> Table:
    """Return one policy's paired differences from each of the other chosen ones."""
    board = chosen.including(policy)
    own = board.entries_of(policy)
    frame = board.versus(policy)
    name = chosen.name_of(own[0])
    if frame.empty:
        raise FMABError(f"no other ranked policy played beside {name}, so it has no differences")
    entries = {(entry.scenario.label, entry.policy): entry for entry in board.entries}
    others = [entries[row.scenario, row.other] for row in frame.itertuples()]
    has_scenarios = frame["scenario"].nunique() > 1
    rows = []
    for row, other in zip(frame.itertuples(), others, strict=True):
        other_cell = chosen.cell(chosen.name_of(other) + ("" if other.checked else UNCHECKED))
        scenario_cells = [chosen.cell(chosen.name(row.scenario))] if has_scenarios else []
        rows.append([*scenario_cells, other_cell, *_test_cells(row)])
    header = ["other", "difference", "95% interval", "corrected p", "separated"]

    criteria = [board.rankings[entry.scenario.label].criterion for entry in own]
    measures = dict.fromkeys(chosen.names.get(c.measure, spelt(c.measure)) for c in criteria)
    where = "" if has_scenarios else f" on {chosen.name(frame['scenario'].iloc[0])}"
    title = f"The mean {' or '.join(measures)} of {name}{where}, less each other policy's"
    runs = " to ".join(f"{n:,}" for n in sorted({frame["runs"].min(), frame["runs"].max()}))
    notes = [
        f"Each pair shares {runs} runs, and {'below' if criteria[0].sign > 0 else 'above'} 0 "
        f"favours {name}.",
        *_notes_on_tests(rows, "these comparisons on each scenario"),
        *_doubts(board, own, others, name),
    ]
    header = ["scenario", *header] if has_scenarios else header
    return Table(printable(title), header, rows, [*map(printable, notes)])


def _doubts(board: Results, own: Sequence[Entry], others: Sequence[Entry], name: str) -> list[str]:
    """Return what a reader of a policy's differences must know of it, and of the others."""
    doubts = []
    if any(entry not in board.rankings[entry.scenario.label].ranked for entry in own):
        doubts.append(f"{name} is unranked.")
    if not all(entry.checked for entry in own):
        doubts.append(f"{name} {IS_UNCHECKED}")
    if not all(entry.checked for entry in others):
        doubts.append(f"{UNCHECKED} {IS_UNCHECKED}")
    if any(len(entry.seeds) < FEW_RUNS for entry in (*own, *others)):
        doubts.append(f"Under {FEW_RUNS} runs are too few to trust an interval or a test.")
    return doubts


def _test_cells(row: Any) -> list[Cell]:
    """Return the cells of a row of differences, from the difference to the verdict."""
    verdict = "no"
    if row.separated:
        verdict = "yes"
    elif row.p_value < LEVEL:
        verdict = _IN_A_CIRCLE
    elif row.difference_low > 0 or row.difference_high < 0:
        verdict = _ONLY_UNCORRECTED
    p_value = "< 0.0001" if row.p_value < 1e-4 else f"{row.p_value:.2g}"
    return [*estimate_cells(row, "difference"), Cell(p_value, row.p_value), Cell(verdict)]


def _notes_on_tests(rows: Sequence[Sequence[Cell]], corrected_over: str) -> list[str]:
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
