"""Checking an agent by replay.

A run is taped. Some agents, and the server, are then played again, each alone and in plain Python,
from what they were given. One that does anything else used what was never sent to it, or was
compiled to something other than its source.

Agents can share data behind the network's back through their class or through globals. A replay
must not find the run's data there, or it would leak just as the run did. So each party is replayed
on a copy of the user's classes and globals from before the run. Earlier runs may have left the same
data there, so the check also plays a decoy, a run on other means, to overwrite it.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._jit.pickling import cloner
from fmab_gym._utils.errors import describe_error
from fmab_gym.network.message import SERVER
from fmab_gym.network.tape import Tape, last_whole_round, new_tape
from fmab_gym.options.setting import Setting
from fmab_gym.problem.objective import convert_costs
from policies._runtime.policy import PerAgentPolicy, policy_from_agent
from policies.check.alone import Difference, LoneParty, difference_for_error, first_difference
from policies.check.generators import generator_states
from policies.check.probe import SEED, Coverage, Inconclusive, PolicyCheckError, Probe, play_through
from policies.check.stand_in import stand_in_for
from policies.harness_api.inspecting import plays_only_its_agents
from policies.harness_api.playing import fresh_copy
from policies.interface.agent import Agent
from policies.interface.policy import Policy

# Such a function is given a copy of the policy. It resets that with the seed, and plays a run.
Play = Callable[[Policy], Any]

# Up to this many agents are replayed on the short run, on a whole run, and on one in a quick check.
_SHORT_RUN_AGENTS = 24
_WHOLE_RUN_AGENTS = 8
_QUICK_WHOLE_RUN_AGENTS = 3

# A party's track holds this many 8-byte words. It takes memory only as it fills.
_SHORT_TRACK_WORDS = 2**19
_LONG_TRACK_WORDS = 2**24


class _TapedRun(NamedTuple):
    """A run from which parties can be replayed.

    Attributes:
        setting: The run's setting, with the problem that the run's seed drew.
        seed: The run's seed.
        tape: What the taped parties were given and did.
        track_words: The size of each of the tape's tracks.
    """

    setting: Setting
    seed: int
    tape: Tape
    track_words: int


class _Replayed(NamedTuple):
    """The result of replaying one party.

    Attributes:
        difference: The first thing that it did otherwise than in the run, or None.
        drew_globally: Whether it drew from a global generator.
    """

    difference: Difference | None
    drew_globally: bool


def check_by_replay(
    policy: PerAgentPolicy, short_run: Probe, run: Probe, seed: int, play: Play, quick: bool
) -> Coverage:
    """Replay many agents on a short run and a few on a whole one, and return what was covered.

    Args:
        policy: The policy.
        short_run: A short run that the policy is known to be able to play.
        run: The whole run.
        seed: The seed of the whole run.
        play: The function that plays the whole run. It is called once.
        quick: Whether to replay fewer agents on the whole run.

    Raises:
        PolicyCheckError: If a party does something else when it is replayed.
        Inconclusive: If the replays cannot rule a leak out.
    """
    could_play_decoy = _play_decoy(policy, short_run)
    replayer = _Replayer(policy)

    # The decoy follows each taped run too, for any state that the replays' copies still share.
    def followed_by_decoy(play_run: Play) -> Play:
        def play_both(taped_policy: Policy) -> None:
            play_run(taped_policy)
            _play_decoy(policy, short_run)

        return play_both

    play_short = followed_by_decoy(partial(play_through, probe=short_run, seed=SEED))
    replayer.check(short_run.setting, SEED, play_short, _SHORT_RUN_AGENTS, _SHORT_TRACK_WORDS)

    max_agents = _QUICK_WHOLE_RUN_AGENTS if quick else _WHOLE_RUN_AGENTS
    n_agents = min(run.setting.problem.n_agents, max_agents)
    play_whole = followed_by_decoy(play)
    cut_short_at = replayer.check(run.setting, seed, play_whole, n_agents, _LONG_TRACK_WORDS)

    if replayer.copy_failure:
        raise Inconclusive(
            f"its classes and globals cannot be copied ({replayer.copy_failure}), so no agent "
            "could be replayed apart from the others. Make such objects in reset"
        )
    if not could_play_decoy:
        raise Inconclusive(
            "the check plays it on other means, to overwrite any data that a run has left in its "
            "classes or globals, and it fails on those means. Make it work for any means"
        )
    if not plays_only_its_agents(policy):
        raise Inconclusive(
            "it overrides the act that plays its agents, which sees all their data and cannot be "
            "replayed. Move that code into its Agent"
        )

    checked = "locality and compiled code" if replayer.is_compiled else "locality"
    parties = f"{n_agents} agents" if n_agents > 1 else f"{n_agents} agent"
    if policy.communication == "server":
        parties += " and the server"
    last_round = run.rounds if cut_short_at is None else cut_short_at
    return Coverage(f"{checked} ({parties} replayed)", last_round)


def _play_decoy(policy: Policy, short_run: Probe) -> bool:
    """Play a short run on other means, and return whether the policy could.

    What earlier runs have left in a class or a global then no longer gives the right answer.
    """
    setting = short_run.setting
    means = setting.instance(SEED).local_means
    reversed_means = convert_costs(means, setting.problem.distribution)
    # These are for a policy that fails on the reversed means, which may have another range.
    rotated_means = np.roll(means, 1, axis=1)

    for other_means in (reversed_means, rotated_means):
        decoy = short_run._replace(setting=stand_in_for(setting, may_cut=False, means=other_means))
        with suppress(PolicyCheckError):
            play_through(fresh_copy(policy, as_defined=True), decoy, SEED + 1)
            return True
    return False


class _Replayer:
    """Tapes runs of a policy, and replays parties on copies of its code as that is now.

    Attributes:
        policy: The policy.
        is_compiled: Whether its agents are compiled.
        new_template: A function that returns a copy of its agent, with classes and globals of its
            own if possible.
        copy_failure: Why the classes and globals cannot be copied, or None if they can.
    """

    def __init__(self, policy: PerAgentPolicy) -> None:
        template = policy._template
        self.policy = policy
        self.is_compiled = template.compiled
        self.copy_failure: str | None = None
        try:
            self.new_template: Callable[[], Agent] = cloner(template)
            self.new_template()  # Some objects can be pickled but not unpickled.
        except Exception as error:
            # With shared globals, a replay can still find a fault. It cannot rule one out.
            self.copy_failure = describe_error(error)
            self.new_template = lambda: copy.deepcopy(template)

    def check(
        self, setting: Setting, seed: int, play: Play, n_agents: int, track_words: int
    ) -> int | None:
        """Tape a run, replay up to `n_agents` agents and any server, and raise if one differs.

        Returns:
            The last round that was covered if the tape was cut short, and otherwise None.
        """
        parties = _choose_agents(setting.problem.n_agents, n_agents, seed)
        if self.policy.communication == "server":
            parties.append(SERVER)

        tape = _tape_run(self.policy, setting, play, parties, track_words)
        drawn_setting = replace(setting, problem=setting.instance(seed).problem)
        run = _TapedRun(drawn_setting, seed, tape, track_words)

        for party in parties:
            difference = self._replay(run, party, forgives_rounding=self.is_compiled).difference
            if difference is not None:
                raise self._diagnose(run, difference)
        return last_whole_round(tape)

    def _replay(self, run: _TapedRun, party: int, forgives_rounding: bool) -> _Replayed:
        """Play one party alone from the tape, on a new copy of the user's code."""
        with np.errstate(all="ignore"):
            try:
                lone_party = LoneParty(self.new_template(), run.setting, run.seed, party)
            except Exception as error:
                in_reset = difference_for_error(round_=0, party=party, error=error)
                return _Replayed(in_reset, drew_globally=False)

            global_states = generator_states(policy=None)
            difference = first_difference(lone_party, run.tape, forgives_rounding)
            drew_globally = generator_states(policy=None) != global_states
            return _Replayed(difference, drew_globally)

    def _diagnose(self, run: _TapedRun, difference: Difference) -> Exception:
        """Return the error that names the cause of a difference, after ruling the others out."""
        who = "the server" if difference.party == SERVER else f"agent {difference.party}"
        when = f"round {difference.round:,}" if difference.round else "reset"
        in_the_run = f"with seed {run.seed}, in {when}, {who} {difference.in_run}"

        second = self._replay(run, difference.party, forgives_rounding=self.is_compiled)
        if second.drew_globally:
            return Inconclusive(
                f"{who} draws from a global generator, which the others advance too, so it cannot "
                "be replayed alone. Draw from self.rng"
            )
        if second.difference != difference:
            return PolicyCheckError(
                "determinism",
                f"{in_the_run}, but the check's replays of it differ, even from each other; "
                "draw only from self.rng",
            )
        if self.is_compiled and self._is_due_to_compiling(run, difference):
            return PolicyCheckError(
                "compiled code",
                f"{in_the_run} when compiled, but in plain Python it {difference.alone}; set "
                "compiled = False",
            )
        return PolicyCheckError(
            "locality",
            f"{in_the_run}, but when the check replays it alone, from its own rewards and "
            f"messages, it {difference.alone}; keep no state in a class or in globals",
        )

    def _is_due_to_compiling(self, run: _TapedRun, difference: Difference) -> bool:
        """Return whether the difference goes away if the run itself is played in plain Python.

        A run that fails in plain Python also counts, since the compiled one did not fail.
        """
        template = self.new_template()
        vars(template)["compiled"] = False
        play = partial(play_through, probe=Probe(run.setting, difference.round), seed=run.seed)
        try:
            plain_policy = policy_from_agent(template)
            tape = _tape_run(plain_policy, run.setting, play, [difference.party], run.track_words)
        except PolicyCheckError:
            return True

        plain_run = run._replace(tape=tape)
        return self._replay(plain_run, difference.party, forgives_rounding=False).difference is None


def _choose_agents(n_agents: int, max_chosen: int, seed: int) -> list[int]:
    """Return the agents to replay.

    They are the last, who acts after all others; the first, who often leads; and some at random.
    """
    random_agents = np.random.default_rng(seed).permutation(n_agents)[:max_chosen].tolist()
    without_repeats = list(dict.fromkeys([n_agents - 1, 0, *random_agents]))
    return without_repeats[:max_chosen]


def _tape_run(
    policy: Policy, setting: Setting, play: Play, parties: list[int], track_words: int
) -> Tape:
    """Play a run with a new copy of the policy, and return the tape of these parties."""
    tape = new_tape(setting.problem.n_agents, parties, track_words)
    taped_policy: Any = fresh_copy(policy, as_defined=True)
    # A deep copy shares a function, so any further copy of the policy writes to this same tape.
    taped_policy._new_tape = lambda: tape
    play(taped_policy)
    return tape
