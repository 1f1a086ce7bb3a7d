"""The tables of one scenario: its leaderboard and, for a fixed instance, its arms."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

import numpy as np

from evaluation.report.tables import (
    Cell,
    Table,
    communication_cells,
    count_cell,
    interval_cells,
    number_cell,
    rank_cell,
    text_cell,
)
from evaluation.report.text import in_words, printable
from evaluation.results.entry import Entry, ScenarioRecord
from evaluation.results.frames import Results
from evaluation.results.ranking import Place, Ranking, estimate
from evaluation.results.tuned import untagged
from fmab_gym._utils.errors import shortlist
from fmab_gym.network.ledger import COUNTS
from fmab_gym.problem.definition import Problem

_SHOWN_COUNTS = ("syncs", "uploads", *COUNTS[1:])
# A leaderboard's title leaves these settings out while they have these values.
_USUAL_SETTINGS = {"graph": "complete", "alpha": 0, "warm_start": True, "instance_seed": None}
_MAX_ARMS_LISTED = 200
_MAX_AGENTS_LISTED = 30


class _Columns(NamedTuple):
    """The columns of a leaderboard that depend on its scenario and its entries.

    Attributes:
        measure: The measure that is ranked on, which gets an interval and quantiles.
        other_measures: The measures that get only their mean.
        has_errors: Whether to add the share of wrong answers, with its interval.
        counts: The counts of communication.
        has_period: Whether to add E, because the entries differ in their sync period.
        has_tuned_settings: Whether to add the parameters that tuning chose.
    """

    measure: str
    other_measures: list[str]
    has_errors: bool
    counts: list[str]
    has_period: bool
    has_tuned_settings: bool


def leaderboard_table(board: Results, label: str) -> Table:
    """Return the leaderboard of the scenario with this label, the best policy first.

    A note that applies to all the entries is given once. The others become numbered footnotes.
    """
    ranking = board.rankings[label]
    places = ranking.places
    periods = {place.entry.sync_period for place in places} - {None}
    columns = _choose_columns(ranking, board.own_measures, periods_differ=len(periods) > 1)
    footnotes, common_notes = _split_notes(places)

    rows = []
    for place in places:
        entry = place.entry
        # A tuned entry's parameters have their own column, so it goes by its plain name.
        name = board.names[entry] if tuned_setting(entry) else entry.policy
        name += _footnote_marks(place, footnotes)
        row = [rank_cell(place.rank, entry.checked), text_cell(name), count_cell(len(entry.seeds))]
        rows.append(row + _result_cells(entry, columns))

    header = ["rank", "policy", "runs", *_result_headings(places[0].entry.scenario, columns)]
    shared_period = next(iter(periods)) if len(periods) == 1 else None
    title = f"{label}: {_describe_settings(board.settings()[label], shared_period)}"
    notes = [f"({number}) {note}" for number, note in enumerate(footnotes, start=1)]
    notes += common_notes
    return Table(printable(title), header, rows, [printable(note) for note in notes])


def _choose_columns(ranking: Ranking, own_measures: list[str], periods_differ: bool) -> _Columns:
    """Return the columns that suit a scenario's leaderboard, with no measure in two of them."""
    scenario = ranking.places[0].entry.scenario
    measure = ranking.criterion.measure
    if scenario.identifies:
        usual_measures = ["pulls", "rounds"]
    else:
        usual_measures = [scenario.scored_regret, scenario.regret, "regret"]
    candidates = dict.fromkeys([*usual_measures, *own_measures])

    return _Columns(
        measure=measure,
        other_measures=[name for name in candidates if name not in (measure, *_SHOWN_COUNTS)],
        has_errors=scenario.identifies and measure != "errors",
        counts=[name for name in _SHOWN_COUNTS if name != measure],
        has_period=periods_differ,
        has_tuned_settings=any(tuned_setting(place.entry) for place in ranking.places),
    )


def _result_headings(scenario: ScenarioRecord, columns: _Columns) -> list[str]:
    """Return a leaderboard's headings, from the ranked measure on."""

    def heading(measure: str) -> str:
        if measure == "regret" and scenario.changes:
            return "static regret"
        return printable(in_words(measure))

    headings = [heading(columns.measure), "95% interval", "median", "p99"]
    headings += [heading(measure) for measure in columns.other_measures]
    if columns.has_errors:
        headings += ["errors", "its interval"]
    headings += columns.counts
    if columns.has_period:
        headings.append("E")
    if columns.has_tuned_settings:
        headings.append("tuned to")
    return headings


def _result_cells(entry: Entry, columns: _Columns) -> list[Cell]:
    """Return an entry's cells in a leaderboard, from the ranked measure on."""
    median, p99 = np.quantile(entry.final(columns.measure), [0.5, 0.99])
    mean_counts = {count: entry.final(count).mean() for count in columns.counts}

    cells = interval_cells(*estimate(entry, columns.measure))
    cells += [number_cell(median), number_cell(p99)]
    cells += [number_cell(entry.final(measure).mean()) for measure in columns.other_measures]
    if columns.has_errors:
        cells += interval_cells(*estimate(entry, "errors"))
    cells += communication_cells(mean_counts, columns.counts)
    if columns.has_period:
        cells.append(text_cell(_format_period(entry.sync_period)))
    if columns.has_tuned_settings:
        cells.append(text_cell(tuned_setting(entry) or ""))
    return cells


def _split_notes(places: Sequence[Place]) -> tuple[list[str], list[str]]:
    """Return the notes that only some of the entries have, and then those that all have."""
    all_notes = []
    for place in places:
        all_notes += place.notes

    footnotes = []
    common_notes = []
    for note in dict.fromkeys(all_notes):
        if all(note in place.notes for place in places):
            common_notes.append(note)
        else:
            footnotes.append(note)
    return footnotes, common_notes


def _footnote_marks(place: Place, footnotes: Sequence[str]) -> str:
    """Return the numbers of an entry's footnotes, as in " (1, 3)", or "" if it has none."""
    numbers = []
    for number, note in enumerate(footnotes, start=1):
        if note in place.notes:
            numbers.append(str(number))
    return f" ({', '.join(numbers)})" if numbers else ""


def tuned_setting(entry: Entry) -> str | None:
    """Return the parameters that tuning chose for an entry, or None if it was not tuned."""
    if not entry.tuning.was_tuned or entry.series:
        return None
    # The entry's label is the policy's plain name, followed by the chosen parameters.
    name = untagged(entry.name.partition(" [earlier ")[0])
    if entry.policy == name:
        return "its defaults"
    return entry.policy.removeprefix(f"{name},")


def _format_period(period: int | str | None) -> str:
    """Format a sync period, which is a number of rounds, a word, or None off the broadcast."""
    if isinstance(period, int):
        return f"{period:,}"
    return period or "-"


def _describe_settings(settings: Mapping[str, Any], shared_period: int | str | None) -> str:
    """Return a scenario's settings in a line, with E if all on the broadcast had the same."""
    parts = [
        f"N={settings['n_agents']:,}",
        f"M={settings['n_arms']:,}",
        f"T={settings['horizon']:,}",
    ]
    if shared_period:
        parts.append(f"E={_format_period(shared_period)}")
    parts.append(f"{settings['distribution']} noise {settings['noise']:.4g}")

    for name, usual in _USUAL_SETTINGS.items():
        if settings[name] != usual:
            parts.append(f"{name}={settings[name]}")

    # An optional field of the problem is among the settings only if it was set.
    for field in fields(Problem):
        if field.default is MISSING or field.name not in settings:
            continue
        value = settings[field.name]
        is_array = np.ndim(value) > 0
        parts.append(f"with {in_words(field.name)}" if is_array else f"{field.name}={value}")
    return ", ".join(parts)


def arm_table(scenario: ScenarioRecord) -> Table:
    """Return a fixed instance's arms from best to worst, with the agents whose best each one is."""
    instance = scenario.instance
    assert instance is not None
    means, gaps = instance.global_means_and_gaps(scenario.settings)
    means = scenario.in_user_units(means)

    # Where several arms tie as an agent's best, the globally better one counts.
    is_local_best = instance.means == np.nanmax(instance.means, axis=1, keepdims=True)
    local_bests = np.where(is_local_best, gaps, np.inf).argmin(axis=1)

    # An arm that no agent holds has an infinite gap, and is left out.
    n_listed = min(_MAX_ARMS_LISTED, np.isfinite(gaps).sum())
    rows = []
    for arm in np.argsort(gaps, kind="stable")[:n_listed]:
        agents = [instance.agents[agent] for agent in np.flatnonzero(local_bests == arm)]
        row = [
            text_cell(instance.arms[arm]),
            Cell(f"{means[arm]:.7g}", means[arm]),
            Cell(f"{gaps[arm]:.4g}", gaps[arm]),
            text_cell(shortlist(agents, _MAX_AGENTS_LISTED)),
        ]
        rows.append(row)

    best_arms = [instance.arms[arm] for arm in np.flatnonzero(gaps == 0)]
    subject = "arm is" if len(best_arms) == 1 else "arms, tied, are"
    best_mean = means[gaps.argmin()]
    title = f"The global best {subject} {shortlist(best_arms)}, with mean {best_mean:.7g}"
    if scenario.lower_is_better:
        title += " (lower is better)"
    if "arm_sets" in scenario.settings:
        title += ", over the agents that hold it"
    else:
        n_disagreeing = (gaps[local_bests] > 0).sum()
        title += f"; {n_disagreeing:,} of {len(local_bests):,} agents would choose another"
    return Table(printable(title), ["arm", "global mean", "gap", "local best of"], rows, [])
