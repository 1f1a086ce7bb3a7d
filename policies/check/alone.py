"""One agent, or the server, played alone in plain Python from its tape."""

import copy
import math
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.errors import describe
from fmab_gym.arrays import Array, Floats
from fmab_gym.network import tape as taped
from fmab_gym.network.delivery import start_round
from fmab_gym.network.ledger import new_ledger
from fmab_gym.network.message import SERVER, Message
from fmab_gym.network.state import open_network
from fmab_gym.network.tape import Tape, TapeEntry, entries_of
from fmab_gym.options.setting import Setting
from policies._runtime.federation import Federation
from policies._runtime.inputs import arm_as_number
from policies.interface.agent import Agent
from policies.interface.context import NO_ANSWER, ROUND, TURN, Context, Outbox
from policies.interface.policy import without_broadcast
from policies.interface.records import names_in

_CLOSE = 1e-5  # of a value; wide enough for float32, which NumPy and numba round differently
_NEGLIGIBLE = 1e-12  # of a message's or an observation's largest value
_NUDGES = 48


class Difference(NamedTuple):
    round: int
    party: int
    in_run: str
    alone: str


class Alone:
    """A party with no one else in the world. `play` feeds it a round, and compares what it does."""

    def __init__(self, template: Agent, setting: Setting, seed: int, party: int) -> None:
        problem, kind = setting.problem, template.communication
        federation = Federation(template, problem, seed)
        self.member: Any = (
            federation.make_server() if party == SERVER else federation.make_agent(party)
        )
        self.party, self.context, self.hears = party, federation.context, kind == "broadcast"
        self.shows_broadcast = self.hears and setting.shows_broadcast
        shown = {"present": problem.absence > 0, "active": problem.activity < 1}
        self.attendance = [key for key in shown if shown[key] or template.compiled]
        present = np.ones(problem.n_agents, bool)
        self.outbox = Outbox(open_network(problem, kind, seed, present, new_ledger()))
        self.has_links = kind == "neighbours" and problem.link_failure > 0
        if kind in ("server", "neighbours"):
            self.context.network = self.outbox
        self.scale = 0.0
        self.recorded_in_run = self._recorded()  # A reset records the same here as in the run.

    def copy(self) -> "Alone":
        kept = self.member.problem, self.outbox.network
        return copy.deepcopy(self, {id(each): each for each in kept})

    def play(self, entries: list[TapeEntry]) -> Difference | None:
        round_, sent, arm, seen = entries[0].round, self.outbox.sent, 0.0, entries[0]
        self.context.now[ROUND], self.context.now[TURN] = round_, self.party
        if self.has_links:
            start_round(self.outbox.network, round_)
        for entry in entries:
            if entry.what == taped.SEND:
                if not sent or not self._is_same_message(entry, *sent[0]):
                    own = _sending(*sent[0]) if sent else "sends nothing"
                    return Difference(round_, self.party, _sending(*entry[2:]), own)
                del sent[0]
            elif entry.what == taped.RECORD:
                name = bytes(entry.integers.tolist()).decode()
                self.recorded_in_run[name] = entry.details[0]
            elif sent:
                break
            elif entry.what == taped.OBSERVATION:
                seen = entry
            elif entry.what == taped.OUTCOME:
                if words := self._other_outcome(entry, arm):
                    return Difference(round_, self.party, *words)
            else:
                try:
                    arm = self._call(entry, seen)
                except Exception as error:
                    return Difference(round_, self.party, "goes on", f"raises {describe(error)}")
        if sent:
            return Difference(round_, self.party, "sends nothing", _sending(*sent[0]))
        if words := self._other_record():
            return Difference(round_, self.party, *words)
        return None

    def _recorded(self) -> dict[str, float]:
        """Return the newest value that the party has recorded under each name."""
        records = self.context.records
        if not records.are_set[0, self.party]:
            return {}
        return dict(zip(names_in(records), records.values[:, self.party].tolist(), strict=False))

    def _other_record(self) -> tuple[str, str] | None:
        """Describe a value that was recorded otherwise in the run than here, if there is one."""
        recorded = self._recorded()
        negligible = _NEGLIGIBLE * max(1.0, self.scale)
        for name in self.recorded_in_run | recorded:
            in_run = self.recorded_in_run.get(name, math.nan)
            alone = recorded.get(name, math.nan)
            are_both_nan = math.isnan(in_run) and math.isnan(alone)
            are_close = math.isclose(in_run, alone, rel_tol=_CLOSE, abs_tol=negligible)
            if not (are_close or are_both_nan):
                return f"records {in_run:g} as {name!r}", f"records {alone:g}"
        return None

    def _call(self, entry: TapeEntry, seen: TapeEntry) -> float:
        first, second, third, *_ = entry.details
        obs: list[Any] = [] if self.party == SERVER else [self._observation(seen)]
        if entry.what == taped.RECEIVE:
            self.context.holds[self.party] = 0
            content = entry.values.copy(), entry.integers.copy()
            self.member.receive(Message(int(first), int(second), int(third), *content), *obs)
        elif entry.what == taped.TALK:
            self.member.talk(*obs or [np.int64(entry.round - 1)])
        else:
            heard = {"counts": entry.integers.copy(), "means": entry.values.copy()}
            info = {
                "broadcast": heard
                | {"round": int(first), "fresh": bool(second), "heard": int(third)}
            }
            if self.shows_broadcast:
                obs[0] |= {f"broadcast_{key}": values.copy() for key, values in heard.items()}
                obs[0]["broadcast_round"] = np.int64(first)
            if self.context.is_on_demand:
                obs[0]["broadcast_heard"] = np.int64(third)
            return arm_as_number(
                self.member.act(*obs, info if self.hears else without_broadcast({}))
            )
        return 0.0

    def _observation(self, seen: TapeEntry) -> dict[str, Any]:
        last_arm, last_reward, present, active, _ = seen.details
        obs = {
            "counts": seen.integers.copy(),
            "last_arm": np.int64(last_arm),
            "last_reward": np.float64(last_reward),
            "means": seen.values.copy(),
            "time": np.int64(seen.round - 1),
        }
        self.scale = abs(last_reward)
        flags = {"present": present, "active": active}
        return obs | {key: np.int64(flags[key]) for key in self.attendance}

    def _other_outcome(self, entry: TapeEntry, arm: float) -> tuple[str, str] | None:
        hold, self.context.holds[self.party] = self.context.holds[self.party], 0
        answer = NO_ANSWER if self.party == SERVER else self.context.answers[self.party]
        reports, self.context.reports[self.party] = self.context.reports[self.party], False
        deeds = "pulls arm {:g}", "holds for {:,.0f} rounds", "answers {:g}", "sends {:g} reports"
        for deed, was, own in zip(deeds, entry.details, (arm, hold, answer, reports), strict=False):
            if was != own:
                return deed.format(was), deed.format(own)
        return None

    def _is_same_message(self, entry: TapeEntry, header: Any, values: Floats, whole: Array) -> bool:
        if header != entry.details or whole.tobytes() != entry.integers.tobytes():
            return False
        if values.shape != entry.values.shape or values.tobytes() == entry.values.tobytes():
            return values.shape == entry.values.shape
        scale = np.abs(values).max(initial=self.scale, where=np.isfinite(values))
        return np.allclose(values, entry.values, _CLOSE, _NEGLIGIBLE * scale, equal_nan=True)


def _sending(header: list[float], values: Floats, integers: Array) -> str:
    to = {SERVER: "the server"}.get(int(header[0]), f"agent {header[0]:g}")
    parts = (
        np.array2string(each, precision=6, threshold=6) for each in (values, integers) if len(each)
    )
    content = " ".join(" and ".join(parts).split()) or "no numbers"
    return f"sends {content} of kind {header[1]:g} to {'everyone' if header[0] < SERVER else to}"


def rounds_of(tape: Tape, party: int) -> Iterator[list[TapeEntry]]:
    return (list(entries) for _, entries in groupby(entries_of(tape, party), attrgetter("round")))


def first_difference(alone: Alone, tape: Tape, may_round: bool) -> Difference | None:
    """With `may_round`, a choice that the last bits of its inputs decide is not held against it."""
    earlier, behind = alone.copy() if may_round else alone, rounds_of(tape, alone.party)
    for entries in rounds_of(tape, alone.party):
        if not (difference := alone.play(entries)):
            continue
        if not may_round:
            return difference
        while (skipped := next(behind))[0].round < difference.round:
            earlier.play(skipped)
        if not (nudged := _nudged_into_line(earlier, entries)):
            return difference
        alone, earlier = nudged, nudged.copy()
    return None


def _nudged_into_line(before: Alone, entries: list[TapeEntry]) -> Alone | None:
    """The party after this round, if it does as in the run once its floats move by a few bits."""
    rng = np.random.default_rng(0)
    for attempt in range(_NUDGES):
        alone = before.copy()
        if 3 * attempt >= _NUDGES:  # its inputs alone did not do it
            _nudge_attributes(alone.member, rng, {id(alone.member.problem)})
        given = [
            each if each.what == taped.SEND else each._replace(values=_nudged(each.values, rng))
            for each in entries
        ]
        if not alone.play(given):
            return alone
    return None


def _nudged(values: Any, rng: np.random.Generator) -> Any:
    """Whole numbers are exact, and stay."""
    step = 4e-7 if np.result_type(values) == np.float32 else 1e-13
    return values * (1 + step * rng.uniform(-1, 1, np.shape(values)) * (values != np.rint(values)))


def _nudge_attributes(owner: Any, rng: np.random.Generator, seen: set[int]) -> None:
    seen.add(id(owner))
    for name, value in vars(owner).items():
        if isinstance(value, float | np.floating):
            vars(owner)[name] = type(value)(_nudged(value, rng))
        elif isinstance(value, np.ndarray):
            if value.dtype.kind == "f" and value.flags.writeable:
                value[...] = _nudged(value, rng)
        elif id(value) not in seen and _is_helper(value):
            _nudge_attributes(value, rng, seen)


def _is_helper(value: Any) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, Context | ModuleType | type)
