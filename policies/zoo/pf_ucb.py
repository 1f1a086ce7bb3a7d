"""PF-UCB: phased elimination on each agent's mix of local and global means.

Source: Shi, Shen and Yang, "Federated Multi-armed Bandits with Personalization", AISTATS 2021.

Phase p has f = phase_scale 2^p log T, and F is the sum of f so far. Each agent pulls each globally
active arm ceil((1 - alpha) f) times, then each locally active arm ceil(N alpha f) times, then its
best arm until all have finished. With mixed means alpha x[i,m] + (1 - alpha) x_m and

    B = sqrt(4 log T / (N F))

it drops the local arms whose mixed mean + B is below the largest mixed mean - B, and fixes the
last one left. The global set is the union of the local sets; once it is empty, all fall silent.

With `enhanced`, d[i,m] = min(1, (largest mixed mean - mixed mean + 2B) / sigma), and both counts
are multiplied by (alpha sqrt(d[i,m]) + (1 - alpha) mean_j sqrt(d[j,m])) / sqrt(d[i,m]).

Sent: after each phase, M means up and down, then an M-bit set up and down; if enhanced, M values
of sqrt(d) up and down as well.

Departures: the authors' code has 1 for the 4, which is confidence_scale=0.5; and where a count is
0 its enhanced variant still pulls once.
"""

import math
from typing import NamedTuple

import numpy as np

from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.compiled.jit import rare_kernel
from fmab_gym.support import validate
from policies.kernels import View, argmax, column_mean, commit, download, kernel, receive, upload
from policies.zoo.common import ConfidencePolicy

PHASE, PHASE_END = range(2)


class State(NamedTuple):
    alpha: float
    width: float
    sigma: float
    log_horizon: float
    phase_scale: float
    enhanced: bool
    clock: Ints  # indexed by PHASE, PHASE_END
    local_active: Bools  # (N, M)
    global_active: Bools  # (M)
    root_gaps: Floats  # (N, M) sqrt(d)
    mean_root_gaps: Floats  # (M)
    global_means: Floats  # (M)
    mixed: Floats  # (M)
    best_arm: Ints  # (N) the fixed arm, or the best one so far
    block: Ints  # (N) 0..M-1 are global blocks, M..2M-1 local ones, and 2M is waiting
    block_end: Ints  # (N)


@kernel
def choose(state: State, view: View, actions: Ints) -> None:
    if view.round > state.clock[PHASE_END]:
        _change_phase(state, view)
    for agent in range(len(actions)):
        if view.round > state.block_end[agent]:
            actions[agent] = _next_block(state, agent)
        else:
            actions[agent] = view.last_arm[agent]


@kernel
def _block_length(state: State, agent: int, block: int) -> int:
    n_agents, n_arms = state.local_active.shape
    arm = block % n_arms
    f = state.phase_scale * 2.0 ** state.clock[PHASE] * state.log_horizon
    if block < n_arms:
        pulls = (1 - state.alpha) * f * state.global_active[arm]
    else:
        pulls = n_agents * state.alpha * f * state.local_active[agent, arm]
    if state.enhanced:
        own = state.root_gaps[agent, arm]
        pulls *= (state.alpha * own + (1 - state.alpha) * state.mean_root_gaps[arm]) / own
    return math.ceil(min(pulls, 2.0**42))  # past any horizon, and short of overflow


@kernel
def _next_block(state: State, agent: int) -> int:
    n_arms = len(state.global_active)
    for block in range(state.block[agent] + 1, 2 * n_arms):
        length = _block_length(state, agent, block)
        if length:
            state.block[agent] = block
            state.block_end[agent] += length
            return block % n_arms
    state.block_end[agent] = state.clock[PHASE_END]
    return int(state.best_arm[agent])


@rare_kernel
def _change_phase(state: State, view: View) -> None:
    n_agents, n_arms = state.local_active.shape
    if not view.first:
        _eliminate(state, view)
        _share_sets(state, view)
    state.clock[PHASE] += 1
    longest = 0
    for agent in range(n_agents):
        state.block[agent], state.block_end[agent] = -1, view.round - 1
        length = 0
        for block in range(2 * n_arms):
            length += _block_length(state, agent, block)
        longest = max(longest, length)
    state.clock[PHASE_END] += longest
    if longest == 0:
        commit(view)


@kernel
def _eliminate(state: State, view: View) -> None:
    n_agents, n_arms = state.local_active.shape
    local_means = upload(view.channel, view.means)
    for arm in range(n_arms):
        state.global_means[arm] = column_mean(local_means, arm)
    global_means = download(view.channel, state.global_means)
    total_f = state.phase_scale * (2.0 ** (state.clock[PHASE] + 1) - 2) * state.log_horizon
    bound = state.width * math.sqrt(4 * state.log_horizon / (n_agents * total_f))
    for agent in range(n_agents):
        mixed, active = state.mixed, state.local_active[agent]
        best_active = -np.inf
        for arm in range(n_arms):
            mixed[arm] = (
                state.alpha * view.means[agent, arm] + (1 - state.alpha) * global_means[arm]
            )
            best_active = max(best_active, mixed[arm]) if active[arm] else best_active
        best, survivor, n_survivors = argmax(view, agent, mixed), -1, 0
        for arm in range(n_arms):
            if state.enhanced and state.sigma > 0:
                gap = (mixed[best] - mixed[arm] + 2 * bound) / state.sigma
                state.root_gaps[agent, arm] = math.sqrt(min(1.0, max(gap, 1e-12)))
            active[arm] &= mixed[arm] + bound >= best_active - bound
            if active[arm]:
                survivor, n_survivors = arm, n_survivors + 1
        if n_survivors == 1:
            state.best_arm[agent], active[survivor] = survivor, False
        elif n_survivors:
            state.best_arm[agent] = best


@kernel
def _share_sets(state: State, view: View) -> None:
    n_agents, n_arms = state.local_active.shape
    sets = upload(view.channel, state.local_active, 1)
    for arm in range(n_arms):
        state.global_active[arm] = False
        for agent in range(n_agents):
            state.global_active[arm] |= sets[agent, arm]
    receive(state.global_active, download(view.channel, state.global_active, 1))
    if state.enhanced:
        root_gaps = upload(view.channel, state.root_gaps)
        for arm in range(n_arms):
            state.mean_root_gaps[arm] = column_mean(root_gaps, arm)
        receive(state.mean_root_gaps, download(view.channel, state.mean_root_gaps))


class PFUCB(ConfidencePolicy):
    """Phased elimination for any personalisation alpha (Shi, Shen and Yang, 2021)."""

    communication = "server"
    needs_warm_start = False
    seeks_global_best = False
    choose = choose

    def __init__(
        self,
        confidence_scale: float = 1.0,
        sigma: float | None = None,
        phase_scale: float = 1.0,
        enhanced: bool = False,
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.phase_scale = validate.number("phase_scale", phase_scale, least=1e-9, most=1e12)
        self.enhanced = validate.flag("enhanced", enhanced)

    def initial_state(self) -> State:
        n_agents, n_arms = self.problem.n_agents, self.problem.n_arms
        return State(
            alpha=self.problem.alpha,
            width=self.width,
            sigma=self.noise,
            log_horizon=self.log_horizon,
            phase_scale=self.phase_scale,
            enhanced=self.enhanced,
            clock=np.zeros(2, np.int64),
            local_active=np.ones((n_agents, n_arms), np.bool_),
            global_active=np.ones(n_arms, np.bool_),
            root_gaps=np.ones((n_agents, n_arms)),
            mean_root_gaps=np.ones(n_arms),
            global_means=np.zeros(n_arms),
            mixed=np.zeros(n_arms),
            best_arm=np.zeros(n_agents, np.int64),
            block=np.zeros(n_agents, np.int64),
            block_end=np.zeros(n_agents, np.int64),
        )
