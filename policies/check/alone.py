"""One agent, or the server, played alone in plain Python from its tape.

The tape lists what the party was given and what it did, in order. One round of an agent might read:

    OBSERVATION, TALK, SEND, RECEIVE, ACT, RECORD, OUTCOME

The replay keeps the OBSERVATION, and makes the call for each TALK, RECEIVE and ACT. The other
entries say what those calls did in the run, and the replay compares them with what the calls do
now.
"""

import copy
import math
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.errors import describe_error
from fmab_gym.network.delivery import start_round
from fmab_gym.network.ledger import new_ledger
from fmab_gym.network.message import SERVER, Message
from fmab_gym.network.state import open_network
from fmab_gym.network.tape import (
    OBSERVATION,
    OUTCOME,
    RECEIVE,
    RECORD,
    SEND,
    TALK,
    Tape,
    TapeEntry,
    entries_of,
)
from fmab_gym.options.setting import Setting
from policies._runtime.federation import Federation
from policies._runtime.inputs import arm_as_number
from policies.check.rounding import nudge_attributes, nudge_values
from policies.interface.agent import Agent
from policies.interface.context import NO_ANSWER, ROUND, TURN
from policies.interface.messaging import Outbox, SentMessage
from policies.interface.records import names_in
from policies.interface.views import without_broadcast

# Two values match if they differ by this share of their size. That is wide enough for float32,
# which NumPy and numba round differently.
_RELATIVE_TOLERANCE = 1e-5
# They also match if they differ by this share of a message's or an observation's largest value.
_NEGLIGIBLE_SHARE = 1e-12

# A round that differs is played again with nudged floats up to this many times. The first attempts
# nudge only the party's inputs, and the rest its attributes too.
_NUDGE_ATTEMPTS = 48
_INPUT_ONLY_ATTEMPTS = 16

# These describe the details of an OUTCOME entry, in their order.
_OUTCOME_PHRASES = (
    "pulls arm {:g}",
    "holds for {:,.0f} rounds",
    "answers {:g}",
    "sends {:g} reports",
)


class Difference(NamedTuple):
    """Something that a party did in one way in the run, and in another when it was replayed.

    Attributes:
        round: The round in which it happened, or 0 for the reset.
        party: An agent's index or `SERVER`.
        in_run: What the party did in the run, as in "pulls arm 3".
        alone: What it did in the replay.
    """

    round: int
    party: int
    in_run: str
    alone: str


def difference_for_error(round_: int, party: int, error: Exception) -> Difference:
    """Return the difference for a party that raised this error only in the replay."""
    return Difference(
        round_, party, in_run="raises no error", alone=f"raises {describe_error(error)}"
    )


class LoneParty:
    """An agent or a server with nobody else in its run. `play` replays one round of its tape.

    Attributes:
        party: The agent's index or `SERVER`.
        instance: The user's agent or server.
        context: The state that its methods act on.
        outbox: The messages that it has sent, until they are matched with the tape's.
        hears_broadcast: Whether `act` gets the broadcast in its info.
        observes_broadcast: Whether `act` gets the broadcast in its observation as well.
        attendance_keys: Which of "present" and "active" its observation has.
        has_failing_links: Whether its live neighbours change from round to round.
        reward_scale: The size of its last reward, beside which a tiny difference is negligible.
        recorded_in_run: The newest value that it had recorded under each name, in the run.
    """

    def __init__(self, template: Agent, setting: Setting, seed: int, party: int) -> None:
        problem = setting.problem
        communication = template.communication
        federation = Federation(template, problem, seed)
        self.party = party
        self.instance: Any
        if party == SERVER:
            self.instance = federation.make_server()
        else:
            self.instance = federation.make_agent(party)
        self.context = federation.context

        self.hears_broadcast = communication == "broadcast"
        self.observes_broadcast = self.hears_broadcast and setting.shows_broadcast
        # A compiled agent's observation always has both keys.
        self.attendance_keys = []
        if problem.absence > 0 or template.compiled:
            self.attendance_keys.append("present")
        if problem.activity < 1 or template.compiled:
            self.attendance_keys.append("active")

        all_present = np.ones(problem.n_agents, bool)
        self.outbox = Outbox(open_network(problem, communication, seed, all_present, new_ledger()))
        self.has_failing_links = communication == "neighbours" and problem.link_failure > 0
        if communication in ("server", "neighbours"):
            self.context.network = self.outbox

        self.reward_scale = 0.0
        # A reset records the same here as it did in the run, so it is not on the tape.
        self.recorded_in_run = self._recorded_here()

    def copy(self) -> "LoneParty":
        """Return a copy that can play on by itself. It shares only the problem and the network."""
        shared = (self.instance.problem, self.outbox.network)
        return copy.deepcopy(self, {id(part): part for part in shared})

    def play(self, entries: list[TapeEntry]) -> Difference | None:
        """Replay the entries of one round, and return the first difference from the run, if any."""
        round_ = entries[0].round
        self.context.now[ROUND] = round_
        self.context.now[TURN] = self.party
        if self.has_failing_links:
            start_round(self.outbox.network, round_)

        observation = entries[0]  # An agent's round begins with one. The server needs none.
        arm = 0.0
        for entry in entries:
            difference = None
            if entry.what == SEND:
                difference = self._match_message(entry)
            elif entry.what == RECORD:
                name = bytes(entry.integers.tolist()).decode()
                self.recorded_in_run[name] = entry.details[0]
            elif self.outbox.sent:  # The last call has sent more here than it did in the run.
                break
            elif entry.what == OBSERVATION:
                observation = entry
            elif entry.what == OUTCOME:
                difference = self._compare_outcome(entry, arm)
            else:
                try:
                    arm = self._make_call(entry, observation)
                except Exception as error:
                    difference = difference_for_error(round_, self.party, error)
            if difference is not None:
                return difference

        if self.outbox.sent:
            extra_message = _describe_message(self.outbox.sent[0])
            return Difference(round_, self.party, in_run="sends nothing", alone=extra_message)
        return self._compare_records(round_)

    def _make_call(self, entry: TapeEntry, observation: TapeEntry) -> float:
        """Make the call of a RECEIVE, TALK or ACT entry. Return the arm from `act`, or else 0."""
        if entry.what == RECEIVE:
            self._call_receive(entry, observation)
        elif entry.what == TALK and self.party == SERVER:
            self.instance.talk(np.int64(entry.round - 1))
        elif entry.what == TALK:
            self.instance.talk(self._rebuild_obs(observation))
        else:
            return self._call_act(entry, observation)
        return 0.0

    def _call_receive(self, entry: TapeEntry, observation: TapeEntry) -> None:
        """Hand the party the message of a RECEIVE entry."""
        sender, kind, sent_in, *_ = entry.details
        values = entry.values.copy()
        integers = entry.integers.copy()
        message = Message(int(sender), int(kind), int(sent_in), values, integers)

        self.context.holds[self.party] = 0  # As in the run, a message ends a hold.
        if self.party == SERVER:
            self.instance.receive(message)
        else:
            self.instance.receive(message, self._rebuild_obs(observation))

    def _call_act(self, entry: TapeEntry, observation: TapeEntry) -> float:
        """Call the agent's `act` with the broadcast of an ACT entry, and return its arm."""
        broadcast_round, is_fresh, n_heard, *_ = entry.details

        obs = self._rebuild_obs(observation)
        if self.observes_broadcast:
            obs["broadcast_counts"] = entry.integers.copy()
            obs["broadcast_means"] = entry.values.copy()
            obs["broadcast_round"] = np.int64(broadcast_round)
        if self.context.is_on_demand:
            obs["broadcast_heard"] = np.int64(n_heard)

        if self.hears_broadcast:
            broadcast = {
                "counts": entry.integers.copy(),
                "means": entry.values.copy(),
                "round": int(broadcast_round),
                "fresh": bool(is_fresh),
                "heard": int(n_heard),
            }
            info = {"broadcast": broadcast}
        else:
            info = without_broadcast({})
        return arm_as_number(self.instance.act(obs, info))

    def _rebuild_obs(self, observation: TapeEntry) -> dict[str, Any]:
        """Return the `obs` of an OBSERVATION entry in new arrays, and update `reward_scale`."""
        last_arm, last_reward, present, active, _ = observation.details
        self.reward_scale = abs(last_reward)

        obs = {
            "counts": observation.integers.copy(),
            "last_arm": np.int64(last_arm),
            "last_reward": np.float64(last_reward),
            "means": observation.values.copy(),
            "time": np.int64(observation.round - 1),
        }
        attendance = {"present": present, "active": active}
        return obs | {key: np.int64(attendance[key]) for key in self.attendance_keys}

    def _match_message(self, entry: TapeEntry) -> Difference | None:
        """Remove the outbox's oldest message if it matches a SEND entry, or say how it differs."""
        in_run = SentMessage(entry.details, entry.values, entry.integers)
        sent = self.outbox.sent
        if sent and self._is_same_message(in_run, sent[0]):
            del sent[0]
            return None

        alone = _describe_message(sent[0]) if sent else "sends nothing"
        return Difference(entry.round, self.party, _describe_message(in_run), alone)

    def _is_same_message(self, in_run: SentMessage, alone: SentMessage) -> bool:
        """Return whether two messages are equal, apart from the rounding of their values."""
        if alone.header != in_run.header or alone.values.shape != in_run.values.shape:
            return False
        if alone.integers.tobytes() != in_run.integers.tobytes():
            return False
        if alone.values.tobytes() == in_run.values.tobytes():  # This is the usual case, and quick.
            return True

        scale = np.abs(alone.values).max(initial=self.reward_scale, where=np.isfinite(alone.values))
        return np.allclose(
            alone.values,
            in_run.values,
            rtol=_RELATIVE_TOLERANCE,
            atol=_NEGLIGIBLE_SHARE * scale,
            equal_nan=True,
        )

    def _compare_outcome(self, entry: TapeEntry, arm: float) -> Difference | None:
        """Compare what came of a call with an OUTCOME entry, and clear the hold and the report."""
        context = self.context
        hold = context.holds[self.party]
        answer = NO_ANSWER if self.party == SERVER else context.answers[self.party]
        reports = context.reports[self.party]
        context.holds[self.party] = 0
        context.reports[self.party] = False

        outcome = (arm, hold, answer, reports)
        for phrase, in_run, alone in zip(_OUTCOME_PHRASES, entry.details, outcome, strict=False):
            if in_run != alone:
                return Difference(
                    entry.round, self.party, phrase.format(in_run), phrase.format(alone)
                )
        return None

    def _compare_records(self, round_: int) -> Difference | None:
        """Return the difference if a value was recorded otherwise in the run than here."""
        recorded_here = self._recorded_here()
        negligible = _NEGLIGIBLE_SHARE * max(1.0, self.reward_scale)

        for name in self.recorded_in_run | recorded_here:
            in_run = self.recorded_in_run.get(name, math.nan)
            alone = recorded_here.get(name, math.nan)
            are_both_nan = math.isnan(in_run) and math.isnan(alone)
            are_close = math.isclose(in_run, alone, rel_tol=_RELATIVE_TOLERANCE, abs_tol=negligible)
            if not (are_close or are_both_nan):
                return Difference(
                    round_, self.party, f"records {in_run:g} as {name!r}", f"records {alone:g}"
                )
        return None

    def _recorded_here(self) -> dict[str, float]:
        """Return the newest value that the party has recorded under each name, in the replay."""
        records = self.context.records
        if not records.are_set[0, self.party]:
            return {}
        values = records.values[:, self.party].tolist()
        return dict(zip(names_in(records), values, strict=False))


def _describe_message(message: SentMessage) -> str:
    """Return a phrase such as "sends [0.5 1. ] and [3] of kind 0 to the server"."""
    to, kind, *_ = message.header
    if to == SERVER:
        receiver = "the server"
    elif to < SERVER:
        receiver = "everyone"
    else:
        receiver = f"agent {to:g}"

    arrays = [array for array in (message.values, message.integers) if len(array) > 0]
    if arrays:
        texts = [np.array2string(array, precision=6, threshold=6) for array in arrays]
        # NumPy pads the numbers and may break the line, so each run of spaces becomes one.
        content = " ".join(" and ".join(texts).split())
    else:
        content = "no numbers"
    return f"sends {content} of kind {kind:g} to {receiver}"


def first_difference(party: LoneParty, tape: Tape, forgives_rounding: bool) -> Difference | None:
    """Replay a party's whole track, and return its first difference from the run, if any.

    With `forgives_rounding`, a round that differs is played again with nudged floats. If one such
    attempt does as the run did, the replay goes on from there.
    """
    # Playing a round again needs the party as it was before that round. Copying it in every round
    # would be slow, so one copy lags behind, and catches up only when it is needed.
    lagging = party.copy() if forgives_rounding else party
    lagging_rounds = _rounds_of(tape, party.party)

    for entries in _rounds_of(tape, party.party):
        difference = party.play(entries)
        if difference is None:
            continue
        if not forgives_rounding:
            return difference

        for earlier_entries in lagging_rounds:
            if earlier_entries[0].round >= difference.round:
                break
            lagging.play(earlier_entries)

        forgiven = _play_with_nudges(lagging, entries)
        if forgiven is None:
            return difference
        party = forgiven
        lagging = forgiven.copy()
    return None


def _rounds_of(tape: Tape, party: int) -> Iterator[list[TapeEntry]]:
    """Yield a party's entries, as a list for each round in which it was called."""
    for _, entries in groupby(entries_of(tape, party), key=attrgetter("round")):
        yield list(entries)


def _play_with_nudges(before: LoneParty, entries: list[TapeEntry]) -> LoneParty | None:
    """Return a copy of the party that has played this round as in the run, once nudged, or None."""
    rng = np.random.default_rng(0)
    for attempt in range(_NUDGE_ATTEMPTS):
        party = before.copy()
        if attempt >= _INPUT_ONLY_ATTEMPTS:
            # The problem is shared between the copies, and must stay as it is.
            nudge_attributes(party.instance, rng, visited_ids={id(party.instance.problem)})

        nudged_entries = [_with_nudged_inputs(entry, rng) for entry in entries]
        if party.play(nudged_entries) is None:
            return party
    return None


def _with_nudged_inputs(entry: TapeEntry, rng: np.random.Generator) -> TapeEntry:
    """Return the entry with its values nudged, unless they are what the party must send."""
    if entry.what == SEND:
        return entry
    return entry._replace(values=nudge_values(entry.values, rng))
