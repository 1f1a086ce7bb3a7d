"""A board's numbers, as rankings and DataFrames."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evaluation.results import statistics
from evaluation.results.entry import RUNS_PER_ROOT, Entry, ScenarioRecord
from evaluation.results.measures import COSTS, FINALS, check_rank_by
from evaluation.results.names import aliases, names_across_scenarios
from evaluation.results.ranking import Ranking, estimate, rank_entries
from evaluation.results.scores import Score, score_track
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.arrays import Floats
from fmab_gym.network.ledger import COUNTS

_DYNAMIC = ("dynamic_regret", "dynamic_regret_low", "dynamic_regret_high")
_SUMMARY = (
    *("scenario", "policy", "rank", "runs", "regret", "regret_low", "regret_high", "regret_p99"),
    *(*COUNTS, "regret_median", "note", *_DYNAMIC),
)
_RUNS = ("scenario", "policy", "run", "seed", "regret", *COUNTS, "smallest_gap", "dynamic_regret")
_CURVES = ("scenario", "policy", "round", "regret", "regret_low", "regret_high", *COUNTS, *_DYNAMIC)
_AGENTS = ("scenario", "policy", "agent", "label", "regret", "regret_low", "regret_high")
_SCORES = ("track", "policy", "score", "score_low", "score_high")
_DIFFERENCES = (
    *("scenario", "policy", "other", "runs", "difference", "difference_low", "difference_high"),
    *("p_value", "separated"),
)


class Results:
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
        self.by_scenario: dict[str, list[Entry]] = {}
        for entry in entries:
            self.by_scenario.setdefault(entry.scenario.label, []).append(entry)
        self.notes = list(notes)
        named = (name for entry in entries for name in entry.measure_keys)
        self.recorded = list(dict.fromkeys(name for entry in entries for name in entry.recorded))
        self.own_measures = list(dict.fromkeys([*own_measures, *named, *self.recorded]))
        check_rank_by(rank_by, self.own_measures)
        self.rank_by = rank_by
        self._bands: dict[tuple[Entry, str], Floats] = {}

    def summary(self) -> pd.DataFrame:
        """A row per scenario and policy, best first. Unranked rows have no rank."""
        return self._summary.copy()

    def runs(self) -> pd.DataFrame:
        """A row per run. Its `seed` replays it in the Gymnasium loop."""
        finals = list(dict.fromkeys([*self._finals, *COSTS]))
        frames, columns = [], (*_RUNS, *finals)
        for entry in self.entries:
            smallest = entry.smallest_gaps()
            counts = (_counts(entry.final(name)) for name in COUNTS)
            values = (entry.seeds % RUNS_PER_ROOT, entry.seeds, entry.regret, *counts, smallest)
            later = map(entry.final, ("dynamic_regret", *finals))
            frames.append(_frame(columns, entry, *values, *later))
        return _stack(frames, columns)

    def agents(self) -> pd.DataFrame:
        """A row per scenario, policy and agent: its mean static regret, with the 95% interval."""
        frames = []
        for entry in self.entries:
            instance = entry.scenario.instance
            indexes = np.arange(entry.scenario.settings["n_agents"])
            labels = instance.agents if instance else indexes.astype(str)
            frames.append(_frame(_AGENTS, entry, indexes, labels, *entry.agent_band()))
        return _stack(frames, _AGENTS)

    def curves(self) -> pd.DataFrame:
        """Mean regret, with its 95% interval, and mean communication at each checkpoint."""
        return self._curves.copy()

    def differences(self) -> pd.DataFrame:
        """Each pair of ranked policies on their shared runs: `policy`'s regret less `other`'s.

        It is in the measure that the scenario is ranked on, and `policy` is the one ahead.
        """
        rows = []
        for scenario, (_, entries, comparisons, criterion) in self.rankings.items():
            for each in comparisons:
                policies = entries[each.first].policy, entries[each.second].policy
                differences = criterion.sign * each.differences + 0.0
                estimated = statistics.paired_estimate(differences)
                verdict = each.p_value, each.separated
                rows.append((scenario, *policies, len(differences), *estimated, *verdict))
        return pd.DataFrame(rows, columns=_DIFFERENCES)

    def versus(self, policy: str) -> pd.DataFrame:
        """Compare one policy with each other ranked one, on each scenario that it played.

        The columns are those of `differences`, and `difference` is this policy's value less the
        other's. Holm's correction covers only this policy's comparisons on each scenario.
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
            p_values = statistics.holm(np.array([*map(statistics.paired_p_value, all_differences)]))
            for other, differences, p_value in zip(others, all_differences, p_values, strict=True):
                labels = entry.scenario.label, entry.policy, other.policy
                estimated = statistics.paired_estimate(differences)
                is_separated = bool(p_value < statistics.LEVEL)
                rows.append((*labels, len(differences), *estimated, p_value, is_separated))
        return pd.DataFrame(rows, columns=_DIFFERENCES)

    def scores(self) -> pd.DataFrame:
        """A row per track and ranked policy that played all of its scenarios, from the best.

        A score is the geometric mean, over the track's scenarios, of the policy's mean regret
        divided by the anchor's on the same runs. Lower is better.
        """
        rows = [
            (track, score.name, score.value, score.low, score.high)
            for track, scores in self.track_scores.items()
            for score in scores
            if self.is_ranked(score)
        ]
        return pd.DataFrame(rows, columns=_SCORES)

    def overall(self) -> pd.DataFrame:
        """One standing across scenarios, by mean rank, so that no scenario's scale counts.

        It covers the scenarios that most policies played, and ranks those that played them all.
        """
        names = {(e.scenario.label, e.policy): self.names[e] for e in self.entries}
        ranked = self._summary[self._summary["scenario"].isin(self.common_scenarios)].dropna(
            subset="rank"
        )
        keys = zip(ranked["scenario"], ranked["policy"], strict=True)
        ranked = ranked.assign(policy=[names[key] for key in keys])
        ranks = ranked.drop_duplicates(["scenario", "policy"]).groupby("policy", sort=False)["rank"]
        table = ranks.agg(mean_rank="mean", firsts=lambda each: (each == 1).sum(), scenarios="size")
        table = table.astype({"mean_rank": float, "firsts": int})
        everywhere = table["mean_rank"].where(table["scenarios"] == len(self.common_scenarios))
        table.insert(0, "rank", everywhere.rank(method="min").astype("Int64"))
        return table.sort_values(["rank", "mean_rank"], kind="stable").reset_index()

    def settings(self) -> dict[str, dict[str, Any]]:
        """Each scenario's full settings."""
        return {scenario.label: dict(scenario.settings) for scenario in self.scenarios}

    def entries_of(self, policy: str) -> list[Entry]:
        """Return one policy's entry on each scenario that it played, given its name or label."""
        known = dict.fromkeys(alias for entry in self.entries for alias in aliases(entry))
        validate.choice("policy", policy, known)
        found = [entry for entry in self.entries if policy in aliases(entry)]
        # A tuned entry's label is also its name on a scenario where it kept its default.
        found = [entry for entry in found if self.names[entry] == policy] or found
        if len({entry.scenario.label for entry in found}) < len(found):
            choices = shortlist(dict.fromkeys(self.names[entry] for entry in found))
            raise FMABError(f"{policy!r} matches several entries: choose among {choices}")
        return found

    def is_ranked(self, score: Score) -> bool:
        """Return whether the policy with this score is ranked on all of the track's scenarios."""
        return all(each in self.rankings[each.scenario.label].ranked for each in score.entries)

    @cached_property
    def tracks(self) -> dict[str, tuple[str, ...]]:
        """The scenarios of each track that the board has a part of."""
        return {e.role.track: e.role.scenarios for e in self.entries if e.role.track is not None}

    @cached_property
    def track_scores(self) -> dict[str, list[Score]]:
        return {
            track: score_track([self.by_scenario.get(each, []) for each in labels], self.names)
            for track, labels in self.tracks.items()
        }

    @property
    def scenarios(self) -> list[ScenarioRecord]:
        return [entries[0].scenario for entries in self.by_scenario.values()]

    @property
    def common_scenarios(self) -> list[str]:
        """The scenarios on which more than half of the ranked policies are ranked."""
        field = len({self.names[e] for r in self.rankings.values() for e in r.ranked})
        return [name for name, each in self.rankings.items() if 2 * len(each.ranked) > field]

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        groups = self.by_scenario.items()
        return {scenario: rank_entries(entries, self.rank_by) for scenario, entries in groups}

    @property
    def _finals(self) -> list[str]:
        built_in = max((each.finals for each in self.scenarios), key=len, default=FINALS)
        return list(dict.fromkeys([*built_in, *self.own_measures]))

    @cached_property
    def _summary(self) -> pd.DataFrame:
        criteria = [each.criterion.measure for each in self.rankings.values()]
        intervals = [*self._finals[len(FINALS) :], "simple_regret", "total_regret"]
        with_intervals = dict.fromkeys(["regret", "dynamic_regret", *intervals, *criteria])
        rows = []
        for scenario, ranking in self.rankings.items():
            for entry, rank, notes in ranking.places:
                row: dict[str, Any] = {"scenario": scenario, "policy": entry.policy, "rank": rank}
                row |= {"runs": len(entry.seeds), "note": "; ".join(notes)}
                row |= {"regret_p99": np.quantile(entry.regret, 0.99)}
                row |= {"regret_median": np.median(entry.regret)}
                row |= {
                    name: entry.final(name).mean() for name in (*COUNTS, "uploads", *self._finals)
                }
                for name in with_intervals:
                    row |= zip(_with_interval(name), estimate(entry, name), strict=True)
                rows.append(row)
        ends = (column for name in with_intervals for column in _with_interval(name))
        columns = dict.fromkeys([*_SUMMARY, *FINALS, "uploads", *ends])
        return pd.DataFrame(rows, columns=list(columns)).astype({"rank": "Int64"})

    @cached_property
    def _curves(self) -> pd.DataFrame:
        frames, banded = [], dict.fromkeys(["total_regret", *self.recorded])
        columns = [*_CURVES, "uploads", *(each for name in banded for each in _with_interval(name))]
        for entry in self.entries:
            means = map(entry.mean_curve, COUNTS)
            values = [entry.scenario.rounds, *self.band(entry, "regret"), *means]
            values += [*self.band(entry, "dynamic_regret"), entry.mean_curve("uploads")]
            values += [each for name in banded for each in self.band(entry, name)]
            frames.append(_frame(columns, entry, *values))
        return _stack(frames, columns)

    def band(self, entry: Entry, measure: str) -> Floats:
        """A curve's mean over runs, and its 95% interval. They are NaN where a run has no value."""
        scenario = entry.scenario
        if measure == "total_regret" and not scenario.upload_cost and measure not in entry.recorded:
            measure = "dynamic_regret"
        key = entry, "regret" if measure == "dynamic_regret" and not scenario.changes else measure
        if key not in self._bands:
            self._bands[key] = entry.band(key[1])
        return self._bands[key]


def as_drawn(frame: pd.DataFrame) -> pd.DataFrame:
    """With the dynamic regret as `regret`. They differ only where the dynamic one ranks."""
    return frame.assign(
        **{name.removeprefix("dynamic_"): frame[name] for name in _DYNAMIC if name in frame}
    )


def regret_name(frame: pd.DataFrame) -> str:
    """What to call the regret of `as_drawn(frame)`."""
    differs = "dynamic_regret" in frame and (frame["dynamic_regret"] != frame["regret"]).any()
    return "dynamic regret" if differs else "regret"


def _with_interval(measure: str) -> tuple[str, str, str]:
    return measure, f"{measure}_low", f"{measure}_high"


def _counts(values: Floats) -> Any:
    return values.astype(np.int64) if values.max() < 2**53 else values


def _frame(columns: Sequence[str], entry: Entry, *values: Any) -> pd.DataFrame:
    return pd.DataFrame(
        dict(zip(columns, (entry.scenario.label, entry.policy, *values), strict=True))
    )


def _stack(frames: list[pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)
