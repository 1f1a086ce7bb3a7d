"""Policies written as compiled kernels, which serve both `act` and the harness's loop."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numpy as np

from fmab_gym.arrays import Array, Info, Ints, Observation, read_only
from fmab_gym.compiled.freshness import refresh
from fmab_gym.compiled.jit import specialise
from fmab_gym.compiled.streams import draw
from fmab_gym.network.links import ROUND
from fmab_gym.problem.definition import Problem
from fmab_gym.support.errors import FMABError
from fmab_gym.support.seeding import stream_key
from policies.base import Policy, require_reset
from policies.kernels import View

choose: Any = None  # stands for a policy's kernel in the template below


class CompiledPolicy(Policy):
    """Set `choose` to a `@kernel` function `(state, view, actions)` that fills in `actions`.

    With `needs_warm_start`, a problem that has no warm start begins with paid pulls of each arm in
    turn, and the kernel is first called once every arm has a sample (and, for a broadcast
    policy, once a broadcast has covered them all).
    """

    choose: ClassVar[Any] = None
    needs_warm_start: ClassVar[bool] = True

    def initial_state(self) -> Any:
        """A run's state, from `self.problem`: a number, an array, or a NamedTuple of those."""
        return ()

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        super().reset(problem, seed)
        if not hasattr(type(self).choose, "py_func"):
            raise FMABError(f"{type(self).__name__}.choose must be a function marked with @kernel")
        self._decider = _decider_for(type(self).choose, refresh(type(self).choose))
        self._state = self.initial_state()
        self._warm_up = self._warm_up_rounds()
        self._actions = np.full(problem.n_agents, -1)
        self._committed = np.zeros(1, np.bool_)
        self._decided = 0

    def act(self, obs: Observation, info: Info) -> Ints:
        round_ = require_reset(self)
        if self._decided and round_ not in (self._decided, self._decided + 1):
            raise FMABError(
                f"{type(self).__name__} last acted in round {self._decided} and cannot jump to "
                f"round {round_}: call act in every round, and reset before a new episode"
            )
        if round_ != self._decided and not self._committed[0]:
            broadcast = info["broadcast"] if self.communication == "broadcast" else None
            first = not self._decided or round_ == self._warm_up + 1
            self._decider(
                self._state,
                self._view_of(obs, broadcast),
                round_,
                first,
                int(broadcast["round"]) if broadcast else 0,
                self._warm_up,
                self._actions,
            )
        self._decided = round_
        return self._actions.copy()

    def _view_of(self, obs: Observation, broadcast: Info | None) -> View:
        """A view on these arrays, whose per-round fields `decider` fills in."""
        n_agents, n_arms = self.problem.n_agents, self.problem.n_arms
        broadcast = broadcast or {"counts": np.zeros(n_arms), "means": np.full(n_arms, np.nan)}
        return View(
            round=0,
            first=False,
            broadcast_round=0,
            agents_key=self._agents_key,
            shared_key=stream_key(self._seed, "shared"),
            counts=_input(obs["counts"], np.int64, n_agents, n_arms),
            means=_input(obs["means"], np.float64, n_agents, n_arms),
            last_arm=_input(obs["last_arm"], np.int64, n_agents),
            last_reward=_input(obs["last_reward"], np.float64, n_agents),
            broadcast_counts=_input(broadcast["counts"], np.int64, n_arms),
            broadcast_means=_input(broadcast["means"], np.float64, n_arms),
            channel=self.channel._links,
            committed=self._committed,
        )

    def _warm_up_rounds(self) -> int:
        problem = self.problem
        if problem.warm_start or not self.needs_warm_start:
            return 0
        period = problem.sync_period if self.communication == "broadcast" else 1
        return -(-problem.n_arms // period) * period


def _input(values: Array, dtype: type, *shape: int) -> Array:
    array: Array = np.ascontiguousarray(values, dtype)
    if array.shape != shape:
        raise FMABError(f"the policy was reset for shape {shape} but the env gave {array.shape}")
    return read_only(array)


@cache
def _decider_for(policy_kernel: Any, ingredients: Any) -> Callable[..., None]:
    """The compiled function that decides one round with this kernel, as it now is."""
    return specialise(_decide, "choose", policy_kernel)


def _decide(
    state: Any,
    base: View,
    round_: int,
    first: bool,
    broadcast_round: int,
    warm_up: int,
    actions: Ints,
) -> None:
    base.channel.ledger[ROUND] = round_
    if round_ <= warm_up:
        actions[:] = (round_ - 1) % base.counts.shape[1]
        return
    view = View(
        round_,
        first,
        broadcast_round,
        draw(base.agents_key, round_),
        draw(base.shared_key, round_),
        base.counts,
        base.means,
        base.last_arm,
        base.last_reward,
        base.broadcast_counts,
        base.broadcast_means,
        base.channel,
        base.committed,
    )
    choose(state, view, actions)
