"""The learned policy `ppo` for the whole team.

All agents have the same counts and the same broadcast, so one pass of the network serves them all.
"""

from typing import NamedTuple

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Array, Bools, Floats, Ints
from fmab_gym.envs.features import Facts, encode_agent
from policies._accelerators.common import Accelerator, shared_argmax
from policies.kernels import View
from policies.learning.scoring import score_arms
from policies.learning.weights import Layers


class State(NamedTuple):
    """The parts of one agent's `ArmNetwork`, and how often to run it.

    Attributes:
        layers: The network's weights.
        period: The rounds between decisions.
        facts: The constants of the problem that the features need.
        held: The mask of the arms that may be pulled, which is all of them.
        features: Room for each arm's features.
        outputs: Room for the network's outputs, whose first row has the scores.
    """

    layers: Layers
    period: int
    facts: Facts
    held: Bools
    features: Array
    outputs: Floats


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    """Have all pull the arm with the best score if a decision is due, or else keep their arm."""
    time = view.round - 1
    if view.first or time % state.period == 0:
        broadcast = view.broadcast_counts, view.broadcast_means
        encode_agent(view.counts[0], broadcast, state.held, time, state.facts, state.features)
        score_arms(state.layers, state.features, state.outputs)
        actions[:] = shared_argmax(view, state.outputs[0])


class Team(Accelerator):
    """The accelerator of `PPO`."""

    choose = choose

    def initial_state(self) -> State:
        """Return the state for a new run."""
        network = self.agent.network
        return State(
            layers=network.layers,
            period=self.agent.period,
            facts=network.facts,
            held=network.held,
            features=network.features,
            outputs=network.outputs,
        )
