"""Which entries of a plan are checked, and what each verdict means for the others.

An outside policy, which is one that is not in the zoo, has two checks:

1. The policy check comes with its first run. An agent has it on every scenario, and a team policy
   on only one.
2. When all runs have finished, some of each entry's are repeated.

Until both have passed, an entry is unranked with a note that says so. A store that is read after an
interruption therefore never ranks an unchecked policy.

One policy's entries on the different scenarios are called *siblings*. They share a name, though
each may have been tuned apart. If one fails a check, all are unranked.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping

from evaluation.results.entry import Entry
from evaluation.results.run import Eligibility
from evaluation.run.check import known_eligibility
from evaluation.run.plan import Plan, PlannedEntry
from fmab_gym.arrays import Ints
from policies import PerAgentPolicy
from policies.factory import zoo_name
from policies.harness_api.inspecting import learned_facts

_PENDING = Eligibility(ranked=False, note="unranked, as its check has not finished", checked=False)


class Verdicts:
    """Keeps each entry's rank and notes in step with what the checks have found.

    Args:
        plan: The plan that is being played.
        entries: Its entries, which this object updates from now on.
        missing: The seeds that each entry has yet to play.
        stored_verdict: A function that returns an entry's verdict from an earlier request, if any.
    """

    def __init__(
        self,
        plan: Plan,
        entries: Mapping[PlannedEntry, Entry],
        missing: Mapping[PlannedEntry, Ints],
        stored_verdict: Callable[[PlannedEntry], Eligibility | None],
    ) -> None:
        self._entries = entries
        # These are each entry's notes, apart from the note of its verdict.
        self._other_notes = {planned: list(entry.notes) for planned, entry in entries.items()}
        # These are the verdicts on single entries, before a sibling's failure is counted.
        self._findings: dict[PlannedEntry, Eligibility] = {}
        # Each entry maps to the sibling, or to itself, whose first run has its policy check.
        self._checked_on: dict[PlannedEntry, PlannedEntry] = {}
        self._awaiting_repeats: set[PlannedEntry] = set()

        self._siblings_by_name: dict[str, list[PlannedEntry]] = defaultdict(list)
        for planned, entry in entries.items():
            if len(entry.seeds):
                self._siblings_by_name[entry.name].append(planned)

        for siblings in self._siblings_by_name.values():
            for planned in siblings:
                self._checked_on[planned] = _entry_to_check(planned, siblings)
                self._start_from(planned, stored_verdict(planned), missing[planned], plan.is_trial)
            self._update_entries(siblings)

    def needs_check(self, planned: PlannedEntry) -> bool:
        """Return whether the entry's first run must come with the policy check."""
        return self._checked_on.get(planned) is planned and planned not in self._findings

    def entries_to_repeat(self) -> dict[PlannedEntry, Entry]:
        """Return the entries whose rank now depends on repeating some of their runs.

        An entry that has failed already has its verdict, and is left out.
        """
        return {
            planned: entry
            for planned, entry in self._entries.items()
            if planned in self._awaiting_repeats and entry.eligibility is None
        }

    def record_check(self, planned: PlannedEntry, eligibility: Eligibility) -> list[PlannedEntry]:
        """Take the policy check's verdict, and return the entries that this changes."""
        self._findings[planned] = eligibility
        return self._update_entries(self._siblings_of(planned))

    def record_repeats(self, failures: Mapping[PlannedEntry, Eligibility]) -> None:
        """Take the verdicts on the entries whose repeated runs differed. All others passed."""
        self._awaiting_repeats.clear()
        self._findings |= failures
        for siblings in self._siblings_by_name.values():
            self._update_entries(siblings)

    def add_note(self, planned: PlannedEntry, note: str) -> None:
        """Give the entry a note that later verdicts will leave in place."""
        self._other_notes[planned].append(note)
        self._update_entries(self._siblings_of(planned))

    def _start_from(
        self, planned: PlannedEntry, stored: Eligibility | None, missing: Ints, is_trial: bool
    ) -> None:
        """Take in what is known of an entry before it plays. Tuning's trials are never checked."""
        known = Eligibility(ranked=True) if is_trial else known_eligibility(planned.policy)
        if stored is not None:
            self._findings[planned] = stored
        elif known is not None:
            self._findings[planned] = known

        is_outside = zoo_name(planned.policy) is None
        has_unchecked_runs = stored is None or len(missing) > 0
        if is_outside and has_unchecked_runs and not is_trial:
            self._awaiting_repeats.add(planned)

    def _siblings_of(self, planned: PlannedEntry) -> list[PlannedEntry]:
        """Return all the entries of this entry's policy, itself included."""
        return self._siblings_by_name[self._entries[planned].name]

    def _update_entries(self, siblings: list[PlannedEntry]) -> list[PlannedEntry]:
        """Update the entries of one policy, and return those whose verdict has changed."""
        failed = [planned for planned in siblings if self._has_failed(planned)]
        changed = []
        for planned in siblings:
            verdict = self._verdict_on(planned, failed)
            if verdict != self._entries[planned].eligibility:
                changed.append(planned)
            self._write_to_entry(planned, verdict)
        return changed

    def _has_failed(self, planned: PlannedEntry) -> bool:
        return planned in self._findings and not self._findings[planned].ranked

    def _verdict_on(self, planned: PlannedEntry, failed: list[PlannedEntry]) -> Eligibility | None:
        """Return an entry's verdict, given the siblings that failed, or None if it is pending."""
        if planned in failed:
            return self._findings[planned]
        if failed:
            culprit = failed[0]
            note = f"{self._findings[culprit].note} (on {culprit.scenario.label})"
            return Eligibility(ranked=False, note=note)
        if planned in self._awaiting_repeats:
            return None
        return self._findings.get(self._checked_on[planned])

    def _write_to_entry(self, planned: PlannedEntry, verdict: Eligibility | None) -> None:
        """Set an entry's verdict, and the fields that a board shows of it."""
        shown = _PENDING if verdict is None else verdict
        learned = learned_facts(planned.policy)
        may_not_play_as_trained = bool(learned and learned.doubt)
        verdict_notes = [shown.note] if shown.note else []

        entry = self._entries[planned]
        entry.eligibility = verdict
        entry.checked = shown.checked and not may_not_play_as_trained
        entry.ranked = shown.ranked and planned.may_rank
        entry.notes = verdict_notes + self._other_notes[planned]


def _entry_to_check(planned: PlannedEntry, siblings: list[PlannedEntry]) -> PlannedEntry:
    """Return the entry whose first run gives this one's verdict."""
    if isinstance(planned.policy, PerAgentPolicy):
        return planned

    candidates = [sibling for sibling in siblings if sibling.policy is planned.policy]
    # A leak can show only where there are several agents.
    for candidate in candidates:
        if candidate.scenario.setting.problem.n_agents > 1:
            return candidate
    return candidates[0]
