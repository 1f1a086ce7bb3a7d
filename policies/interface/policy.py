"""The interface that every policy follows."""

import copy
import functools
import inspect
import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from fmab_gym._jit.freshness import refresh_methods
from fmab_gym._utils.errors import ChannelError, FMABError, shortlist
from fmab_gym._utils.seeding import check_seed, stream_key, stream_rng, unlisted_seed
from fmab_gym.arrays import Floats, Info, Ints, Observation
from fmab_gym.envs.rows import as_rows, by_agent, is_by_agent, joined, team_actions
from fmab_gym.network.channel import Channel
from fmab_gym.options.setting import checked_period
from fmab_gym.problem.definition import ON_DEMAND, Problem, period_of
from fmab_gym.problem.faults import has_broadcast, link_faults
from policies.interface.arguments import CONFIDENCE_RANGE, RecordsArguments, constructor_arguments
from policies.interface.draws import fill_uniform, sample_from_logits
from policies.interface.learned import LearnedFacts
from policies.interface.training_mode import training_mode_concerns

NO_BROADCAST = 'only a policy with communication = "broadcast" gets the broadcast'
_FOR_TRAINING = ("agent_rewards", "final_info")  # A policy gets an env's info without these.


class SuitabilityWarning(UserWarning):
    """A policy is being run on a problem that it was not made for."""


class MisfitError(FMABError):
    """Raised by `concerns` if a policy cannot play a problem at all. A board skips that cell."""


class _NoBroadcast(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        if key.startswith("broadcast"):
            raise ChannelError(NO_BROADCAST)
        raise KeyError(key)


def _taking_several(reset: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(reset)
    def reset_for_any(self: "Policy", problem: Any, *args: Any, **kwargs: Any) -> None:
        several = problem if isinstance(problem, list) and problem else ()
        reset(self, several[0] if several else problem, *args, **kwargs)
        if several:  # the env's own list, which it keeps up to date
            self._problems = several

    return reset_for_any


class Policy(RecordsArguments):
    """Chooses an arm for every agent in each round. Subclass it and write `act`.

    Row i of the observation is private to agent i. `communication` is "broadcast", which is then
    all that crosses between agents; "none"; or "central", for an unranked reference that sees
    everything. A policy that sends messages is an `Agent`, which also describes `handles_arm_sets`
    and `sync_period`.

    With `batched`, it is given `n_rows` rows, each one agent of one run, and returns an action for
    each. No row may depend on another, so it plays under every fault.
    """

    communication: ClassVar[str] = "broadcast"
    handles_arm_sets: ClassVar[bool] = False
    sync_period: Any = None
    batched: ClassVar[bool] = False

    problem: Problem
    n_rows: int
    channel: Channel
    _warned: frozenset[str] = frozenset()
    _is_as_built = False  # no user has held it, and so none has set its attributes
    _is_in_harness = False  # The harness gives it its period, and bills what it sends.
    _needs_no_check = False
    _batch_seeds: Sequence[int] = ()  # of the runs that the harness will give it at once
    _problems: Sequence[Problem] = ()  # of a vector env
    _seed: int  # set by reset

    def __init__(self) -> None:
        """Take the policy's parameters here; make its per-run state in `reset`."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not hasattr(cls.act, "keeps_time"):
            cls.act = _keeping_time(cls.act)  # type: ignore[method-assign]
        if "reset" in vars(cls):
            cls.reset = _taking_several(cls.reset)  # type: ignore[method-assign]

    @functools.cached_property
    def params(self) -> dict[str, Any]:
        """The constructor's arguments, defaults included."""
        return constructor_arguments(self, defaults=True)

    @_taking_several
    def reset(self, problem: Problem, seed: int | None = None) -> None:
        """Start a run. An override calls `super().reset(problem, seed)` first.

        For a vector env, give its `problems` and the seed that it was reset with.
        """
        if not isinstance(problem, Problem):
            raise FMABError(f"reset takes env.unwrapped.problem, not {type(problem).__name__}")
        self._seed = unlisted_seed(np.random.default_rng()) if seed is None else check_seed(seed)
        if not self._is_in_harness:
            _require_env_to_fit(self, problem)
        refresh_methods(type(self))
        self.problem = problem
        self.channel = Channel(problem, self.communication, self._seed)
        self._agents_key = stream_key(self._seed, "agents")
        self._batch_keys = [
            stream_key(each, "agents") for each in self._batch_seeds or [self._seed]
        ]
        self.n_rows = problem.n_agents * len(self._batch_keys)
        self._draws_used, self._decided, self._copies = 0, 0, dict[int, Policy]()
        for name in ("rng", "_problems"):
            vars(self).pop(name, None)
        warn_of_concerns(self, problem, type(self).__name__)

    def act(self, obs: Observation, info: Info) -> Any:
        """Return one arm per agent."""
        raise FMABError(f"{type(self).__name__} must define act(self, obs, info)")

    def concerns(self, problem: Problem) -> list[str]:
        """Ways in which this policy does not suit `problem`. Each is shown once, as a warning."""
        return []

    def tunable(self, problem: Problem) -> dict[str, Any]:
        """What `tune` searches: for each parameter (low, high), or the flags or words to try."""
        return {"confidence_scale": CONFIDENCE_RANGE}

    @property
    def _sees_all_agents(self) -> bool:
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
    def _defined_by(self) -> Any:
        """The object that has its `sync_period` and `handles_arm_sets`."""
        return self

    @property
    def _may_report(self) -> bool:
        return bool(self.sync_period == ON_DEMAND)

    @property
    def _learned(self) -> LearnedFacts | None:
        """How it plays and was trained, if it is a learned model that a board can describe."""
        return None

    def _copy_with(self, params: dict[str, Any]) -> "Policy | None":
        """Return a copy with these arguments changed, or None to have it constructed again."""
        return None

    def _defining_values(self) -> dict[str, Any]:
        """The attributes by which a store recognises this policy."""
        return vars(self)

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """Randomness that all agents share. How much is drawn must not depend on private data."""
        require_reset(self)
        if self.batched:
            raise FMABError("rows of many runs cannot share a generator: draw from self.uniform")
        return stream_rng(self._seed, "policy")

    def uniform(self, *shape: int) -> Floats:
        """Each agent's own uniform draws for this round, of shape (N, *shape); or each row's.

        A further call in the same round gives further draws, so call it outside any branch on
        private data.
        """
        round_ = require_reset(self)
        draws = np.empty((len(self._batch_keys), self.problem.n_agents, math.prod(shape)))
        for key, of_run in zip(self._batch_keys, draws, strict=True):
            fill_uniform(key, round_, self._draws_used, of_run)
        self._draws_used += draws.shape[-1]
        return draws.reshape(self.n_rows, *shape)

    def sample(self, logits: Any) -> Ints:
        """Sample an index along the last axis of the logits, with each agent's or row's own draws.

        Like `uniform`, call it outside any branch on private data.

        Args:
            logits: an array or a torch tensor of shape (n_rows, ..., choices), with the logarithms
                of the probabilities up to a constant. Minus infinity rules a choice out.

        Returns:
            The choices, in shape (n_rows, ...).
        """
        require_reset(self)
        if hasattr(logits, "detach"):
            logits = logits.detach().cpu()
        logits = np.asarray(logits, float)
        if logits.ndim < 2 or len(logits) != self.n_rows:
            raise FMABError(
                f"sample takes logits of shape ({self.n_rows}, choices), with a row for each "
                f"agent, not {logits.shape}. For a yes or a no, give two logits in each row"
            )
        return sample_from_logits(logits, self.uniform(*logits.shape[1:-1]))


def _require_env_to_fit(policy: Policy, problem: Problem) -> None:
    """Raise unless an env with this problem would carry and bill what a board does."""
    name = type(policy._defined_by).__name__
    if own_period(policy) not in (None, problem.sync_period):
        raise FMABError(
            f"{name} has sync_period={own_period(policy)!r}, and the env carries "
            "the broadcast: make the env with the same"
        )
    if not problem.upload_cost or policy.communication == "broadcast":
        return
    if has_broadcast(problem) or policy.communication != "none":
        raise FMABError(
            f"an env bills upload_cost for its own broadcast, which {name} does not use, and "
            f"cannot see what {name} sends. Its reward and total_regret would be wrong. Use "
            "evaluate or trace, or make the env without upload_cost and add the cost times "
            "policy.channel.uploads to its regret"
        )


def _keeping_time(act: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `act` so that it plays in any view, and the channel and `uniform` know the round."""

    @functools.wraps(act)
    def timed_act(self: Policy, obs: Any, info: Any) -> Any:
        last_round = require_reset(self)
        if is_by_agent(obs):
            return by_agent(timed_act(self, *joined(obs, info)), self.problem)
        if "agent_rewards" in info:  # The training signal can tell of the true means.
            info = {key: info[key] for key in info if key not in _FOR_TRAINING}
        shape = _shape_of_agents(self, obs)
        if len(shape) > 1 and not self._batch_seeds:
            return np.array([_act_in_env(self, env, obs, info) for env in range(shape[0])])
        if (round_ := int(obs["time"].flat[0]) + 1) != last_round:
            self._draws_used = 0
            self.channel.begin_round(round_)
        if self.communication != "broadcast":
            obs, info = without_broadcast(obs), without_broadcast(info)
        if self.batched and shape:
            return team_actions(act(self, as_rows(obs, info), {}), shape, self.problem)
        return act(self, obs, info)

    timed_act.__dict__["keeps_time"] = True
    return timed_act


def _shape_of_agents(policy: Policy, obs: Any) -> tuple[int, ...]:
    """(N,) or (envs, N); or nothing for a batched policy's rows."""
    wanted = policy.problem.n_agents, policy.problem.n_arms
    if not (isinstance(obs, Mapping) and "counts" in obs and "time" in obs):
        given = f"the keys {shortlist(obs, 3)}" if isinstance(obs, Mapping) else type(obs).__name__
    elif policy.batched and np.shape(obs["time"]) == (policy.n_rows, 1) and obs["counts"].ndim == 2:
        return ()
    elif (shape := np.shape(obs["counts"]))[-2:] == wanted and len(shape) <= 3:
        return shape[:-1]
    else:
        given = f"counts of shape {shape}"
    raise FMABError(
        f"{type(policy).__name__}.act takes the observations of all agents, from FMAB-v0 or its "
        f"vector or PettingZoo view, with {wanted[0]} agents and {wanted[1]} arms as at its reset, "
        f"but got {given}"
    )


def _act_in_env(policy: Policy, env: int, obs: Observation, info: Info) -> Any:
    """Each env of a vector env has a copy of the policy, which is reset when the env is."""
    problem, own, copies = policy.problem, _of_env(obs, env), policy._copies
    if not policy._problems and (problem.arm_sets is not None or not problem.graph.is_complete):
        raise FMABError("each env may have its own graph or arms: reset with the env's `problems`")
    if env not in copies:
        copies[env] = copy.deepcopy(policy, {id(copies): {}, id(policy._problems): ()})
        copies[env].reset(
            policy._problems[env] if policy._problems else problem, policy._seed + env
        )
    elif own["time"][0] == 0 and copies[env].channel.round:
        seed = unlisted_seed(stream_rng(copies[env]._seed, "next episode"))
        copies[env].reset(policy._problems[env] if policy._problems else problem, seed)
    if own["time"][0] == problem.horizon:  # the env will ignore it, and reset
        return np.zeros(problem.n_agents * (1 if period_of(problem) else 2), np.int64)
    return copies[env].act(own, _of_env(info, env))


def _of_env(values: Mapping[str, Any], env: int) -> dict[str, Any]:
    """Return one env's part of a vector env's observation or info."""
    return {
        key: _of_env(each, env) if isinstance(each, Mapping) else each[env]
        for key, each in values.items()
        if not key.startswith("_")
    }


def without_broadcast(values: dict[str, Any]) -> dict[str, Any]:
    return _NoBroadcast({k: v for k, v in values.items() if not k.startswith("broadcast")})


def require_reset(policy: Policy) -> int:
    """The round that the policy last acted in, or 0 just after a reset."""
    if "_agents_key" not in vars(policy):
        raise FMABError(
            f"{type(policy).__name__} has not been reset: call policy.reset(problem, seed), "
            "and begin an override of reset with super().reset(problem, seed)"
        )
    return policy.channel.round


def is_new_round(policy: Policy) -> bool:
    """For a policy that must see every round once: false if it has acted in this one already."""
    round_, last = require_reset(policy), policy._decided
    if last and round_ not in (last, last + 1):
        raise FMABError(
            f"{type(policy).__name__} last acted in round {last} and cannot jump to "
            f"round {round_}: call act in every round, and reset before a new episode"
        )
    policy._decided = round_
    return round_ != last


def own_period(policy: Policy) -> Any:
    """The `sync_period` that beats the problem's, if any."""
    period = policy._defined_by.sync_period if policy.communication == "broadcast" else None
    return None if period is None else checked_period(period)


def without_period(cls: type, params: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """Every broadcast policy takes `sync_period`, whether or not its constructor does."""
    if "sync_period" in inspect.signature(cls.__init__).parameters:  # type: ignore[misc]
        return params, None
    return {k: v for k, v in params.items() if k != "sync_period"}, params.get("sync_period")


def given_period(policy: Policy, period: Any) -> Policy:
    if period is not None:
        if policy.communication != "broadcast":
            raise FMABError(
                f"sync_period is the broadcast's, which {type(policy).__name__} does not use"
            )
        policy._given_period = vars(policy._defined_by)["sync_period"] = checked_period(period)
        vars(policy).pop("params", None)
    return policy


def concerns_of(policy: Policy, problem: Problem) -> list[str]:
    """The policy's concerns, or a `MisfitError` if it cannot play the problem at all."""
    if problem.objective == "identify" and not policy._may_answer:
        raise MisfitError(
            "it never answers, and objective='identify' needs an Agent that calls self.answer(arm)"
        )
    needs = {"broadcast": has_broadcast(problem), "server": problem.server}
    if not needs.get(policy.communication, True):
        raise MisfitError("it needs a server, and there is none")
    if problem.arm_sets is not None and not policy._defined_by.handles_arm_sets:
        raise MisfitError("its agents must all hold every arm, as it lacks handles_arm_sets = True")
    if policy.communication == "broadcast" and not (period_of(problem) or policy._may_report):
        raise MisfitError("it never reports on demand: give it a sync_period of some rounds")
    faults = [] if policy._is_per_agent else link_faults(problem, policy.communication)
    if policy.communication == "broadcast" and not (problem.server or policy._is_per_agent):
        faults.append("server=false")
    if faults and policy._sees_all_agents:
        raise MisfitError(
            f"it sees every agent at once, which nobody can with {' and '.join(faults)}"
        )
    if faults:
        raise MisfitError(
            "it plays the whole team on one shared broadcast, which cannot have "
            f"{' or '.join(faults)}: write it as a policies.Agent"
        )
    return [*policy.concerns(problem), *training_mode_concerns(policy._defined_by)]


def warn_of_concerns(
    policy: Policy, problem: Problem, label: str, quietly: bool = False, known: Collection[str] = ()
) -> list[str]:
    """Warn once of each concern, unless it is `known` already."""
    concerns = concerns_of(policy, problem)
    for concern in concerns:
        if concern not in {*policy._warned, *known} and not quietly:
            warnings.warn(f"{label}: {concern}", SuitabilityWarning, stacklevel=3)
    policy._warned |= set(concerns)
    return concerns
