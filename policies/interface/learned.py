"""What a board says of a learned policy: how it plays, and where that departs from its training."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fmab_gym.envs.features import GROWING
from fmab_gym.problem.definition import ON_DEMAND, Problem

_FAR = 2  # A horizon is far from those of the training beyond this factor.


class LearnedFacts(NamedTuple):
    """How a learned policy plays, and how it was trained. What its file does not say is empty."""

    hold: int | str
    trained_periods: Sequence[int | str]
    trained_horizons: Sequence[int]  # These are the shortest and the longest.
    is_sampled: bool = False
    can_sample: bool = False  # It takes `deterministic=false`.
    doubt: str | None = None  # This says why it is not known to play as it was trained.

    def notes(self, scenario: Problem, own_period: Any, hears_broadcast: bool) -> list[str]:
        """Return the notes on the policy in a scenario. `own_period` beats the scenario's."""
        period = own_period or scenario.sync_period
        schedule = _schedule(period) if hears_broadcast else "no broadcast"
        if period != scenario.sync_period:
            schedule += f" (the scenario has sync_period={scenario.sync_period})"
        sampling = "sampled actions" if self.is_sampled else "no sampling"
        notes = [f"plays with {schedule}, {_holds(self.hold)} and {sampling}"]
        if hears_broadcast:
            notes += self._notes_on_period(period, is_own=own_period is not None)
        notes += self._notes_on_horizon(scenario.horizon)
        if self.doubt:
            notes.append(f"unchecked for whether it plays as it was trained: {self.doubt}")
        return notes

    def _notes_on_period(self, period: Any, is_own: bool) -> list[str]:
        trained = self.trained_periods
        if not trained and not is_own:
            return ["its file does not say which schedule it was trained on: give it a sync_period"]
        if not trained or period in trained:
            return []
        if len(trained) == 1:
            return [f"it was trained with sync_period={trained[0]}, not {period}"]
        return [
            f"it was trained with periods from {min(trained)} to {max(trained)}, never {period}"
        ]

    def _notes_on_horizon(self, horizon: int) -> list[str]:
        if not self.trained_horizons:
            return []
        shortest, longest = self.trained_horizons
        if shortest / _FAR <= horizon <= longest * _FAR:
            return []
        trained = f"{shortest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
        return [f"it was trained on {trained} rounds, far from this horizon of {horizon:,}"]


def _schedule(period: Any) -> str:
    if period == ON_DEMAND:
        return "reports on demand"
    return "a broadcast in every round" if period == 1 else f"a broadcast every {period:,} rounds"


def _holds(hold: int | str) -> str:
    if hold == GROWING:
        return "growing holds"
    return "holds of 1 round" if hold == 1 else f"holds of {hold:,} rounds"
