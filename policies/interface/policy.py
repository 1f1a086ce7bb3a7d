"""`Policy`, the interface that every loop plays, and the rules for which problems one may play.

A `Policy` chooses for all agents at once. Users may subclass it, and an `Agent` becomes one through
`PerAgentPolicy`.

When a subclass is defined, its `act` and `reset` are wrapped. The wrapper of `act` accepts any view
of the environment, hides what the policy may not see, and keeps track of the round. The wrapper of
`reset` accepts a vector env's list of problems. A user's own methods thus deal with one env only.

Stores recognise a user's policy partly by the names and the order of its instance attributes, and
by the variables that these wrappers close over. Changing those makes stored runs unusable.
"""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from fmab_gym._jit.freshness import refresh_methods
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.seeding import check_seed, stream_key, stream_rng, unlisted_seed
from fmab_gym.arrays import Floats, Info, Ints, Observation
from fmab_gym.envs.rows import actions_by_agent, as_rows, is_by_agent, join_agents, team_actions
from fmab_gym.network.channel import Channel
from fmab_gym.options.setting import checked_period
from fmab_gym.problem.definition import ON_DEMAND, Problem, period_of
from fmab_gym.problem.faults import has_broadcast, link_faults
from policies.interface.arguments import CONFIDENCE_RANGE, RecordsArguments, constructor_arguments
from policies.interface.draws import fill_uniform, sample_from_logits
from policies.interface.learned import LearnedFacts
from policies.interface.training_mode import training_mode_concerns
from policies.interface.views import (
    act_in_env,
    shape_of_agents,
    without_broadcast,
    without_training_signal,
)


class SuitabilityWarning(UserWarning):
    """A policy is being run on a problem that it was not made for."""


class MisfitError(FMABError):
    """A policy cannot play a problem at all.

    Raise it from `concerns`, with the reason as its message. A board then skips that policy on that
    scenario, and shows the reason.
    """


def _wrap_reset(reset: Callable[..., None]) -> Callable[..., None]:
    """Wrap `reset` so that it also takes a vector env's list of problems."""

    @functools.wraps(reset)
    def wrapped_reset(self: "Policy", problem: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(problem, list) and problem:
            reset(self, problem[0], *args, **kwargs)
            # The env keeps this list up to date as its episodes end, so it must not be copied.
            self._problems = problem
        else:
            reset(self, problem, *args, **kwargs)

    return wrapped_reset


def _wrap_act(act: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `act` so that it plays in any view, and the channel and `uniform` know the round."""

    @functools.wraps(act)
    def wrapped_act(self: "Policy", obs: Any, info: Any) -> Any:
        last_round = require_reset(self)

        # PettingZoo's view has a dict of observations, and takes a dict of actions.
        if is_by_agent(obs):
            team_obs, team_info = join_agents(obs, info)
            return actions_by_agent(wrapped_act(self, team_obs, team_info), self.problem)

        info = without_training_signal(info)
        shape = shape_of_agents(self, obs)
        is_vector_env = len(shape) > 1 and not self._batch_seeds
        if is_vector_env:
            return np.array([act_in_env(self, env, obs, info) for env in range(shape[0])])

        round_ = int(obs["time"].flat[0]) + 1
        if round_ != last_round:
            self._draws_used = 0
            self.channel.begin_round(round_)

        if self.communication != "broadcast":
            obs = without_broadcast(obs)
            info = without_broadcast(info)

        # The shape is empty if the observation consists of rows already.
        if self.batched and shape:
            row_actions = act(self, as_rows(obs, info), {})
            return team_actions(row_actions, shape, self.problem)
        return act(self, obs, info)

    wrapped_act.__dict__["keeps_time"] = True
    return wrapped_act


class Policy(RecordsArguments):
    """A policy that chooses an arm for every agent in each round. Subclass it and write `act`.

    Most policies are better written as an `Agent`, which can send messages and plays on faulty
    links. A `Policy` plays on the broadcast or in silence. It is given the whole observation, but
    row i is private to agent i, and must not affect what any other agent does.

    Take the policy's parameters in `__init__`, and create the state of a run in `reset`. On a
    board, each run is played by a deep copy of the policy.

    Attributes:
        communication: What may cross between agents. `"broadcast"`, the default, is the problem's
            broadcast, in `info["broadcast"]`. `"none"` is nothing. `"central"` is for a reference
            that may read every row, and is not ranked.
        handles_arm_sets: Whether each agent i pulls only the arms of `problem.arm_sets[i]`. If not,
            which is the default, the policy is skipped where agents hold different arms.
        sync_period: On the broadcast, a schedule that overrides the problem's: a number of rounds,
            or `"on-demand"`. The default, None, is the problem's.
        batched: Whether `act` is given rows, each one agent of one run, from many runs at once, and
            returns an action for each. No row may depend on another, so such a policy plays under
            every fault. The default is false.
        problem: What a policy may know of the problem, such as `n_agents`, `n_arms` and `horizon`.
            It is set by `reset`.
        n_rows: How many rows `act` is given: the number of agents, times the number of runs in a
            batch. It is set by `reset`.
        channel: What has been sent so far, in its `counts` and `uploads`. It is set by `reset`.

    Examples:
        >>> import gymnasium as gym
        >>> import numpy as np
        >>> from policies import Policy
        >>> class Greedy(Policy):
        ...     def act(self, obs, info):
        ...         best_arm = info["broadcast"]["means"].argmax()
        ...         return np.full(self.problem.n_agents, best_arm)
        >>> env = gym.make("fmab_gym:FMAB-v0", means=[[1.0, 0.6], [0.0, 0.6]], noise=0)
        >>> obs, info = env.reset(seed=0)
        >>> policy = Greedy()
        >>> policy.reset(env.unwrapped.problem, seed=0)
        >>> policy.act(obs, info).tolist()
        [1, 1]
    """

    communication: ClassVar[str] = "broadcast"
    handles_arm_sets: ClassVar[bool] = False
    sync_period: Any = None
    batched: ClassVar[bool] = False

    problem: Problem
    n_rows: int
    channel: Channel

    # These are the concerns of which the user has been warned already.
    _warned: frozenset[str] = frozenset()
    # If true, it was built from a spec or a class, so no user has had a chance to set attributes.
    _is_as_built = False
    # If true, the harness plays it, and so gives it its own period and bills what it sends.
    _is_in_harness = False
    # If true, it is ranked without the policy check.
    _needs_no_check = False
    # These are the seeds of the runs that the harness gives a batched policy at once.
    _batch_seeds: Sequence[int] = ()
    # These are a vector env's problems, one for each env.
    _problems: Sequence[Problem] = ()
    # This is the run's seed, which `reset` sets.
    _seed: int

    def __init__(self) -> None:
        """Take any parameters in the constructor, and create the state of a run in `reset`."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        is_act_wrapped = hasattr(cls.act, "keeps_time")
        if not is_act_wrapped:
            cls.act = _wrap_act(cls.act)  # type: ignore[method-assign]
        if "reset" in vars(cls):
            cls.reset = _wrap_reset(cls.reset)  # type: ignore[method-assign]

    @functools.cached_property
    def params(self) -> dict[str, Any]:
        """The constructor's arguments by name, including those that were left at their defaults."""
        return constructor_arguments(self, defaults=True)

    @_wrap_reset
    def reset(self, problem: Problem, seed: int | None = None) -> None:
        """Start a run. An override must call `super().reset(problem, seed)` first.

        Args:
            problem: The env's `unwrapped.problem`, read after the env's own reset. For a vector
                env, give its `unwrapped.problems`; an override still gets one problem at a time.
            seed: The seed of the policy's draws, which by default is random. For a vector env, give
                the seed that it was reset with.

        Raises:
            FMABError: If the problem or the seed is invalid, or the env's `sync_period` or
                `upload_cost` does not fit the policy.
            MisfitError: If the policy cannot play this problem.
        """
        if not isinstance(problem, Problem):
            raise FMABError(f"reset takes env.unwrapped.problem, not {type(problem).__name__}")
        if seed is None:
            self._seed = unlisted_seed(np.random.default_rng())
        else:
            self._seed = check_seed(seed)
        if not self._is_in_harness:
            _require_env_to_fit(self, problem)

        # The user may have redefined a kernel that the class calls since its last run.
        refresh_methods(type(self))

        self.problem = problem
        self.channel = Channel(problem, self.communication, self._seed)
        self._agents_key = stream_key(self._seed, "agents")
        run_seeds = self._batch_seeds or [self._seed]
        self._batch_keys = [stream_key(run_seed, "agents") for run_seed in run_seeds]
        self.n_rows = problem.n_agents * len(run_seeds)
        self._draws_used = 0  # This counts the slots that `uniform` has used in this round.
        self._decided = 0  # This is the last round that `advance_round` has seen.
        self._copies: dict[int, Policy] = {}  # These play the envs of a vector env.

        # The last run's generator and problems must not carry over.
        vars(self).pop("rng", None)
        vars(self).pop("_problems", None)

        warn_of_concerns(self, problem, type(self).__name__)

    def act(self, obs: Observation, info: Info) -> Any:
        """Choose this round's arms. Every policy must override this.

        A caller may also pass the observation and the info of the vector env or of PettingZoo's
        view, and gets that view's actions. An override always sees what is described here.

        Args:
            obs: The observation of FMAB-v0. `counts` and `means` have shape (N, M). `last_arm`,
                `last_reward` and `time`, the rounds played, have shape (N,). A batched policy gets
                `n_rows` rows instead, which include the `broadcast_*` entries.
            info: With `communication = "broadcast"`, `info["broadcast"]` is the newest broadcast:
                its `counts` and `means` of the M arms, its `round`, and whether it is `fresh`. A
                batched policy's info is empty.

        Returns:
            An arm for each agent, or for each row of a batched policy. With reports on demand, the
            N arms are followed by N flags that say who reports, and each row has an arm and a flag.

        Raises:
            FMABError: If it is not overridden, the policy has not been reset, or the observation
                does not fit the problem of the reset.
        """
        raise FMABError(f"{type(self).__name__} must define act(self, obs, info)")

    def concerns(self, problem: Problem) -> list[str]:
        """Return the ways in which this policy does not suit a problem.

        Each is shown once, as a warning and on the board. If the policy cannot play the problem at
        all, raise `policies.MisfitError`, and a board skips it.

        Args:
            problem: The problem that the policy is about to play.

        Returns:
            A sentence for each concern. By default there are none.
        """
        return []

    def tunable(self, problem: Problem) -> dict[str, Any]:
        """Return the parameters that `evaluation.tune` searches, with their ranges.

        Args:
            problem: The problem that the policy is tuned for.

        Returns:
            For each parameter of the constructor, `(low, high)` or the flags or words to try, as in
            `{"growth": (1.01, 4), "eager": (False, True)}`. By default that is `confidence_scale`,
            which is searched if the constructor takes it.
        """
        return {"confidence_scale": CONFIDENCE_RANGE}

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """A NumPy generator that all agents share, which is seeded by `reset`.

        How much is drawn from it must not depend on any agent's private data, since that would
        shift the other agents' draws. A batched policy has none, and draws from `uniform`.
        """
        require_reset(self)
        if self.batched:
            raise FMABError("rows of many runs cannot share a generator: draw from self.uniform")
        return stream_rng(self._seed, "policy")

    def uniform(self, *shape: int) -> Floats:
        """Return each agent's, or each row's, private uniform draws for this round.

        A further call in the same round gives further draws, so call it outside any branch on
        private data.

        Args:
            *shape: The shape of one agent's draws. With none, each agent gets one number.

        Returns:
            Numbers from [0, 1), in shape `(n_rows, *shape)`.

        Raises:
            FMABError: If the policy has not been reset.

        Examples:
            >>> import numpy as np
            >>> from policies import Policy
            >>> class EpsilonGreedy(Policy):
            ...     def act(self, obs, info):
            ...         explores = self.uniform() < 0.1
            ...         random_arms = self.uniform(self.problem.n_arms).argmax(axis=1)
            ...         return np.where(explores, random_arms, obs["means"].argmax(axis=1))
        """
        round_ = require_reset(self)
        n_runs = len(self._batch_keys)
        n_slots = math.prod(shape)

        draws = np.empty((n_runs, self.problem.n_agents, n_slots))
        for run_key, run_draws in zip(self._batch_keys, draws, strict=True):
            fill_uniform(run_key, round_, self._draws_used, run_draws)
        self._draws_used += draws.shape[-1]
        return draws.reshape(self.n_rows, *shape)

    def sample(self, logits: Any) -> Ints:
        """Sample an index along the last axis of the logits, with each agent's or row's own draws.

        It draws from `uniform`, so call it outside any branch on private data.

        Args:
            logits: An array or a torch tensor of shape (n_rows, ..., choices), with the logarithms
                of the probabilities up to a constant. Minus infinity rules a choice out.

        Returns:
            The choices, in shape (n_rows, ...).

        Raises:
            FMABError: If the policy has not been reset, or the logits have the wrong shape, hold
                NaN or plus infinity, or rule every choice out.

        Examples:
            >>> from policies import Policy
            >>> class Softmax(Policy):
            ...     def act(self, obs, info):
            ...         return self.sample(obs["means"] / 0.1)
        """
        require_reset(self)
        if hasattr(logits, "detach"):  # It is a torch tensor.
            logits = logits.detach().cpu()
        logits = np.asarray(logits, float)
        if logits.ndim < 2 or len(logits) != self.n_rows:
            raise FMABError(
                f"sample takes logits of shape ({self.n_rows}, choices), with a row for each "
                f"agent, not {logits.shape}. For a yes or a no, give two logits in each row"
            )

        uniforms = self.uniform(*logits.shape[1:-1])
        return sample_from_logits(logits, uniforms)

    # This package's own subclasses override the members below. Other packages ask for them through
    # `policies.harness_api`.

    @property
    def _sees_all_agents(self) -> bool:
        """Whether it may read every agent's data, and so is not ranked."""
        return self.communication == "central"

    @property
    def _is_per_agent(self) -> bool:
        """Whether each agent acts on what has reached it, so that links may fail."""
        return self.batched

    @property
    def _may_answer(self) -> bool:
        """Whether it may name a best arm, which only an `Agent` can."""
        return False

    @property
    def _may_report(self) -> bool:
        """Whether it may report to a broadcast that is on demand."""
        return bool(self.sync_period == ON_DEMAND)

    @property
    def _defined_by(self) -> Any:
        """The object that has its `sync_period` and `handles_arm_sets`: itself, or its agent."""
        return self

    @property
    def _learned(self) -> LearnedFacts | None:
        """How it plays and was trained, if it is a learned model that a board can describe."""
        return None

    def _copy_with(self, params: dict[str, Any]) -> "Policy | None":
        """Return a copy with these arguments changed, or None to have it constructed again."""
        return None

    def _defining_values(self) -> dict[str, Any]:
        """Return the attributes by which a store recognises this policy."""
        return vars(self)


def has_been_reset(policy: Policy) -> bool:
    """Return whether `Policy.reset` has run on this policy."""
    return "_agents_key" in vars(policy)


def require_reset(policy: Policy) -> int:
    """Raise unless the policy has been reset. Return the round it last acted in, or 0 if none."""
    if not has_been_reset(policy):
        raise FMABError(
            f"{type(policy).__name__} has not been reset: call policy.reset(problem, seed), "
            "and begin an override of reset with super().reset(problem, seed)"
        )
    return policy.channel.round


def advance_round(policy: Policy) -> bool:
    """Note that the policy is acting in the current round, and return whether that round is new.

    This is for a policy that must see each round exactly once. If `act` is called twice in a round,
    such a policy repeats its actions. If a round is skipped, this function raises.
    """
    round_ = require_reset(policy)
    last_round = policy._decided
    if last_round and round_ not in (last_round, last_round + 1):
        raise FMABError(
            f"{type(policy).__name__} last acted in round {last_round} and cannot jump to "
            f"round {round_}: call act in every round, and reset before a new episode"
        )

    policy._decided = round_
    return round_ != last_round


def own_period(policy: Policy) -> Any:
    """Return the policy's `sync_period`, which overrides the problem's, or None if it has none."""
    if policy.communication != "broadcast":
        return None
    period = policy._defined_by.sync_period
    return None if period is None else checked_period(period)


def split_off_period(cls: type, params: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """Return the parameters for a class's constructor, and the period to give `set_period`.

    Every broadcast policy takes `sync_period`, whether or not its constructor does. If the
    constructor does, the parameter stays with the others and the period returned is None.
    """
    if "sync_period" in inspect.signature(cls.__init__).parameters:  # type: ignore[misc]
        return params, None
    other_params = {name: value for name, value in params.items() if name != "sync_period"}
    return other_params, params.get("sync_period")


def set_period(policy: Policy, period: Any) -> None:
    """Give a new policy the `sync_period` that its constructor does not take, unless it is None."""
    if period is None:
        return
    if policy.communication != "broadcast":
        raise FMABError(
            f"sync_period is the schedule of the broadcast, which {type(policy).__name__} does not "
            "use: leave it out"
        )

    period = checked_period(period)
    policy._given_period = period
    vars(policy._defined_by)["sync_period"] = period
    vars(policy).pop("params", None)  # The cached parameters lack the period.


def _require_env_to_fit(policy: Policy, problem: Problem) -> None:
    """Raise unless an env with this problem would carry and bill what a board does."""
    name = type(policy._defined_by).__name__
    period = own_period(policy)
    if period not in (None, problem.sync_period):
        raise FMABError(
            f"{name} has sync_period={period!r}, but it is the env that carries the broadcast: "
            "make the env with the same sync_period"
        )

    if not problem.upload_cost or policy.communication == "broadcast":
        return
    nothing_is_sent = policy.communication == "none" and not has_broadcast(problem)
    if not nothing_is_sent:
        raise FMABError(
            f"an env bills upload_cost for its own broadcast, which {name} does not use, and "
            f"cannot see what {name} sends. Its reward and total_regret would be wrong. Use "
            "evaluate or trace, or make the env without upload_cost and add the cost times "
            "policy.channel.uploads to its regret"
        )


def concerns_of(policy: Policy, problem: Problem) -> list[str]:
    """Return the policy's concerns, or raise `MisfitError` if it cannot play the problem at all."""
    _require_abilities(policy, problem)
    _require_tolerance_of_faults(policy, problem)
    return [*policy.concerns(problem), *training_mode_concerns(policy._defined_by)]


def _require_abilities(policy: Policy, problem: Problem) -> None:
    """Raise `MisfitError` if the policy or the problem lacks something that the other needs."""
    uses_broadcast = policy.communication == "broadcast"

    if problem.objective == "identify" and not policy._may_answer:
        raise MisfitError(
            "it never answers, and objective='identify' needs an Agent that calls self.answer(arm)"
        )

    lacks_broadcast = uses_broadcast and not has_broadcast(problem)
    lacks_server = policy.communication == "server" and not problem.server
    if lacks_broadcast or lacks_server:
        raise MisfitError("it needs a server, and there is none")

    if problem.arm_sets is not None and not policy._defined_by.handles_arm_sets:
        raise MisfitError("its agents must all hold every arm, as it lacks handles_arm_sets = True")

    is_on_demand = not period_of(problem)
    if uses_broadcast and is_on_demand and not policy._may_report:
        raise MisfitError("it never reports on demand: give it a sync_period of some rounds")


def _require_tolerance_of_faults(policy: Policy, problem: Problem) -> None:
    """Raise `MisfitError` if the policy needs a perfect network, and the problem has none."""
    if policy._is_per_agent:
        return

    faults = link_faults(problem, policy.communication)
    if policy.communication == "broadcast" and not problem.server:
        faults.append("server=false")
    if not faults:
        return

    if policy._sees_all_agents:
        raise MisfitError(
            f"it sees every agent at once, which is impossible with {' and '.join(faults)}"
        )
    raise MisfitError(
        "it plays the whole team on one shared broadcast, which cannot have "
        f"{' or '.join(faults)}: write it as a policies.Agent"
    )


def warn_of_concerns(
    policy: Policy, problem: Problem, label: str, quietly: bool = False, known: Collection[str] = ()
) -> list[str]:
    """Warn of each of the policy's concerns that it has not warned of yet, and return them all.

    Args:
        policy: The policy, which remembers its concerns so that its `reset` does not warn again.
        problem: The problem that it is about to play.
        label: What the warnings call the policy.
        quietly: Whether to remember the concerns without warning of them.
        known: Further concerns of which the user has been told already.

    Raises:
        MisfitError: If the policy cannot play the problem at all.
    """
    concerns = concerns_of(policy, problem)
    already_told = {*policy._warned, *known}
    for concern in concerns:
        if concern not in already_told and not quietly:
            warnings.warn(f"{label}: {concern}", SuitabilityWarning, stacklevel=3)
    policy._warned |= set(concerns)
    return concerns
