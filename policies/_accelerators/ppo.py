"""The learned policy for the whole team. Agents have the same counts, so one pass serves all."""

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Array, Bools, Floats, Ints
from fmab_gym.envs.features import Facts, encode_agent
from policies._accelerators.common import Accelerator, shared_argmax
from policies.kernels import View
from policies.learning.scoring import score_arms
from policies.learning.weights import Layers

State = tuple[Layers, int, Facts, Bools, Array, Floats]


@inner_kernel
def choose(state: State, view: View, actions: Ints) -> None:
    layers, period, facts, held, features, outputs = state
    if view.first or (view.round - 1) % period == 0:
        shared = view.broadcast_counts, view.broadcast_means
        encode_agent(view.counts[0], shared, held, view.round - 1, facts, features)
        score_arms(layers, features, outputs)
        actions[:] = shared_argmax(view, outputs[0])


class Team(Accelerator):
    choose = choose

    def initial_state(self) -> State:
        network = self.agent.network
        return (
            network.layers,
            self.agent.period,
            network.facts,
            network.held,
            network.features,
            network.outputs,
        )
