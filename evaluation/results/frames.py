"""A board's numbers, as rankings and DataFrames.

`Results` is the base class of `evaluation.Board`, which adds figures, LaTeX and the report. They
are two classes so that `evaluation.report` can use the numbers without importing the board. Users
read the docstrings of the methods here as the board's own.

Bootstrap intervals and paired tests are costly, so they are computed when they are first needed,
and then cached.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evaluation.results import statistics
from evaluation.results.entry import RUNS_PER_ROOT, Entry, ScenarioRecord
from evaluation.results.measures import COSTS, FINALS, check_rank_by
from evaluation.results.names import aliases, all_aliases, names_across_scenarios
from evaluation.results.ranking import Place, Ranking, estimate, rank_entries
from evaluation.results.scores import Score, score_track
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.ledger import COUNTS

# These are the columns that each table always begins with.
_KEYS = ("scenario", "policy")
_REGRET = ("regret", "regret_low", "regret_high")
_DYNAMIC_REGRET = ("dynamic_regret", "dynamic_regret_low", "dynamic_regret_high")
_DIFFERENCE = ("difference", "difference_low", "difference_high")
_SUMMARY_COLUMNS = (
    *_KEYS,
    "rank",
    "runs",
    *_REGRET,
    "regret_p99",
    *COUNTS,
    "regret_median",
    "note",
    *_DYNAMIC_REGRET,
    *FINALS,
    "uploads",
)
_RUN_COLUMNS = (*_KEYS, "run", "seed", "regret", *COUNTS, "smallest_gap", "dynamic_regret")
_CURVE_COLUMNS = (*_KEYS, "round", *_REGRET, *COUNTS, *_DYNAMIC_REGRET, "uploads")
_AGENT_COLUMNS = (*_KEYS, "agent", "label", *_REGRET)
_DIFFERENCE_COLUMNS = (*_KEYS, "other", "runs", *_DIFFERENCE, "p_value", "separated")
_SCORE_COLUMNS = ("track", "policy", "score", "score_low", "score_high")

# A float holds every whole number below this exactly.
_EXACT_COUNT_LIMIT = 2**53


class Results:
    """A list of entries, with the rankings and the tables that follow from it.

    `evaluation.Board` documents the constructor's arguments and the attributes, since that is the
    class that users see.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        notes: Sequence[str] = (),
        rank_by: str | None = None,
        own_measures: Sequence[str] = (),
        names: Mapping[Entry, str] | None = None,
    ) -> None:
        self.entries = list(entries)
        self.names = names_across_scenarios(entries) if names is None else names
        self.notes = list(notes)

        self.by_scenario: dict[str, list[Entry]] = {}
        measured: list[str] = []
        recorded: list[str] = []
        for entry in entries:
            self.by_scenario.setdefault(entry.scenario.label, []).append(entry)
            measured += entry.measure_keys.keys()
            recorded += entry.recorded
        self.recorded = _unique(recorded)
        self.own_measures = _unique([*own_measures, *measured, *recorded])

        check_rank_by(rank_by, self.own_measures)
        self.rank_by = rank_by
        self._bands: dict[tuple[Entry, str], Floats] = {}

    def summary(self) -> pd.DataFrame:
        """Return each policy's rank and mean results on each scenario.

        A measure's column holds its mean over runs. Where it has the columns `NAME_low` and
        `NAME_high`, those are the ends of that mean's 95% interval. The measure that a scenario is
        ranked on always has them.

        Returns:
            A row for each scenario and policy, with each scenario's best first. The columns are:

            - `scenario`, `policy`: The labels. A tuned policy's label is its spec.
            - `rank`: The rank from 1, which policies share if a paired test cannot separate them.
              It is missing for an unranked policy.
            - `runs`: The number of runs.
            - `regret`, `regret_low`, `regret_high`: The final regret, summed over agents.
            - `regret_median`, `regret_p99`: Its median and its 99th percentile over runs.
            - `syncs`, `messages`, `scalars`, `bits`: The rounds in which anything was sent, the
              messages, the numbers in them, and their size.
            - `note`: Any warnings about the row, such as why it is unranked.
            - `dynamic_regret`, with its interval: The regret against each round's best arm. It
              differs from `regret` only if the means change.
            - `worst_agent_regret`: The largest static regret of an honest agent.
            - `uplink_bits`, `downlink_bits`: The bits that agents sent, and that the server sent.
            - `best_arm_found`: The share of honest agents that gave over half of their pulls in the
              last tenth of the rounds to a best arm. With `objective="identify"` it is the share
              that named one.
            - `simple_regret`, with its interval: The gap of the arm that an honest agent named or,
              if it named none, that it pulled most in the last tenth of the rounds.
            - `uploads`: The number of uploads. One is all that an agent sends to one receiver in
              one round.
            - `total_regret`, with its interval: The regret plus `upload_cost` for each upload.
            - `pulls`, `rounds`, `errors`, with their intervals: The pulls and the rounds until a
              run ended, and the share of runs with a wrong or missing answer. They are there only
              if a scenario has `objective="identify"`.
            - Each of your own measures and of the recorded values, with its interval.
        """
        return self._summary.copy()

    def runs(self) -> pd.DataFrame:
        """Return the final results of every single run.

        Returns:
            A row for each scenario, policy and run, in the order asked for. The columns are:

            - `scenario`, `policy`: The labels.
            - `run`: The run's number, from 0. All policies face the same instance and rewards in
              the same run.
            - `seed`: The seed that replays the run, if it is given to `env.reset` and
              `policy.reset` in the Gymnasium loop.
            - `regret`: The final regret, summed over agents.
            - `syncs`, `messages`, `scalars`, `bits`: The counts of communication.
            - `smallest_gap`: The gap between the two best global means of the run's instance.
            - `dynamic_regret`, and each further measure of `summary`: The run's value, or NaN if
              the run lacks that measure.
        """
        measures = _unique([*self._final_measures, *COSTS])
        columns = (*_RUN_COLUMNS, *measures)

        frames = []
        for entry in self.entries:
            values = [entry.seeds % RUNS_PER_ROOT, entry.seeds, entry.regret]
            values += [_as_integers_if_exact(entry.final(count)) for count in COUNTS]
            values += [entry.smallest_gaps(), entry.final("dynamic_regret")]
            values += [entry.final(measure) for measure in measures]
            frames.append(_entry_frame(entry, columns, values))
        return _concatenate(frames, columns)

    def agents(self) -> pd.DataFrame:
        """Return each agent's own regret, to show how evenly the agents share it.

        Returns:
            A row for each scenario, policy and agent. The columns are:

            - `scenario`, `policy`: The labels.
            - `agent`: The agent's index, from 0.
            - `label`: The agent's name in your data, or else its index as text.
            - `regret`: The agent's final static regret, averaged over runs.
            - `regret_low`, `regret_high`: The ends of that mean's 95% interval.
        """
        frames = []
        for entry in self.entries:
            instance = entry.scenario.instance
            indexes = np.arange(entry.scenario.settings["n_agents"])
            labels = instance.agents if instance else indexes.astype(str)
            mean, low, high = entry.agent_band()
            frames.append(_entry_frame(entry, _AGENT_COLUMNS, [indexes, labels, mean, low, high]))
        return _concatenate(frames, _AGENT_COLUMNS)

    def curves(self) -> pd.DataFrame:
        """Return the mean regret and the mean communication over time.

        They are measured at about 200 checkpoints, which are evenly spread on both linear and
        logarithmic time and end at the horizon.

        Returns:
            A row for each scenario, policy and checkpoint. The columns are:

            - `scenario`, `policy`: The labels.
            - `round`: The number of rounds played.
            - `regret`: The regret so far, summed over agents and averaged over runs.
            - `regret_low`, `regret_high`: The ends of that mean's 95% interval.
            - `syncs`, `messages`, `scalars`, `bits`, `uploads`: The mean counts so far.
            - `dynamic_regret`, `total_regret`, and each value that a policy recorded: The mean,
              with its interval in `NAME_low` and `NAME_high`. They are NaN while some run has no
              value.
        """
        return self._curves.copy()

    def differences(self) -> pd.DataFrame:
        """Compare each pair of ranked policies on the runs that they share.

        Each scenario's pairs are compared in the measure that it is ranked on.

        Returns:
            A row for each scenario and pair of ranked policies. The columns are:

            - `scenario`: The scenario's label.
            - `policy`, `other`: The labels of the policy that is ahead, and of the one behind.
            - `runs`: The number of runs that both played.
            - `difference`: The mean, over those runs, of `policy`'s value less `other`'s.
            - `difference_low`, `difference_high`: The ends of its 95% interval, from a paired
              t-test. The interval is not corrected for the number of pairs.
            - `p_value`: That test's p-value, with Holm's correction over the scenario's pairs.
            - `separated`: Whether the corrected p-value is below 5%. Tests that go round in a
              circle, as they can on unequal runs, separate nobody.
        """
        rows = []
        for ranking in self.rankings.values():
            for comparison in ranking.comparisons:
                entry = ranking.ranked[comparison.first]
                other = ranking.ranked[comparison.second]
                # The sign turns costs back into the measure, and adding 0.0 turns -0.0 into 0.0.
                differences = ranking.criterion.sign * comparison.differences + 0.0
                row = _difference_row(
                    entry, other, differences, comparison.p_value, comparison.separated
                )
                rows.append(row)
        return pd.DataFrame(rows, columns=_DIFFERENCE_COLUMNS)

    def versus(self, policy: str) -> pd.DataFrame:
        """Compare one policy with each other ranked one, on each scenario that it played.

        Each scenario's pairs are compared in the measure that it is ranked on.

        Args:
            policy: The policy's name, or its label in `summary`. It may itself be unranked.

        Returns:
            A row for each scenario and other ranked policy. The columns are:

            - `scenario`: The scenario's label.
            - `policy`, `other`: The labels of this policy, and of the other one.
            - `runs`: The number of runs that both played.
            - `difference`: The mean, over those runs, of this policy's value less the other's. For
              regret, a negative difference favours this policy.
            - `difference_low`, `difference_high`: The ends of its 95% interval, from a paired
              t-test. The interval is not corrected for the number of pairs.
            - `p_value`: That test's p-value, with Holm's correction over only this policy's
              comparisons on the scenario. So it may differ from the one in `differences`.
            - `separated`: Whether the corrected p-value is below 5%.

        Raises:
            ValueError: If no policy has this name, or if several on one scenario have it.
        """
        rows = []
        for entry in self.entries_of(policy):
            ranking = self.rankings[entry.scenario.label]
            measure = ranking.criterion.measure
            others = [other for other in ranking.ranked if other is not entry]
            all_differences = [
                statistics.paired_differences(
                    entry.seeds, entry.final(measure), other.seeds, other.final(measure)
                )
                for other in others
            ]
            p_values = statistics.corrected_p_values(all_differences)

            for other, differences, p_value in zip(others, all_differences, p_values, strict=True):
                is_separated = bool(p_value < statistics.LEVEL)
                rows.append(_difference_row(entry, other, differences, p_value, is_separated))
        return pd.DataFrame(rows, columns=_DIFFERENCE_COLUMNS)

    def scores(self) -> pd.DataFrame:
        """Return each policy's score on each track of a suite.

        A track is a group of scenarios, each of which has one policy as its anchor. A score is the
        geometric mean, over the track's scenarios, of the policy's mean regret divided by the
        anchor's on the same runs. Where uploads have a cost, the regret includes it.

        Returns:
            A row for each track and each ranked policy that played all of its scenarios, with each
            track's best first. A board with no tracks has no rows. The columns are:

            - `track`: The track's name.
            - `policy`: The policy's name across scenarios.
            - `score`: The score. Lower is better: 0.8 means a fifth less regret than the anchors.
            - `score_low`, `score_high`: The ends of its 95% bootstrap interval.
        """
        rows = []
        for track, scores in self.track_scores.items():
            for score in scores:
                if self.is_ranked(score):
                    rows.append((track, score.name, score.value, score.low, score.high))
        return pd.DataFrame(rows, columns=_SCORE_COLUMNS)

    def overall(self) -> pd.DataFrame:
        """Return one standing across scenarios, by mean rank, so that no scenario's scale counts.

        It covers the scenarios on which more than half of the ranked policies are ranked.

        Returns:
            A row for each policy that is ranked on one of those scenarios, the best first. The
            columns are:

            - `policy`: The policy's name across scenarios.
            - `rank`: Its overall rank from 1. It is missing unless the policy is ranked on all of
              those scenarios.
            - `mean_rank`: The mean of its ranks.
            - `firsts`: The number of scenarios on which it is first, or tied for first.
            - `scenarios`: The number of scenarios on which it is ranked.
        """
        summary = self._summary
        rows = summary[summary["scenario"].isin(self.common_scenarios)].dropna(subset="rank")

        # A tuned policy has another label on each scenario, so rows are grouped by its name.
        names = {(entry.scenario.label, entry.policy): self.names[entry] for entry in self.entries}
        keys = zip(rows["scenario"], rows["policy"], strict=True)
        rows = rows.assign(policy=[names[key] for key in keys])
        rows = rows.drop_duplicates(["scenario", "policy"])

        ranks_by_policy = rows.groupby("policy", sort=False)["rank"]
        table = ranks_by_policy.agg(
            mean_rank="mean", firsts=lambda ranks: (ranks == 1).sum(), scenarios="size"
        )
        table = table.astype({"mean_rank": float, "firsts": int})

        is_ranked_everywhere = table["scenarios"] == len(self.common_scenarios)
        overall_ranks = table["mean_rank"].where(is_ranked_everywhere).rank(method="min")
        table.insert(0, "rank", overall_ranks.astype("Int64"))
        return table.sort_values(["rank", "mean_rank"], kind="stable").reset_index()

    def settings(self) -> dict[str, dict[str, Any]]:
        """Return the full settings of each scenario.

        Returns:
            A dict from each scenario's label to its settings, such as `n_agents`, `n_arms`,
            `horizon` and `noise`, as plain data.
        """
        return {scenario.label: dict(scenario.settings) for scenario in self.scenarios}

    def entries_of(self, policy: str) -> list[Entry]:
        """Return one policy's entry on each scenario that it played.

        Args:
            policy: The policy's name, or its label in `summary`.

        Returns:
            The entries, which hold the policy's runs. There is at most one for each scenario.

        Raises:
            ValueError: If no policy has this name, or if several on one scenario have it.
        """
        validate.choice("policy", policy, all_aliases(self.entries))
        matches = [entry for entry in self.entries if policy in aliases(entry)]

        # Where a tuned policy kept its defaults, its label is the name of the untuned one. So the
        # entries that are shown under this very name take precedence.
        exact_matches = [entry for entry in matches if self.names[entry] == policy]
        if exact_matches:
            matches = exact_matches

        scenarios = {entry.scenario.label for entry in matches}
        if len(scenarios) < len(matches):
            choices = shortlist(_unique(self.names[entry] for entry in matches))
            raise FMABError(f"{policy!r} matches several entries: choose among {choices}")
        return matches

    def is_ranked(self, score: Score) -> bool:
        """Return whether the policy that has this score is ranked on its track.

        Args:
            score: One of the scores in `track_scores`.

        Returns:
            True if the policy has a rank on every one of the track's scenarios.
        """
        return all(entry in self.rankings[entry.scenario.label].ranked for entry in score.entries)

    def band(self, entry: Entry, measure: str) -> Floats:
        """Return one entry's mean curve of a measure, with its 95% interval.

        Args:
            entry: One of the board's `entries`.
            measure: A kind of regret, a count, or a name that a policy recorded.

        Returns:
            An array of shape (3, checkpoints), whose rows are the mean over runs and the lower and
            upper ends of its interval. They are NaN where some run has no value. The checkpoints
            are `entry.scenario.rounds`. The array is cached, so copy it before you change it.
        """
        # The kinds of regret that are equal on this scenario share one bootstrap.
        scenario = entry.scenario
        if measure == "total_regret" and not scenario.upload_cost and measure not in entry.recorded:
            measure = "dynamic_regret"
        if measure == "dynamic_regret" and not scenario.changes:
            measure = "regret"

        if (entry, measure) not in self._bands:
            self._bands[entry, measure] = entry.band(measure)
        return self._bands[entry, measure]

    @cached_property
    def tracks(self) -> dict[str, tuple[str, ...]]:
        """The labels of all the scenarios of each track that the board has a part of, by track."""
        tracks = {}
        for entry in self.entries:
            if entry.role.track is not None:
                tracks[entry.role.track] = entry.role.scenarios
        return tracks

    @cached_property
    def track_scores(self) -> dict[str, list[Score]]:
        """Each track's scores, the best first. Unlike `scores`, this has unranked policies too."""
        scores = {}
        for track, labels in self.tracks.items():
            entries_by_scenario = [self.by_scenario.get(label, []) for label in labels]
            scores[track] = score_track(entries_by_scenario, self.names)
        return scores

    @property
    def scenarios(self) -> list[ScenarioRecord]:
        """The board's scenarios, each with its `label`, `settings` and checkpoints (`rounds`)."""
        return [entries[0].scenario for entries in self.by_scenario.values()]

    @property
    def common_scenarios(self) -> list[str]:
        """The labels of the scenarios on which more than half of the ranked policies are ranked."""
        policies: set[str] = set()
        for ranking in self.rankings.values():
            policies.update(self.names[entry] for entry in ranking.ranked)
        half = len(policies) / 2
        return [label for label, ranking in self.rankings.items() if len(ranking.ranked) > half]

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        """Each scenario's order, ranks, notes and paired tests, by the scenario's label."""
        return {
            label: rank_entries(entries, self.rank_by)
            for label, entries in self.by_scenario.items()
        }

    @property
    def _final_measures(self) -> list[str]:
        """The names of `FINALS`, then of any measures of identification, then of the user's."""
        built_in = max((scenario.finals for scenario in self.scenarios), key=len, default=FINALS)
        return _unique([*built_in, *self.own_measures])

    @cached_property
    def _summary(self) -> pd.DataFrame:
        """The table that `summary` returns a copy of."""
        ranked_on = [ranking.criterion.measure for ranking in self.rankings.values()]
        further_finals = self._final_measures[len(FINALS) :]
        with_mean = [*COUNTS, "uploads", *self._final_measures]
        with_interval = _unique(
            [
                "regret",
                "dynamic_regret",
                *further_finals,
                "simple_regret",
                "total_regret",
                *ranked_on,
            ]
        )

        rows = []
        for ranking in self.rankings.values():
            for place in ranking.places:
                rows.append(_summary_row(place, with_mean, with_interval))

        columns = list(_SUMMARY_COLUMNS)
        for measure in with_interval:
            columns += _interval_columns(measure)
        return pd.DataFrame(rows, columns=_unique(columns)).astype({"rank": "Int64"})

    @cached_property
    def _curves(self) -> pd.DataFrame:
        """The table that `curves` returns a copy of."""
        further_measures = _unique(["total_regret", *self.recorded])
        columns = list(_CURVE_COLUMNS)
        for measure in further_measures:
            columns += _interval_columns(measure)

        frames = []
        for entry in self.entries:
            # A band has three rows, so it fills three columns.
            values: list[Any] = [entry.scenario.rounds]
            values.extend(self.band(entry, "regret"))
            values.extend(entry.mean_curve(count) for count in COUNTS)
            values.extend(self.band(entry, "dynamic_regret"))
            values.append(entry.mean_curve("uploads"))
            for measure in further_measures:
                values.extend(self.band(entry, measure))
            frames.append(_entry_frame(entry, columns, values))
        return _concatenate(frames, columns)


def with_dynamic_regret(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of a table whose `regret` columns hold the dynamic regret.

    The two differ only where the means change, and there it is the dynamic one that is ranked on.
    """
    replacements = {}
    for static, dynamic in zip(_REGRET, _DYNAMIC_REGRET, strict=True):
        if dynamic in frame:
            replacements[static] = frame[dynamic]
    return frame.assign(**replacements)


def regret_name(frame: pd.DataFrame) -> str:
    """Return "dynamic regret" if that differs from the regret in some row, and else "regret"."""
    differs = "dynamic_regret" in frame and (frame["dynamic_regret"] != frame["regret"]).any()
    return "dynamic regret" if differs else "regret"


def _summary_row(
    place: Place, with_mean: Sequence[str], with_interval: Sequence[str]
) -> dict[str, Any]:
    """Return an entry's row of the summary.

    Args:
        place: The entry, with its rank and notes.
        with_mean: The measures whose mean the row has.
        with_interval: The measures whose mean and interval the row has.
    """
    entry = place.entry
    row: dict[str, Any] = {
        "scenario": entry.scenario.label,
        "policy": entry.policy,
        "rank": place.rank,
        "runs": len(entry.seeds),
        "note": "; ".join(place.notes),
        "regret_p99": np.quantile(entry.regret, 0.99),
        "regret_median": np.median(entry.regret),
    }
    for measure in with_mean:
        row[measure] = entry.final(measure).mean()
    for measure in with_interval:
        row.update(zip(_interval_columns(measure), estimate(entry, measure), strict=True))
    return row


def _difference_row(
    entry: Entry, other: Entry, differences: Floats, p_value: float, is_separated: bool
) -> tuple[Any, ...]:
    """Return a pair's values for `_DIFFERENCE_COLUMNS`."""
    labels = (entry.scenario.label, entry.policy, other.policy)
    mean, low, high = statistics.paired_estimate(differences)
    return (*labels, len(differences), mean, low, high, p_value, is_separated)


def _interval_columns(measure: str) -> tuple[str, str, str]:
    """Return the names of the columns for a measure's mean and for the ends of its interval."""
    return measure, f"{measure}_low", f"{measure}_high"


def _as_integers_if_exact(counts: Floats) -> Ints | Floats:
    """Return counts as integers, unless they are so large that they may have been rounded."""
    return counts.astype(np.int64) if counts.max() < _EXACT_COUNT_LIMIT else counts


def _entry_frame(entry: Entry, columns: Sequence[str], values: Sequence[Any]) -> pd.DataFrame:
    """Return one entry's rows, given the values of the columns after `scenario` and `policy`."""
    all_values = [entry.scenario.label, entry.policy, *values]
    return pd.DataFrame(dict(zip(columns, all_values, strict=True)))


def _concatenate(frames: list[pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    """Join the entries' rows into one table, which has these columns even if it is empty."""
    if not frames:
        return pd.DataFrame(columns=columns)
    return pd.concat(frames, ignore_index=True)


def _unique(names: Iterable[str]) -> list[str]:
    """Return the names in their order, without repeats."""
    return list(dict.fromkeys(names))
