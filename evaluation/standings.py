"""A board's numbers: its entries, their rankings, and the tables made from them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evaluation import statistics
from evaluation.ranking import Ranking, rank_entries
from evaluation.results import RUNS_PER_ROOT, Entry, ScenarioRecord
from fmab_gym.arrays import Floats
from fmab_gym.network.ledger import COUNTS

_DYNAMIC = ("dynamic_regret", "dynamic_regret_low", "dynamic_regret_high")
_SUMMARY = (
    *("scenario", "policy", "rank", "runs", "regret", "regret_low", "regret_high", "regret_p99"),
    *(*COUNTS, "regret_median", "note", *_DYNAMIC),
)
_RUNS = ("scenario", "policy", "run", "seed", "regret", *COUNTS, "smallest_gap", "dynamic_regret")
_CURVES = ("scenario", "policy", "round", "regret", "regret_low", "regret_high", *COUNTS, *_DYNAMIC)
_DIFFERENCES = (
    *("scenario", "policy", "other", "runs", "difference", "difference_low", "difference_high"),
    *("p_value", "separated"),
)


class Standings:
    def __init__(self, entries: Sequence[Entry], notes: Sequence[str] = ()) -> None:
        self.entries = list(entries)
        self.by_scenario: dict[str, list[Entry]] = {}
        for entry in entries:
            self.by_scenario.setdefault(entry.scenario.label, []).append(entry)
        self.notes = list(notes)

    def summary(self) -> pd.DataFrame:
        """A row per scenario and policy, best first. Unranked rows have no rank."""
        return self._summary.copy()

    def runs(self) -> pd.DataFrame:
        """A row per run. Its `seed` replays it in the Gymnasium loop."""
        frames = []
        for entry in self.entries:
            gaps = entry.global_gaps
            smallest = gaps[:, 1] if gaps.shape[1] > 1 else np.nan
            final = entry.curves[:, -1, :-1].T
            values = (entry.seeds % RUNS_PER_ROOT, entry.seeds, final[0], *map(_counts, final[1:]))
            frames.append(_frame(_RUNS, entry, *values, smallest, entry.final("dynamic_regret")))
        return _stack(frames, _RUNS)

    def curves(self) -> pd.DataFrame:
        """Mean regret, with its 95% interval, and mean communication at each checkpoint."""
        return self._curves.copy()

    def differences(self) -> pd.DataFrame:
        """Each pair of ranked policies on their shared runs: `policy`'s regret less `other`'s.

        Where the means change, that is the dynamic regret.
        """
        rows = []
        for scenario, (_, entries, comparisons) in self.rankings.items():
            for each in comparisons:
                policies = entries[each.first].policy, entries[each.second].policy
                runs = len(each.differences)
                mean = each.differences.mean() if runs else np.nan
                interval = map(float, statistics.mean_interval(each.differences))
                rows.append(
                    (scenario, *policies, runs, mean, *interval, each.p_value, each.separated)
                )
        return pd.DataFrame(rows, columns=_DIFFERENCES)

    def overall(self) -> pd.DataFrame:
        """One standing across scenarios, by mean rank, so that no scenario's scale counts.

        It covers the scenarios that most policies played, and ranks those that played them all.
        """
        names = {(e.scenario.label, e.policy): e.contender or e.policy for e in self.entries}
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

    @property
    def scenarios(self) -> list[ScenarioRecord]:
        return [entries[0].scenario for entries in self.by_scenario.values()]

    @property
    def common_scenarios(self) -> list[str]:
        """The scenarios on which more than half of the ranked policies are ranked."""
        field = len({e.contender or e.policy for r in self.rankings.values() for e in r.ranked})
        return [name for name, each in self.rankings.items() if 2 * len(each.ranked) > field]

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        return {scenario: rank_entries(entries) for scenario, entries in self.by_scenario.items()}

    @cached_property
    def _summary(self) -> pd.DataFrame:
        rows = [
            (
                *(scenario, entry.policy, rank, len(entry.regret), entry.regret.mean()),
                *map(float, statistics.regret_interval(entry.regret)),
                np.quantile(entry.regret, 0.99),
                *entry.curves[:, -1, 1:-1].mean(axis=0),
                np.median(entry.regret),
                "; ".join(notes),
                entry.final("dynamic_regret").mean(),
                *map(float, statistics.regret_interval(entry.final("dynamic_regret"))),
            )
            for scenario, ranking in self.rankings.items()
            for entry, rank, notes in ranking.places
        ]
        return pd.DataFrame(rows, columns=_SUMMARY).astype({"rank": "Int64"})

    @cached_property
    def _curves(self) -> pd.DataFrame:
        frames = []
        for entry in self.entries:
            regret, *counts, dynamic = entry.curves.mean(axis=0).T
            band = statistics.regret_interval(entry.curves[:, :, 0])
            columns = (entry.scenario.rounds, regret, *band, *counts, dynamic)
            if entry.scenario.changes:
                band = statistics.regret_interval(entry.curves[:, :, -1])
            frames.append(_frame(_CURVES, entry, *columns, *band))
        return _stack(frames, _CURVES)


def as_drawn(frame: pd.DataFrame) -> pd.DataFrame:
    """With the dynamic regret as `regret`. They differ only where the dynamic one ranks."""
    return frame.assign(
        **{name.removeprefix("dynamic_"): frame[name] for name in _DYNAMIC if name in frame}
    )


def regret_name(frame: pd.DataFrame) -> str:
    """What to call the regret of `as_drawn(frame)`."""
    differs = "dynamic_regret" in frame and (frame["dynamic_regret"] != frame["regret"]).any()
    return "dynamic regret" if differs else "regret"


def _counts(values: Floats) -> Any:
    return values.astype(np.int64) if values.max() < 2**53 else values


def _frame(columns: Sequence[str], entry: Entry, *values: Any) -> pd.DataFrame:
    return pd.DataFrame(
        dict(zip(columns, (entry.scenario.label, entry.policy, *values), strict=True))
    )


def _stack(frames: list[pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)
