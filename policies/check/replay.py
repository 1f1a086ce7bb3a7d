"""Checking an agent by replay.

A run is taped. Some agents, and the server, are then played again, each alone and in plain Python,
from what they were given. One that does anything else used what was never sent to it, or was
compiled to something other than its source.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fmab_gym._jit.pickling import cloner
from fmab_gym._utils.errors import describe
from fmab_gym.network.message import SERVER
from fmab_gym.network.tape import Tape, last_whole_round, new_tape
from fmab_gym.options.setting import Setting
from policies._runtime.policy import PerAgentPolicy, policy_of
from policies.check.alone import Alone, Difference, first_difference
from policies.check.generators import generator_states
from policies.check.probe import Inconclusive, PolicyCheckError, Probe, play_through
from policies.harness_api.playing import fresh
from policies.interface.agent import Agent
from policies.interface.policy import Policy

Play = Callable[[Policy], Any]  # resets a copy of the policy with the seed, and plays a run

LONG_TRACK, SHORT_TRACK = 2**24, 2**19  # in words; memory is taken only as a track fills


class Replay:
    def __init__(self, policy: PerAgentPolicy) -> None:
        self.policy, template = policy, policy._template
        self.is_compiled = template.compiled
        # A class or a module may be left holding the other agents' data, so each party is
        # replayed on a copy of those as they were before the run.
        self.copy_failure: str | None = None
        try:
            self.new_template: Callable[[], Agent] = cloner(template)
            self.new_template()
        except Exception as error:
            # With shared globals, a replay can still find a fault. It cannot rule one out.
            self.copy_failure = describe(error)
            self.new_template = lambda: copy.deepcopy(template)

    def check(
        self, setting: Setting, seed: int, play: Play, n_agents: int, words: int
    ) -> int | None:
        """Replay `n_agents` and the server. Return the last round covered, if it was cut short."""
        parties = _chosen_agents(setting.problem.n_agents, n_agents, seed)
        parties += [SERVER] * (self.policy.communication == "server")
        tape = _taped(self.policy, setting, play, parties, words)
        setting = replace(setting, problem=setting.instance(seed).problem)
        for party in parties:
            if difference := self._replay(setting, seed, tape, party, self.is_compiled)[0]:
                raise self._diagnosis(setting, seed, tape, difference, words)
        return last_whole_round(tape)

    def _replay(
        self, setting: Setting, seed: int, tape: Tape, party: int, may_round: bool
    ) -> tuple[Difference | None, bool]:
        """Also whether it drew from a global generator."""
        with np.errstate(all="ignore"):
            try:
                alone = Alone(self.new_template(), setting, seed, party)
            except Exception as error:
                return Difference(0, party, "goes on", f"raises {describe(error)}"), False
            before = generator_states(None)
            return first_difference(alone, tape, may_round), generator_states(None) != before

    def _diagnosis(
        self, setting: Setting, seed: int, tape: Tape, difference: Difference, words: int
    ) -> Exception:
        round_, party, in_run, alone = difference
        who = "the server" if party == SERVER else f"agent {party}"
        when = f"with seed {seed}, in {f'round {round_:,}' if round_ else 'reset'}, {who} {in_run}"
        again, draws_globally = self._replay(setting, seed, tape, party, self.is_compiled)
        if draws_globally:
            return Inconclusive(
                f"{who} draws from a global generator, which the others move too: use self.rng"
            )
        if again != difference:
            return PolicyCheckError(
                "determinism", f"{when}, and replays of it differ; draw only from self.rng"
            )
        if self.is_compiled and self._holds_in_plain_python(setting, seed, difference, words):
            return PolicyCheckError(
                "compiled code",
                f"{when} when compiled, but in plain Python it {alone}; set compiled = False",
            )
        return PolicyCheckError(
            "locality",
            f"{when}, but replayed alone, from its own rewards and messages, it {alone}; keep no "
            "state in a class or in globals",
        )

    def _holds_in_plain_python(
        self, setting: Setting, seed: int, difference: Difference, words: int
    ) -> bool:
        template, probe = self.new_template(), Probe(setting, difference.round)
        vars(template)["compiled"] = False
        try:
            tape = _taped(
                policy_of(template),
                setting,
                lambda policy: play_through(policy, probe, seed),
                [difference.party],
                words,
            )
        except PolicyCheckError:
            return True
        return self._replay(setting, seed, tape, difference.party, False)[0] is None


def _chosen_agents(n_agents: int, most: int, seed: int) -> list[int]:
    """The last, who acts after all others; the first, who often leads; and some by chance."""
    others = np.random.default_rng(seed).permutation(n_agents)[:most].tolist()
    return list(dict.fromkeys([n_agents - 1, 0, *others]))[:most]


def _taped(policy: Policy, setting: Setting, play: Play, parties: list[int], words: int) -> Tape:
    tape = new_tape(setting.problem.n_agents, parties, words)
    taping: Any = fresh(policy, as_defined=True)
    taping._new_tape = lambda: tape  # a function, so that copies of the policy share the tape
    play(taping)
    return tape
