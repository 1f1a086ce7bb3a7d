"""What a board says of a learned policy: how it plays, and where that departs from its training."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fmab_gym.envs.features import GROWING
from fmab_gym.problem.definition import ON_DEMAND, Problem

# A horizon is far from those of the training if it is shorter or longer by more than this factor.
_FAR_FACTOR = 2


class LearnedFacts(NamedTuple):
    """How a learned policy plays, and how it was trained.

    Attributes:
        hold: For how many rounds it repeats each choice, or `GROWING`.
        trained_periods: The sync periods of its training. It is empty if its file does not say.
        trained_horizons: The shortest and the longest horizon of its training. It is empty if its
            file does not say.
        is_sampled: Whether it samples its actions instead of taking the likeliest.
        can_sample: Whether it takes `deterministic=false`.
        doubt: Why it is not known to play as it was trained, or None if that is known.
    """

    hold: int | str
    trained_periods: Sequence[int | str]
    trained_horizons: Sequence[int]
    is_sampled: bool = False
    can_sample: bool = False
    doubt: str | None = None

    def notes(self, scenario: Problem, own_period: Any, hears_broadcast: bool) -> list[str]:
        """Return a board's notes on the policy in a scenario.

        Args:
            scenario: The scenario's problem, with the scenario's sync period.
            own_period: The policy's sync period, which overrides the scenario's, or None.
            hears_broadcast: Whether the policy uses the broadcast.
        """
        period = own_period or scenario.sync_period
        schedule = _describe_schedule(period) if hears_broadcast else "no broadcast"
        if period != scenario.sync_period:
            schedule += f" (the scenario has sync_period={scenario.sync_period})"
        sampling = "sampled actions" if self.is_sampled else "no sampling"
        notes = [f"plays with {schedule}, {_describe_holds(self.hold)} and {sampling}"]

        if hears_broadcast:
            notes += self._notes_on_period(period, is_policys_own=own_period is not None)
        notes += self._notes_on_horizon(scenario.horizon)
        if self.doubt:
            notes.append(f"unchecked for whether it plays as it was trained: {self.doubt}")
        return notes

    def _notes_on_period(self, period: Any, is_policys_own: bool) -> list[str]:
        """Return a note if the period that it plays with may not be one of its training."""
        trained = self.trained_periods
        if not trained and not is_policys_own:
            return ["its file does not say which schedule it was trained on: give it a sync_period"]
        if not trained or period in trained:
            return []
        if len(trained) == 1:
            return [f"it was trained with sync_period={trained[0]}, not {period}"]
        return [
            f"it was trained with periods from {min(trained)} to {max(trained)}, never {period}"
        ]

    def _notes_on_horizon(self, horizon: int) -> list[str]:
        """Return a note if the horizon is far from those of its training."""
        if not self.trained_horizons:
            return []

        shortest, longest = self.trained_horizons
        if shortest / _FAR_FACTOR <= horizon <= longest * _FAR_FACTOR:
            return []
        trained = f"{shortest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
        return [f"it was trained on {trained} rounds, far from this horizon of {horizon:,}"]


def _describe_schedule(period: Any) -> str:
    if period == ON_DEMAND:
        return "reports on demand"
    if period == 1:
        return "a broadcast in every round"
    return f"a broadcast every {period:,} rounds"


def _describe_holds(hold: int | str) -> str:
    if hold == GROWING:
        return "growing holds"
    if hold == 1:
        return "holds of 1 round"
    return f"holds of {hold:,} rounds"
