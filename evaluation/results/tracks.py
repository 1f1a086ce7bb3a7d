"""An entry's part in a suite that is divided into tracks."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class TrackFacts(NamedTuple):
    """What is kept with an entry, so that any board it joins can score it."""

    track: str | None = None
    scenarios: tuple[str, ...] = ()  # These are all of the track's, whether or not it played them.
    is_anchor: bool = False  # Scores on this scenario are relative to it.
    is_rival: bool = False  # The suite put it beside the policies that were asked for.
    published_in: str | None = None  # This built-in suite ships the runs of its rivals.

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "TrackFacts":
        facts = cls(*stored)
        return facts._replace(scenarios=tuple(facts.scenarios))
