"""An entry's part in a suite that is divided into tracks.

A *track* is a group of scenarios on which each policy gets one score. Each of its scenarios has an
*anchor*, which is the policy whose regret the others' is divided by. The suite's own entries are
the *rivals* of the policies that a user brings.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple


class TrackFacts(NamedTuple):
    """What is kept with an entry, so that any board that it joins can score it.

    Attributes:
        track: The track of the entry's scenario, or None if it is on none.
        scenarios: The labels of all the track's scenarios, whether or not the policy played them.
        is_anchor: Whether scores on this scenario are relative to this entry.
        is_rival: Whether the suite put the entry beside the policies that were asked for.
        published_in: The built-in suite that ships the runs of the entry's rivals, if one does.
    """

    track: str | None = None
    scenarios: tuple[str, ...] = ()
    is_anchor: bool = False
    is_rival: bool = False
    published_in: str | None = None

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "TrackFacts":
        """Rebuild the facts from their JSON form, in which tuples have become lists."""
        facts = cls(*stored)
        return facts._replace(scenarios=tuple(facts.scenarios))
