"""Which entries of a job are checked, and what each verdict means for the others."""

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

_PENDING = Eligibility(False, "unranked, as its check has not finished", False)


class Verdicts:
    """Keeps each entry's rank and notes in step with what its checks have found.

    An outside policy has two checks. The first comes with its first run: on each scenario for an
    agent, and on one for a team policy. The second repeats some of each entry's finished runs. A
    policy that fails anywhere is unranked everywhere.
    """

    def __init__(
        self,
        plan: Plan,
        entries: Mapping[PlannedEntry, Entry],
        missing: Mapping[PlannedEntry, Ints],
        stored: Callable[[PlannedEntry], Eligibility | None],
    ) -> None:
        self._entries = entries
        self._own_notes = {planned: list(entry.notes) for planned, entry in entries.items()}
        self._found: dict[PlannedEntry, Eligibility] = {}
        self._checked_on: dict[PlannedEntry, PlannedEntry] = {}
        self._unrepeated: set[PlannedEntry] = set()
        # These are one policy's entries on all scenarios, on each of which it may be tuned apart.
        self._siblings: dict[str, list[PlannedEntry]] = defaultdict(list)
        for planned, entry in entries.items():
            if len(entry.seeds):
                self._siblings[entry.name].append(planned)
        for siblings in self._siblings.values():
            for planned in siblings:
                self._checked_on[planned] = _entry_to_check(planned, siblings)
                earlier = stored(planned)
                known = Eligibility(True) if plan.is_trial else known_eligibility(planned.policy)
                verdict = known if earlier is None else earlier
                if verdict is not None:
                    self._found[planned] = verdict
                is_outside = zoo_name(planned.policy) is None
                has_unchecked_runs = earlier is None or len(missing[planned]) > 0
                if is_outside and has_unchecked_runs and not plan.is_trial:
                    self._unrepeated.add(planned)
            self._apply(siblings)

    def awaits(self, planned: PlannedEntry) -> bool:
        """Return whether the entry's first run must come with the policy check."""
        return self._checked_on.get(planned) is planned and planned not in self._found

    def to_repeat(self) -> dict[PlannedEntry, Entry]:
        """Return the entries whose rank now depends on repeating some of their runs.

        An entry that has failed already has its verdict, and is left out.
        """
        return {
            planned: entry
            for planned, entry in self._entries.items()
            if planned in self._unrepeated and entry.eligibility is None
        }

    def settle(self, planned: PlannedEntry, eligibility: Eligibility) -> list[PlannedEntry]:
        """Take the policy check's verdict, and return the entries that this changes."""
        self._found[planned] = eligibility
        return self._apply(self._siblings[self._entries[planned].name])

    def settle_repeats(self, failures: Mapping[PlannedEntry, Eligibility]) -> None:
        """Take the verdicts on the entries whose repeated runs differed. All others passed."""
        self._unrepeated.clear()
        self._found |= failures
        for siblings in self._siblings.values():
            self._apply(siblings)

    def add_note(self, planned: PlannedEntry, note: str) -> None:
        """Give the entry a note that later verdicts will leave in place."""
        self._own_notes[planned].append(note)
        self._apply(self._siblings[self._entries[planned].name])

    def _apply(self, siblings: list[PlannedEntry]) -> list[PlannedEntry]:
        """Update the entries of one policy, and return those whose verdict has changed."""
        failed = [each for each in siblings if each in self._found and not self._found[each].ranked]
        changed = []
        for planned in siblings:
            eligibility: Eligibility | None
            if planned in failed:
                eligibility = self._found[planned]
            elif failed:
                note = f"{self._found[failed[0]].note} (on {failed[0].scenario.label})"
                eligibility = Eligibility(False, note)
            elif planned in self._unrepeated:
                eligibility = None
            else:
                eligibility = self._found.get(self._checked_on[planned])
            entry = self._entries[planned]
            if eligibility != entry.eligibility:
                changed.append(planned)
            ranked, remark, checked = _PENDING if eligibility is None else eligibility
            entry.eligibility = eligibility
            learned = learned_facts(planned.policy)
            entry.checked = checked and not (learned and learned.doubt)
            entry.ranked = ranked and planned.may_rank
            entry.notes = [*filter(None, [remark]), *self._own_notes[planned]]
        return changed


def _entry_to_check(planned: PlannedEntry, siblings: list[PlannedEntry]) -> PlannedEntry:
    """Return the entry whose first run gives this one's verdict."""
    if isinstance(planned.policy, PerAgentPolicy):
        return planned
    alike = [each for each in siblings if each.policy is planned.policy]
    # A leak can show only where there are several agents.
    with_several = [each for each in alike if each.scenario.setting.problem.n_agents > 1]
    return (with_several or alike)[0]
