"""One round, as agents and a server play it. The same code runs plain or compiled.

A round has four stages: the messages that are due arrive, the agents talk, the server talks, and
the agents act. `Team` has only the last stage, `TalkingTeam` adds messages, and `ServedTeam` adds
the server. A loop calls `step`, which fills in the team's `actions`.

A party that has asked to `hold` is not called until its entry of `held_until` has passed, or a
message or a broadcast reaches it. `step` returns the last round for which every party holds, so
that the loop can play up to that round without calling it again. For example, if in round 5 two
silent agents hold for 10 and for 20 rounds, `step` returns 15.

This is the hot loop of every agent. When it is compiled, each call of a method is inlined, and so
is the user's code that the method calls.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from fmab_gym._jit.classes import Unchecked
from fmab_gym._jit.jit import INLINED
from fmab_gym._utils.errors import ActionError
from fmab_gym._utils.limits import MAX_HORIZON
from fmab_gym.arrays import Ints
from fmab_gym.network.delivery import (
    delivered,
    delivered_copy,
    is_idle,
    next_receiver,
    set_activity,
    set_perfect,
    start_round,
)
from fmab_gym.network.ledger import PLAYED
from fmab_gym.network.message import SERVER, Message
from fmab_gym.network.state import ACTING, NOBODY, TALKING, Network
from fmab_gym.network.tape import Tape
from fmab_gym.problem.faults import has_own_broadcasts
from policies._runtime.recorder import Recorder
from policies.interface.agent import IDLE, Agent, Server
from policies.interface.context import NO_ANSWER, ROUND, TURN, Context

# `step` returns this in place of a last round once all agents have answered and are idle.
FINISHED = -1

# This is in `first_pulls` for an agent that has the first samples that it needs.
_READY = -1

# These are the stages of a round with messages, each of which begins with a delivery.
_AGENTS_TALK = 0
_SERVER_TALKS = 1
_AGENTS_ACT = 2

_NOT_AN_ARM = "act must return an arm, which is a whole number"


class Team(Unchecked):
    """Agents that hear the broadcast or nothing, and so only act.

    Attributes:
        agents: The agents, by index.
        context: The state that the agents' methods act on.
        inputs: What gives each agent its observation and info. See `inputs.py`.
        clock: The run's clock, which has the rounds played.
        actions: Each agent's newest arm, which stands while the agent holds.
        recorder: What puts calls on the policy check's tape.
        is_taped: Whether each party's calls are put on tape. The server's entry is last.
        n_arms: The number of arms.
        hears_broadcast: Whether the agents use the broadcast.
        period: The rounds between broadcasts, or `MAX_HORIZON` if they have no fixed dates.
        identifies: Whether the objective is to name the best arm.
        held_until: The last round in which each party needs no call. The server's entry is last.
        last_heard: The round of the broadcast that each agent saw when it last acted.
        first_pulls: How far each agent has got in pulling the arms in turn, or `_READY`.
    """

    def __init__(
        self,
        agents: list[Agent],
        context: Context,
        inputs: Any,
        clock: Ints,
        actions: Any,
        tape: Tape,
    ) -> None:
        self.agents = agents
        self.context = context
        self.inputs = inputs
        self.clock = clock
        self.actions = actions
        self.recorder = Recorder(tape)
        self.is_taped = tape.track_of >= 0

        first_agent = agents[0]
        problem = first_agent.problem
        self.n_arms = problem.n_arms
        self.hears_broadcast = first_agent.communication == "broadcast"
        # If a broadcast has no fixed date, it is the loop that looks out for its arrival.
        self.period = MAX_HORIZON if has_own_broadcasts(problem) else problem.sync_period
        self.identifies = problem.objective == "identify"

        self.held_until = np.zeros(len(agents) + 1, np.int64)
        # The warm start's broadcast is that of round 0, so starting below it makes it fresh.
        starts_with_broadcast = problem.warm_start and self.hears_broadcast
        self.last_heard = np.full(len(agents), -1 if starts_with_broadcast else 0)
        needs_first_pulls = first_agent.needs_warm_start and not problem.warm_start
        self.first_pulls = np.full(len(agents), 0 if needs_first_pulls else _READY)

    def step(self) -> int:
        """Fill in this round's actions, and return the last round for which they will stand."""
        round_ = self.clock[PLAYED] + 1
        self.context.now[ROUND] = round_

        last_round = self.let_agents_act(round_)
        if not self.hears_broadcast:
            return last_round

        # The next broadcast ends every hold. It follows the first multiple of the period that is
        # not before this round.
        n_periods = (round_ + self.period - 1) // self.period
        next_broadcast: int = n_periods * self.period
        return min(last_round, next_broadcast)

    def let_agents_act(self, round_: int) -> int:
        """Get an arm from each active agent that is not holding.

        Return the last round for which every agent's arm stands, or `FINISHED`.
        """
        inputs = self.inputs
        context = self.context
        held_until = self.held_until
        last_round = MAX_HORIZON

        for agent in range(len(self.actions)):
            heard_round = inputs.heard_round(agent)
            is_fresh = heard_round != self.last_heard[agent]
            if is_fresh:  # A new broadcast ends a hold.
                held_until[agent] = 0

            if inputs.active[agent] and held_until[agent] < round_:
                if self.has_first_samples(agent):
                    context.now[TURN] = agent
                    self.last_heard[agent] = heard_round
                    obs = inputs.obs_for(agent, round_ - 1)
                    info = inputs.info_for(agent, is_fresh)

                    if self.is_taped[agent]:
                        self.tape_observation(agent, round_, obs)
                        self.recorder.write_act(agent, round_, inputs.broadcast_in(info))
                    self.actions[agent] = _as_arm(self.agents[agent].act(obs, info))
                    if self.is_taped[agent]:
                        self.tape_outcome(agent, round_)

                    held_until[agent] = round_ + context.holds[agent]
                    context.holds[agent] = 0
                else:
                    self.pull_in_turn(agent)

            last_round = min(last_round, held_until[agent])

        context.now[TURN] = NOBODY
        if self.identifies and self.are_all_finished():
            return FINISHED
        return max(round_, last_round)

    def has_first_samples(self, agent: int) -> bool:
        """Return whether the agent has the samples that it needs, and if so end its first pulls."""
        if self.first_pulls[agent] != _READY and self.inputs.has_all_samples(agent):
            self.first_pulls[agent] = _READY
        return bool(self.first_pulls[agent] == _READY)

    def pull_in_turn(self, agent: int) -> None:
        """Give an agent that still lacks its first samples the next of the arms that it holds."""
        while not self.inputs.holds_arm[agent, self.first_pulls[agent] % self.n_arms]:
            self.first_pulls[agent] += 1
        self.actions[agent] = self.first_pulls[agent] % self.n_arms
        self.first_pulls[agent] += 1

        # Without this report, no broadcast on demand would ever have the first samples.
        if self.context.is_on_demand:
            self.context.reports[agent] = self.inputs.has_own_samples(agent)

    def are_all_finished(self) -> bool:
        """Return whether every agent has answered and is idle."""
        for agent in range(len(self.actions)):
            if self.context.answers[agent] == NO_ANSWER or self.actions[agent] != IDLE:
                return False
        return True

    def tape_observation(self, agent: int, round_: int, obs: Any) -> None:
        """Put on tape the observation that an agent is about to be given."""
        is_present = self.inputs.present[agent]
        is_active = self.inputs.active[agent]
        self.recorder.write_observation(agent, round_, obs, is_present, is_active)

    def tape_outcome(self, agent: int, round_: int) -> None:
        """Put on tape the arm, the hold, the answer and the report of an agent that has acted."""
        arm = self.inputs.arm_for_tape(self.actions[agent])
        hold = self.context.holds[agent]
        answer = self.context.answers[agent]
        reports = self.context.reports[agent]
        self.recorder.write_outcome(agent, round_, arm, hold, answer, reports)


class TalkingTeam(Team):
    """Agents that send messages to their neighbours. `Federation` sets the further attributes.

    Attributes:
        network: What carries the messages.
        shares_first_round: Whether all agents talk in round 1, with no faults until they act. That
            stands for the warm start's broadcast.
    """

    network: Network
    shares_first_round: bool

    def step(self) -> int:
        """Fill in this round's actions, and return the last round for which they will stand."""
        round_ = self.clock[PLAYED] + 1
        self.context.now[ROUND] = round_
        start_round(self.network, round_)

        is_faultless = self.shares_first_round and round_ == 1
        if is_faultless:
            set_perfect(self.network, True)

        # As a loop, this inlines the delivery and the user's `receive` only once. Writing the
        # stages out in sequence was measured to add about 15% to a policy's time to compile.
        for stage in range(_AGENTS_ACT + 1):
            self.deliver_messages(round_)
            set_activity(self.network, ACTING if stage == _AGENTS_ACT else TALKING)
            if stage == _AGENTS_TALK:
                self.let_agents_talk(round_, is_faultless)
            elif stage == _SERVER_TALKS:
                self.let_server_talk(round_)

        if is_faultless:
            set_perfect(self.network, False)

        agents_last_round = self.let_agents_act(round_)
        server_last_round = max(round_, self.held_until[SERVER])
        last_round: int = min(agents_last_round, server_last_round)
        if is_idle(self.network):
            return last_round
        # A message under way may arrive in the next round. The minimum preserves `FINISHED`.
        return min(round_, last_round)

    def deliver_messages(self, round_: int) -> None:
        """Hand each message that is due to its receiver, including replies that arrive at once."""
        while True:
            receiver = next_receiver(self.network)
            if receiver == NOBODY:
                return

            self.context.now[TURN] = receiver
            # A message ends a hold, even one that was asked for earlier in this round.
            self.held_until[receiver] = 0
            self.context.holds[receiver] = 0
            message = _current_message(self.network)

            if receiver == SERVER:
                if self.is_taped[SERVER]:
                    self.recorder.write_message(receiver, round_, message)
                self.let_server_receive(message)
            else:
                obs = self.inputs.obs_for(receiver, round_ - 1)
                if self.is_taped[receiver]:
                    self.tape_observation(receiver, round_, obs)
                    self.recorder.write_message(receiver, round_, message)
                self.agents[receiver].receive(message, obs)

    def let_agents_talk(self, round_: int, ignores_absence: bool) -> None:
        """Call `talk` on each agent that is present, is not holding and has its first samples."""
        for agent in range(len(self.actions)):
            if (
                self.held_until[agent] < round_
                and (self.inputs.present[agent] or ignores_absence)
                and self.has_first_samples(agent)
            ):
                self.context.now[TURN] = agent
                obs = self.inputs.obs_for(agent, round_ - 1)
                if self.is_taped[agent]:
                    self.tape_observation(agent, round_, obs)
                    self.recorder.write_talk(agent, round_)
                self.agents[agent].talk(obs)

    def let_server_talk(self, round_: int) -> None:
        """Mark the server as never needing a call, since this team has none."""
        self.held_until[SERVER] = MAX_HORIZON

    def let_server_receive(self, message: Message) -> None:
        """Do nothing, since this team has no server and the network refuses messages to one."""


class ServedTeam(TalkingTeam):
    """Agents that send messages to a server. `Federation` sets the further attributes.

    Attributes:
        server: The server.
        server_talks: Whether the server overrides `talk`. If not, it holds between messages.
    """

    server: Server
    server_talks: bool

    def let_server_talk(self, round_: int) -> None:
        """Call the server's `talk`, unless it has none or is holding."""
        if not self.server_talks:
            self.held_until[SERVER] = MAX_HORIZON
        elif self.held_until[SERVER] < round_:
            self.context.now[TURN] = SERVER
            if self.is_taped[SERVER]:
                self.recorder.write_talk(SERVER, round_)
            self.server.talk(round_ - 1)

            hold = self.context.holds[SERVER]
            if self.is_taped[SERVER]:
                # A server pulls no arm, names none and makes no report.
                self.recorder.write_outcome(SERVER, round_, 0.0, hold, NO_ANSWER, False)
            self.held_until[SERVER] = round_ + hold
            self.context.holds[SERVER] = 0

    def let_server_receive(self, message: Message) -> None:
        """Hand a message to the server, which then talks at its next turn if it has a `talk`."""
        self.server.receive(message)
        self.held_until[SERVER] = 0 if self.server_talks else MAX_HORIZON


# Each function below has a plain form and a compiled one. numba calls an overload with the types of
# the arguments, and compiles the function that the overload returns.


def _current_message(network: Network) -> Message:
    """Return a copy of the message that is being delivered."""
    return delivered_copy(network)


def _overload_current_message(network: Any) -> Any:
    """Return the compiled form of `_current_message`, which gives read-only views, not copies."""
    return lambda network: delivered(network)


def _as_arm(choice: Any) -> Any:
    """Return what `act` returned. In plain Python it is the env that checks it."""
    return choice


def _overload_as_arm(choice: Any) -> Any:
    """Return the compiled form of `_as_arm`, which must turn the choice into an integer."""

    def convert(choice: Any) -> int:
        if choice is None or choice != int(choice):
            raise ActionError(_NOT_AN_ARM)
        return int(choice)

    def refuse(choice: Any) -> int:
        # A function that only raises has no return type, so numba must not see that this one does.
        if np.ones(1)[0]:
            raise ActionError(_NOT_AN_ARM)
        return 0

    choice_type = choice.type if isinstance(choice, types.Optional) else choice
    is_number = isinstance(choice_type, types.Integer | types.Float)
    return convert if is_number else refuse


overload(_current_message, strict=False, jit_options=INLINED)(_overload_current_message)
overload(_as_arm, strict=False, jit_options=INLINED)(_overload_as_arm)
