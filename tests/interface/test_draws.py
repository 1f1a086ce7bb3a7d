"""The draws that settle a choice are independent of every slot."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from helpers import plain_form, play
from policies import Agent, CompiledPolicy, PerAgentPolicy
from policies.kernels import argmax, kernel, shared_argmax, shared_normal, shared_uniform, uniform

N_CHOICES = 4
N_DRAWS = 6  # Three kinds of draw, each in two slots.
SIZE = {"n_agents": 1, "n_arms": 2**N_DRAWS * 2**N_CHOICES, "horizon": 600}


class TossesCoins(Agent):
    """Its arm's bits are coins: one from each kind of choice, and then one from each draw."""

    communication = "none"
    compiled = True

    def act(self, obs, info):
        tie = np.ones(2)
        arm = self.pick(tie) + 2 * self.argmax(tie)
        arm += 4 * self.shared_argmax(tie) + 8 * self.shared_index(2)
        for slot in range(2):
            coins = int(self.uniform(slot) < 0.5) + 2 * int(self.shared_uniform(slot) < 0.5)
            coins += 4 * int(self.shared_normal(slot) < 0)
            arm += coins << (N_CHOICES + 3 * slot)
        return arm


@kernel
def toss_coins(state, view, actions):
    tie = np.ones(2)
    arm = 3 * argmax(view, 0, tie) + 12 * shared_argmax(view, tie)
    for slot in range(2):
        coins = int(uniform(view, 0, slot) < 0.5) + 2 * int(shared_uniform(view, slot) < 0.5)
        coins += 4 * int(shared_normal(view, slot) < 0)
        arm += coins << (N_CHOICES + 3 * slot)
    actions[0] = arm


class Kernel(CompiledPolicy):
    communication = "none"
    choose = toss_coins


@pytest.mark.parametrize(
    "policy", [PerAgentPolicy(TossesCoins), PerAgentPolicy(plain_form(TossesCoins)), Kernel()]
)
def test_no_slot_reaches_the_draw_of_a_choice(policy):
    arms = play(policy, **SIZE)[0][:, 0]
    coins = [(arms >> bit) % 2 for bit in range(N_CHOICES + N_DRAWS)]
    for choice in coins[:N_CHOICES]:
        for draw in coins[N_CHOICES:]:
            table = np.bincount(2 * choice + draw, minlength=4).reshape(2, 2)
            assert chi2_contingency(table).pvalue > 1e-6


class EpsilonGreedy(Agent):
    def act(self, obs, info):
        if self.uniform() < 0.1:
            return self.pick(np.ones(self.problem.n_arms))
        return 0


def test_the_obvious_epsilon_greedy_explores_every_arm():
    actions, _, _ = play(PerAgentPolicy(EpsilonGreedy), n_agents=2, horizon=500)
    assert set(actions.ravel()) == set(range(10))


@pytest.mark.parametrize("size", [0, 2.5])
def test_a_bad_size_is_named(size):
    class Mistaken(Agent):
        def act(self, obs, info):
            return self.shared_index(size)

    with pytest.raises(ValueError, match="shared_index needs a size"):
        play(PerAgentPolicy(Mistaken), horizon=1)
