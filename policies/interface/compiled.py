"""`CompiledPolicy`: a policy written as one compiled kernel for the whole team.

The user's kernel is called from `_decide`, which pulls the arms in turn if there is no warm start,
builds the round's `View`, and stops calling the kernel once it has committed. numba can neither
inline nor cache a function that is passed as an argument. So `_decide` is a template: it is copied
for each kernel, with the global `choose` bound to that kernel.

A board's compiled loop calls this copy directly, on the simulation's own arrays (`_attach`). In the
Gymnasium loop, `act` calls it once a round, on the arrays of the observation.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fmab_gym._jit.digest import code_digest
from fmab_gym._jit.freshness import refresh
from fmab_gym._jit.jit import JIT_IS_ON, specialise, specialise_part
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.limits import MAX_HORIZON
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Array, Bools, Floats, Info, Ints, Observation, read_only
from fmab_gym.network.ledger import PLAYED, SPOKEN
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.faults import skips_rounds
from fmab_gym.simulation.simulation import Simulation
from fmab_gym.streams import draw
from policies.interface.policy import MisfitError, Policy, advance_round

# These are the positions in `View.committed`.
HAS_COMMITTED = 0
_HAS_CHOSEN = 1

# Each copy of the templates `_decide` and `_call_from_python` has its own function in this global.
choose: Any = None


class View(NamedTuple):
    """What a team kernel sees when it chooses. The observation's arrays are read-only.

    Row i of the observation is private to agent i.

    Attributes:
        round: The round being chosen for, from 1.
        first: Whether this is the run's first call of the kernel.
        broadcast_round: The round after which the newest broadcast was sent.
        agents_key: The random key of this round's private draws, for `uniform` and `argmax`.
        shared_key: The random key of this round's shared draws, for `shared_uniform`,
            `shared_normal` and `shared_argmax`.
        counts: Each agent's pulls of each arm, in shape (N, M).
        means: Each agent's sample mean of each arm, in shape (N, M).
        last_arm: The arm that each agent last pulled, in shape (N,).
        last_reward: The reward that each agent last got, in shape (N,).
        broadcast_counts: The broadcast's count of each arm, in shape (M,). The counts are zero
            unless `communication` is `"broadcast"`.
        broadcast_means: The broadcast's mean of each arm, in shape (M,). The means are NaN unless
            `communication` is `"broadcast"`.
        committed: The flags in which `commit` and the loop keep track of the kernel. Leave them to
            those two.
    """

    round: int
    first: bool
    broadcast_round: int
    agents_key: int
    shared_key: int
    counts: Ints
    means: Floats
    last_arm: Ints
    last_reward: Floats
    broadcast_counts: Ints
    broadcast_means: Floats
    committed: Bools


class Decider(NamedTuple):
    """The kernel through which a compiled loop asks a policy for its actions.

    Attributes:
        part: The kernel `part(state, actions)`, which only compiled code can call. It fills in the
            actions, and returns the last round for which they stand.
        is_cachable: Whether machine code that includes it may be kept on disk.
    """

    part: Callable[..., int]
    is_cachable: bool


class CompiledRun(NamedTuple):
    """What a compiled loop needs to play one run of a policy.

    Attributes:
        decider: The kernel that chooses the actions.
        state: The decider's first argument, which the loop passes on without looking into it.
        actions: The array that the decider fills in, with an arm for each agent.
    """

    decider: Decider
    state: Any
    actions: Ints


class _DeciderState(NamedTuple):
    """The first argument of `_decide`.

    Attributes:
        state: What the policy's `initial_state` returned.
        run_view: A view with the run's arrays and keys, from which each round's view is built.
        clock: The run's clock, with the rounds played and the round of the newest broadcast.
        warm_up_rounds: For how many rounds the agents first pull the arms in turn.
    """

    state: Any
    run_view: View
    clock: Ints
    warm_up_rounds: int


class CompiledPolicy(Policy):
    """A team policy that is one numba function. Subclass it and set `choose`.

    Attributes:
        choose: A function `(state, view, actions)` that is marked with `policies.kernels.kernel`,
            and writes each agent's arm to `actions`. `state` is what `initial_state` returned, and
            `view` is a `policies.kernels.View`.
        needs_warm_start: Whether the kernel needs a sample of every arm, which is the default. If
            so, a problem with no warm start begins with paid pulls of each arm in turn. The kernel
            is first called once every arm has a sample and, for a broadcast policy, once a
            broadcast has covered them all.

    Examples:
        >>> from policies import CompiledPolicy
        >>> from policies.kernels import kernel, shared_argmax
        >>> @kernel
        ... def follow_the_broadcast(state, view, actions):
        ...     actions[:] = shared_argmax(view, view.broadcast_means)
        >>> class Greedy(CompiledPolicy):
        ...     choose = follow_the_broadcast
    """

    choose: ClassVar[Any] = None
    needs_warm_start: ClassVar[bool] = True

    def initial_state(self) -> Any:
        """Return the state that the kernel starts a run with. `self.problem` is already set.

        Returns:
            A number, an array, or a tuple or NamedTuple of those. Whatever the kernel changes must
            be in an array. By default the state is an empty tuple.
        """
        return ()

    def concerns(self, problem: Problem) -> list[str]:
        """Return the ways in which this policy does not suit a problem.

        Args:
            problem: The problem that the policy is about to play.

        Returns:
            A sentence for each concern. By default there are none.

        Raises:
            MisfitError: If the agents must first pull the arms in turn, but some of them may miss a
                round or lack an arm.
        """
        is_uneven = skips_rounds(problem) or problem.arm_sets is not None
        if is_uneven and self.needs_warm_start and not problem.warm_start:
            raise MisfitError(
                "its agents take their first samples in step, which they cannot if some are absent "
                "or lack arms: write it as a policies.Agent"
            )
        return []

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        """Start a run, with a new state from `initial_state`.

        Args:
            problem: The env's `unwrapped.problem`, or a vector env's `unwrapped.problems`.
            seed: The seed of the policy's draws, which by default is random.

        Raises:
            FMABError: If `choose` is not a kernel, or for any reason that `Policy.reset` gives.
        """
        super().reset(problem, seed)
        policy_kernel = type(self).choose
        if JIT_IS_ON and not hasattr(policy_kernel, "py_func"):
            raise FMABError(f"{type(self).__name__}.choose must be a function marked with @kernel")

        self._decider = _decider_for(policy_kernel, refresh(policy_kernel))
        self._state = self.initial_state()
        self._warm_up = self._warm_up_rounds()
        self._actions = np.full(problem.n_agents, -1)
        self._committed = np.zeros(2, np.bool_)

    def act(self, obs: Observation, info: Info) -> Ints:
        """Call the kernel for this round. A second call in one round repeats the actions.

        Args:
            obs: The env's observation.
            info: The env's info, which has the broadcast.

        Returns:
            An arm for each agent.

        Raises:
            FMABError: If the policy has not been reset, a round was skipped, or the observation
                does not fit the problem of the reset.
        """
        is_new_round = advance_round(self)
        if is_new_round:
            broadcast = info["broadcast"] if self.communication == "broadcast" else None
            self.channel.clock[SPOKEN] = broadcast["round"] if broadcast else 0
            run = self._run_on(obs, broadcast)
            decide = _callable_from_python(run.decider)
            decide(run.state, run.actions)
        return self._actions.copy()

    @property
    def _may_report(self) -> bool:
        """A kernel has no way to report on demand."""
        return False

    def _runs_compiled(self) -> bool:
        """Return whether a compiled loop may play it, which would bypass an override of `act`."""
        return type(self).act is CompiledPolicy.act

    def _attach(self, simulation: Simulation) -> CompiledRun:
        """Return the run for a compiled loop, which reads the simulation's arrays and clock."""
        world = simulation.worlds[0]
        self.channel.clock = world.clock

        broadcast = None
        if self.communication == "broadcast":
            broadcast = {"counts": world.broadcast_counts, "means": world.broadcast_means}
        return self._run_on(vars(world), broadcast)

    def _run_on(self, obs: Observation, broadcast: Info | None) -> CompiledRun:
        """Return a run whose kernel sees the arrays of this observation and this broadcast."""
        n_agents = self.problem.n_agents
        n_arms = self.problem.n_arms
        if not broadcast:
            broadcast = {"counts": np.zeros(n_arms), "means": np.full(n_arms, np.nan)}

        # `_decide` replaces the first five fields with those of each round.
        run_view = View(
            round=0,
            first=False,
            broadcast_round=0,
            agents_key=self._agents_key,
            shared_key=stream_key(self._seed, "shared"),
            counts=_kernel_input(obs["counts"], np.int64, (n_agents, n_arms)),
            means=_kernel_input(obs["means"], np.float64, (n_agents, n_arms)),
            last_arm=_kernel_input(obs["last_arm"], np.int64, (n_agents,)),
            last_reward=_kernel_input(obs["last_reward"], np.float64, (n_agents,)),
            broadcast_counts=_kernel_input(broadcast["counts"], np.int64, (n_arms,)),
            broadcast_means=_kernel_input(broadcast["means"], np.float64, (n_arms,)),
            committed=self._committed,
        )
        decider_state = _DeciderState(self._state, run_view, self.channel.clock, self._warm_up)
        return CompiledRun(self._decider, decider_state, self._actions)

    def _warm_up_rounds(self) -> int:
        """Return for how many rounds the agents pull the arms in turn before the kernel starts."""
        problem = self.problem
        if problem.warm_start or not self.needs_warm_start:
            return 0
        if self.communication != "broadcast":
            return problem.n_arms

        # The agents go on until the first broadcast that has a sample of every arm.
        period: int = problem.sync_period
        return math.ceil(problem.n_arms / period) * period


def _kernel_input(values: Array, dtype: type, shape: tuple[int, ...]) -> Array:
    """Return the values as a read-only array for a `View`."""
    return read_only(as_checked_array(values, dtype, shape))


def as_checked_array(values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
    """Return part of an observation as a contiguous array, or raise if it has another shape."""
    array: Array = np.ascontiguousarray(values, dtype)
    if array.shape != shape:
        raise FMABError(f"the policy was reset for shape {shape} but the env gave {array.shape}")
    return array


@cache
def _decider_for(policy_kernel: Any, ingredients: Any) -> Decider:
    """Return the copy of `_decide` that calls this kernel.

    `ingredients` is only a part of the cache's key. It changes when the user redefines something
    that the kernel uses, and the kernel then gets a new decider.
    """
    digest = code_digest(policy_kernel)
    label = f"{policy_kernel.__qualname__}_{digest}"
    part = specialise_part(_decide, label, choose=policy_kernel)
    return Decider(part, is_cachable=digest is not None)


@cache
def _callable_from_python(decider: Decider) -> Callable[..., int]:
    """Return a form of the decider's kernel that Python can call."""
    label = decider.part.__qualname__
    return specialise(_call_from_python, label, decider.is_cachable, choose=decider.part)


def _call_from_python(state: Any, actions: Ints) -> int:
    """Call a decider's kernel. This is a template, in whose copies `choose` is that kernel."""
    last_round: int = choose(state, actions)
    return last_round


def _decide(decider_state: _DeciderState, actions: Ints) -> int:
    """Fill in this round's actions, and return the last round for which they stand.

    This is a template, in whose copies `choose` is a policy's kernel.
    """
    state, run_view, clock, warm_up_rounds = decider_state
    flags = run_view.committed
    round_: int = clock[PLAYED] + 1

    if round_ <= warm_up_rounds:
        n_arms = run_view.counts.shape[1]
        actions[:] = (round_ - 1) % n_arms
    elif not flags[HAS_COMMITTED]:
        is_first_call = not flags[_HAS_CHOSEN]
        broadcast_round = clock[SPOKEN]
        view = View(
            round_,
            is_first_call,
            broadcast_round,
            draw(run_view.agents_key, round_),
            draw(run_view.shared_key, round_),
            run_view.counts,
            run_view.means,
            run_view.last_arm,
            run_view.last_reward,
            run_view.broadcast_counts,
            run_view.broadcast_means,
            flags,
        )
        choose(state, view, actions)
        flags[_HAS_CHOSEN] = True

    return MAX_HORIZON if flags[HAS_COMMITTED] else round_
