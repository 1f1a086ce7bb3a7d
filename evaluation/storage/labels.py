"""What each label in a store means now."""

from operator import attrgetter
from typing import NamedTuple

from evaluation.storage.store import Listing


class Labelled(NamedTuple):
    """A listing's labels are marked "[earlier N]" where a later request has taken them."""

    listing: Listing
    scenario: str
    policy: str
    is_renamed: bool  # a later request gave the same runs another name

    @property
    def is_current(self) -> bool:
        return not self.is_renamed and (self.scenario, self.policy) == self.listing[1:3]


def labelled(listings: list[Listing]) -> list[Labelled]:
    """The listings of boards, in their order; tuning's trials are left out."""
    meanings: dict[tuple[str, ...], list[object]] = {}
    namers: dict[object, str] = {}

    def marked(label: str, within: tuple[str, ...], meaning: object) -> str:
        known = meanings.setdefault((*within, label), [])
        if meaning not in known:
            known.append(meaning)
        return f"{label} [earlier {age}]" if (age := known.index(meaning)) else label

    found = {}
    for listing in sorted(listings, key=attrgetter("asked"), reverse=True):
        if not listing.is_trial:
            scenario = marked(listing.scenario, (), (listing.keys.scenario, listing.root))
            policy = marked(listing.policy, (scenario,), listing.keys.policy)
            request = listing.details.get("request", listing.details["command"])  # in format 1
            namer = namers.setdefault((scenario, listing.keys), request)
            found[listing.asked] = Labelled(listing, scenario, policy, namer != request)
    return [found[listing.asked] for listing in listings if not listing.is_trial]
