"""Reading a board back from a store."""

from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from evaluation.board import Board
from evaluation.results import Entry, ScenarioRecord
from evaluation.storage.store import Listing, Store


def load(folder: str | Path, *, superseded: bool = False) -> Board:
    """The board in a folder, with whatever runs have finished.

    A label means what it meant when it was last asked for. Runs of an earlier setting or an earlier
    version of a policy are kept, and `superseded=True` lists them too, marked "[earlier N]".
    """
    entries, notes, hidden = [], [], 0
    with Store.for_reading(Path(folder)) as store:
        listings = store.listings()
        labels = _labels(listings)
        records: dict[str, ScenarioRecord] = {}
        for listing, (scenario, policy) in zip(listings, labels, strict=True):
            details, seeds = listing.details, list(store.regrets(listing.keys, listing.root))
            if not superseded and (scenario, policy) != (listing.scenario, listing.policy):
                hidden += bool(seeds)
                continue
            if not details["runs"]:
                notes += details["notes"]  # why it was skipped
            elif len(seeds) < details["runs"]:
                notes.append(
                    f"partial: {policy} on {scenario} has "
                    f"{len(seeds):,} of {details['runs']:,} runs"
                )
            if not seeds:
                continue
            if scenario not in records:
                rounds, instance = np.array(details["rounds"]), store.instance(listing.keys)
                records[scenario] = ScenarioRecord(scenario, details["settings"], rounds, instance)
            facts = {key: details[key] for key in ("ranked", "notes", "command", "versions")}
            facts |= {"seeds": np.array(seeds), "contender": details.get("contender")}
            facts["checked"] = _was_checked(details)
            entry = Entry(records[scenario], policy, **facts)
            store.restore(entry, listing.keys)
            entries.append(entry)
    if hidden:
        notes.append(
            f"the store also keeps {hidden} superseded entr{'y' if hidden == 1 else 'ies'}, "
            "from an earlier setting, seed or policy source: see fmab report --superseded"
        )
    order = list(records)
    return Board(sorted(entries, key=lambda entry: order.index(entry.scenario.label)), notes)


def _was_checked(details: dict[str, Any]) -> bool:
    # The first release said so only in a note.
    doubts = [note for note in details["notes"] if note.startswith(("inconclusive", "not checked"))]
    return bool(details.get("checked", not doubts))


def _labels(listings: list[Listing]) -> list[tuple[str, str]]:
    """Each listing's scenario and policy labels, marked where a later request has taken them."""
    meanings: dict[tuple[str, ...], list[object]] = {}

    def marked(label: str, within: tuple[str, ...], meaning: object) -> str:
        known = meanings.setdefault((*within, label), [])
        if meaning not in known:
            known.append(meaning)
        return f"{label} [earlier {age}]" if (age := known.index(meaning)) else label

    labels = {}
    for listing in sorted(listings, key=attrgetter("asked"), reverse=True):
        scenario = marked(listing.scenario, (), (listing.keys.scenario, listing.root))
        labels[listing.asked] = scenario, marked(listing.policy, (scenario,), listing.keys.policy)
    return [labels[listing.asked] for listing in listings]
