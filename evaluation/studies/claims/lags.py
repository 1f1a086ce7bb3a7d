"""Counting, during a run of FedUCB-UE, how often an agent lags behind on an arm.

An agent lags if its count of the arm is below half of the largest count, less one. `conjecture.py`
judges the sums of these lags.
"""

from typing import Any, NamedTuple

import numpy as np

from evaluation.run.loop import compiled_loop, new_curves
from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.options.setting import Setting
from fmab_gym.simulation.simulation import Simulation
from policies._accelerators import fed_ucb_ue as accelerator
from policies.kernels import View
from policies.zoo import fed_ucb_ue


class _CounterState(NamedTuple):
    """The state of the kernel that counts lags.

    Attributes:
        bin_ends: The last round of each bin of rounds.
        current_bin: The index of the present bin, in an array so that the kernel can change it.
        lags: The lags by bin and arm, summed over the agents and the bin's rounds.
        policy_state: The state of FedUCB-UE's accelerator.
    """

    bin_ends: Ints
    current_bin: Ints
    lags: Ints
    policy_state: Any


_choose_as_fed_ucb_ue = accelerator.choose


@inner_kernel
def _count_lags_and_choose(state: _CounterState, view: View, actions: Ints) -> None:
    """Count the lags after the previous round, and then choose this round's arms."""
    if view.round - 1 > state.bin_ends[state.current_bin[0]]:
        state.current_bin[0] += 1

    n_agents, n_arms = view.counts.shape
    for arm in range(n_arms):
        largest = 0
        for agent in range(n_agents):
            largest = max(largest, view.counts[agent, arm])
        lagging = 0
        for agent in range(n_agents):
            if 2 * view.counts[agent, arm] < largest - 2:
                lagging += 1
        state.lags[state.current_bin[0], arm] += lagging

    _choose_as_fed_ucb_ue(state.policy_state, view, actions)


class _LagCounter(accelerator.Team):
    """FedUCB-UE, with a count of lags that it never reads."""

    choose = _count_lags_and_choose
    bin_ends: Ints

    def initial_state(self) -> Any:
        self.lags = np.zeros((len(self.bin_ends), self.problem.n_arms), np.int64)
        current_bin = np.zeros(1, np.int64)
        return _CounterState(self.bin_ends, current_bin, self.lags, super().initial_state())


def lag_sums(setting: Setting, rule: str, seed: int, bin_ends: Ints) -> Floats:
    """Play one run, and return the running sum of the share of agents that lag, by bin and arm.

    The counts after round t are seen in round t + 1, so the horizon must be one past the last bin.
    """
    agent = fed_ucb_ue.FedUCBUE(underexplored=rule)
    agent.problem = setting.problem
    agent.reset()

    simulation = Simulation(setting)
    policy = _LagCounter(agent)
    policy.bin_ends = bin_ends
    policy.reset(simulation.start(seed).problem, seed)

    checkpoints = np.array([setting.problem.horizon])
    compiled_loop(policy, simulation, checkpoints, new_curves(policy, 1, 1), lambda _: None)
    sums: Floats = policy.lags.cumsum(axis=0) / setting.problem.n_agents
    return sums
