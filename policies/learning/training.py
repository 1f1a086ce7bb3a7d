"""`fmab train`'s recipe: the arm network, with growing holds and reports on demand, by PPO.

A team that moves together is one agent whose noise is sigma / sqrt(N), so training runs on that
one-agent problem, which is N times cheaper and has no credit to assign between agents. Faults
pull a team apart, so with them all N agents are played. Rewards are in units of that noise.
"""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fmab_gym
from fmab_gym._utils.atomic import write_atomically
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.lazy import require_extra
from fmab_gym._utils.seeding import unlisted_seed
from fmab_gym.arrays import Floats
from fmab_gym.envs.features import GROWING, LEAST_COST, LOG_COST, facts_of
from fmab_gym.envs.training_record import RECORD
from fmab_gym.options.setting import Setting, options_like
from fmab_gym.problem.definition import ON_DEMAND, Problem, optional_fields
from fmab_gym.problem.faults import by_agent
from fmab_gym.problem.noise import is_heavy_tailed
from policies.learning.weights import Weights, save_weights

require_extra("sb3", "stable_baselines3")

import torch  # noqa: E402
from stable_baselines3 import PPO  # noqa: E402
from stable_baselines3.common.callbacks import BaseCallback  # noqa: E402

from policies.learning.network import ArmPolicy  # noqa: E402

HORIZONS, DEVIATIONS, LARGEST_COST = (1000, 30_000), (0.15, 5), 30
_SLOTS, _STEPS_PER_UPDATE = 512, 32
# The bonus ends early: under it a policy explores by chance, which its argmax then cannot.
_ENTROPY_BONUS, _SHARE_WITH_BONUS = 0.005, 0.6


class Task:
    """Each episode's options. What is not `given` is drawn, the means too unless `has_means`."""

    def __init__(
        self, settings: Sequence[Setting], given: Mapping[str, Any], has_means: bool
    ) -> None:
        self.settings, self.given, self.has_means = settings, given, has_means
        problems = [setting.problem for setting in settings]
        self.problem, self.is_team = problems[0], any(map(_needs_a_team, problems))
        if len({(each.n_arms, each.n_agents * self.is_team) for each in problems}) > 1:
            raise FMABError(
                "the training scenarios need the same size: give --n-arms and --n-agents"
            )
        if any(each.alpha or not each.noise or each.arm_sets is not None for each in problems):
            raise FMABError("training is for the global objective, all arms and a noise above 0")
        if any(
            each.server and (each.link_failure or not each.graph.is_complete) for each in problems
        ):
            raise FMABError("reports go to the server and ignore the graph: add --no-server")
        if not has_means and self.problem.distribution == "bernoulli":
            raise FMABError("to train on Bernoulli rewards, give a --scenario, --means or --data")
        self.sync_period = self.problem.sync_period if "sync_period" in given else ON_DEMAND
        self.slots_per_env = self.problem.n_agents if self.is_team else 1

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        setting = self.settings[int(rng.integers(len(self.settings)))]
        problem, unit = setting.problem, facts_of(setting.problem).unit
        options: dict[str, Any] = {"warm_start": problem.warm_start}
        if self.has_means:
            instance = setting.instance(unlisted_seed(rng))
            problem, means = instance.problem, instance.segments / unit
        else:
            shape = problem.changes + 1, 1, problem.n_arms
            spread = (
                rng.normal(size=shape) if rng.random() < 0.5 else rng.uniform(-1, 1, shape) * 3**0.5
            )
            means = _log_uniform(rng, *DEVIATIONS) * spread
        if self.is_team:
            means = np.broadcast_to(means, (len(means), problem.n_agents, problem.n_arms))
            options = options_like(problem) | {"noise": by_agent(problem, "noise") / unit}
            options["distribution"] = options["distribution"].replace("bernoulli", "gaussian")
            options["change_rounds"] = self.given.get("change_rounds")
        cost = LEAST_COST if rng.random() < 0.25 else _log_uniform(rng, LEAST_COST, LARGEST_COST)
        has_horizon = self.given.keys() & {"horizon", "change_rounds"}
        return options | {
            "means": means if self.is_team else means.mean(axis=1),
            "horizon": problem.horizon if has_horizon else round(_log_uniform(rng, *HORIZONS)),
            "upload_cost": facts_of(problem).cost if "upload_cost" in self.given else cost,
            "sync_period": self.sync_period,
        }

    @property
    def made_for(self) -> tuple[str, ...]:
        problem = self.problem
        met = {"liars": problem.liars, "changes": problem.changes, "activity": problem.activity < 1}
        met["heavy tails"] = is_heavy_tailed(problem.distribution)
        return tuple(name for name in met if met[name])


def _needs_a_team(problem: Problem) -> bool:
    faults = optional_fields(problem).keys() - {"upload_cost"}
    return bool(faults) or is_heavy_tailed(problem.distribution)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


class _Schedule(BaseCallback):
    """Reports progress, notes the losses, and sets what changes between updates."""

    def __init__(self, steps: int, advance: Callable[[int], None]) -> None:
        super().__init__()
        self.steps, self.advance = steps, advance
        self.losses: list[tuple[float, int]] = []  # a step's, and the episodes that it ended

    def _on_step(self) -> bool:
        self.losses.append((-float(self.locals["rewards"].sum()), int(self.locals["dones"].sum())))
        self.advance(self.training_env.num_envs)
        return True

    def _on_rollout_end(self) -> None:
        model: Any = self.model
        left = 1 - self.num_timesteps / (_SHARE_WITH_BONUS * self.steps)
        model.ent_coef = _ENTROPY_BONUS * max(0.0, left)
        # Episodes with dear uploads have larger losses, and would drown out the others.
        cost = np.exp(3 * model.rollout_buffer.observations["arms"][:, :, 0, LOG_COST])
        model.rollout_buffer.advantages /= np.sqrt(1 + cost)


def train(task: Task, steps: int, seed: int, advance: Callable[[int], None]) -> tuple[PPO, Floats]:
    """Return the model, and rows of (step, an agent's mean total regret in an episode)."""
    n_envs = max(1, _SLOTS // task.slots_per_env)
    env = fmab_gym.sb3_vec_env(
        n_envs, hold=GROWING, critic_truth=True, signal="regret", options=task
    )
    schedule = _Schedule(steps, advance)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # results would otherwise depend on the number of cores
    try:
        model = PPO(
            ArmPolicy,
            env,
            learning_rate=lambda remaining: 4e-3 * max(0.0, remaining),
            n_steps=_STEPS_PER_UPDATE,
            batch_size=env.num_envs * _STEPS_PER_UPDATE // 16,
            n_epochs=1,
            gamma=1,
            gae_lambda=0.8,
            vf_coef=0.001,  # so that the critic's gradient does not decide the clipping
            seed=seed,
            device="cpu",
        )
        model.learn(steps, callback=schedule)
    finally:
        torch.set_num_threads(threads)
    losses = schedule.losses
    size = _STEPS_PER_UPDATE * math.ceil(len(losses) / _STEPS_PER_UPDATE / 100)
    totals = np.add.reduceat(losses, starts := np.arange(0, len(losses), size))
    played = np.minimum(starts + size, len(losses)) * env.num_envs
    return model, np.column_stack(
        [played, totals[:, 0] / np.where(totals[:, 1], totals[:, 1], np.nan)]
    )


def save_model(model: PPO, task: Task, path: Path, provenance: dict[str, Any]) -> None:
    """Write SB3's own zip if the name ends in .zip, and plain weights otherwise."""
    if path.suffix == ".zip":
        model.save(buffer := io.BytesIO())
        write_atomically(path, buffer.getvalue())
        return
    assert isinstance(model.policy, ArmPolicy)
    layers = model.policy.actor.layers()
    settings = getattr(model, RECORD).settings
    provenance = provenance | {key: settings[key] for key in ("sync_periods", "horizons")}
    save_weights(path, Weights(layers, 0, provenance, task.sync_period, task.made_for))
