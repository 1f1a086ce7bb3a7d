"""The recipe of `fmab train`: PPO on `ArmPolicy`, with growing holds and reports on demand.

`task.py` draws the episodes. A slot's reward is minus its regret and the cost of its uploads, with
no discount, so a return is minus the total regret that a board ranks.
"""

import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fmab_gym
from fmab_gym._utils.atomic import write_atomically
from fmab_gym._utils.lazy import require_extra
from fmab_gym.arrays import Floats
from fmab_gym.envs.features import GROWING, LOG_COST
from fmab_gym.envs.training_record import RECORD
from policies.learning.task import Task
from policies.learning.weights import GROWING_HOLD, Weights, save_weights

# This comes before the imports that need the extra, so that the error says what to install.
require_extra("sb3", "stable_baselines3")

import torch  # noqa: E402
from stable_baselines3 import PPO  # noqa: E402
from stable_baselines3.common.callbacks import BaseCallback  # noqa: E402

from policies.learning.network import ArmPolicy  # noqa: E402

_N_SLOTS = 512
_STEPS_PER_UPDATE = 32
_N_MINIBATCHES = 16
_LEARNING_RATE = 4e-3  # It falls to 0 by the end of the training.

# The entropy bonus falls to 0 by this share of the steps. Under the bonus a policy explores by
# chance, which it cannot do on a board, where it takes its best-scored action.
_ENTROPY_BONUS = 0.005
_SHARE_WITH_BONUS = 0.6

_MOST_CURVE_POINTS = 100


class _StepTotals(NamedTuple):
    """The sums over all slots in one step of the training.

    Attributes:
        total_regret: Minus the sum of the rewards.
        n_episodes_ended: The number of slots whose episodes ended.
    """

    total_regret: float
    n_episodes_ended: int


class _RecipeCallback(BaseCallback):
    """Reports progress, collects the learning curve, and adjusts PPO before each update."""

    def __init__(self, total_steps: int, report_progress: Callable[[int], None]) -> None:
        super().__init__()
        self._total_steps = total_steps
        self._report_progress = report_progress
        self.step_totals: list[_StepTotals] = []

    def _on_step(self) -> bool:
        """Record the step that the envs have just taken, and return True to go on training."""
        total_regret = -float(self.locals["rewards"].sum())
        n_episodes_ended = int(self.locals["dones"].sum())
        self.step_totals.append(_StepTotals(total_regret, n_episodes_ended))
        self._report_progress(self.training_env.num_envs)
        return True

    def _on_rollout_end(self) -> None:
        """Lower the entropy bonus, and rescale the advantages, for the coming update."""
        model: Any = self.model
        bonus_left = 1 - self.num_timesteps / (_SHARE_WITH_BONUS * self._total_steps)
        model.ent_coef = _ENTROPY_BONUS * max(0.0, bonus_left)

        # Episodes with dear uploads have larger losses, and would drown out the others. So each
        # advantage is divided by sqrt(1 + c), with c taken from arm 0's feature log(c) / 3.
        rollout = model.rollout_buffer
        cost = np.exp(3 * rollout.observations["arms"][:, :, 0, LOG_COST])
        rollout.advantages /= np.sqrt(1 + cost)


def train(
    task: Task, steps: int, seed: int, report_progress: Callable[[int], None]
) -> tuple[PPO, Floats]:
    """Train a model on the task.

    Args:
        task: What draws each episode's options.
        steps: The number of steps to train for, counted over all slots.
        seed: The seed of the network, of its samples and of the episodes.
        report_progress: A function that is called with the number of steps that were just taken.

    Returns:
        The model, and its learning curve. Each row of the curve has a number of steps, and an
        agent's mean total regret in an episode at that point.
    """
    n_envs = max(1, _N_SLOTS // task.slots_per_env)
    env = fmab_gym.sb3_vec_env(
        n_envs, hold=GROWING, critic_truth=True, signal="regret", options=task
    )
    callback = _RecipeCallback(steps, report_progress)

    # With several threads, the result would depend on the number of cores.
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        model = PPO(
            ArmPolicy,
            env,
            learning_rate=lambda share_left: _LEARNING_RATE * max(0.0, share_left),
            n_steps=_STEPS_PER_UPDATE,
            batch_size=env.num_envs * _STEPS_PER_UPDATE // _N_MINIBATCHES,
            n_epochs=1,
            gamma=1,
            gae_lambda=0.8,
            vf_coef=0.001,  # It is small, so the critic's gradient does not decide the clipping.
            seed=seed,
            device="cpu",
        )
        model.learn(steps, callback=callback)
    finally:
        torch.set_num_threads(n_threads)
    return model, _learning_curve(callback.step_totals, env.num_envs)


def _learning_curve(step_totals: Sequence[_StepTotals], n_slots: int) -> Floats:
    """Return rows of (steps so far, total regret for each episode), each over some whole updates.

    A row in which no episode ended has NaN for the regret.
    """
    n_steps = len(step_totals)
    updates_per_point = math.ceil(n_steps / _STEPS_PER_UPDATE / _MOST_CURVE_POINTS)
    steps_per_point = _STEPS_PER_UPDATE * updates_per_point
    starts = np.arange(0, n_steps, steps_per_point)
    ends = np.minimum(starts + steps_per_point, n_steps)

    total_regrets, episode_counts = np.add.reduceat(step_totals, starts).T
    mean_regrets = total_regrets / np.where(episode_counts > 0, episode_counts, np.nan)
    return np.column_stack([ends * n_slots, mean_regrets])


def save_model(model: PPO, task: Task, path: Path, provenance: dict[str, Any]) -> None:
    """Write Stable-Baselines3's own zip if the name ends in .zip, and otherwise plain weights.

    Only the plain weights hold the provenance, to which this adds the periods and the horizons.
    """
    if path.suffix == ".zip":
        buffer = io.BytesIO()
        model.save(buffer)
        write_atomically(path, buffer.getvalue())
        return

    assert isinstance(model.policy, ArmPolicy)
    settings = getattr(model, RECORD).settings
    timing = {"sync_periods": settings["sync_periods"], "horizons": settings["horizons"]}
    weights = Weights(
        layers=model.policy.actor.layers(),
        hold=GROWING_HOLD,
        provenance=provenance | timing,
        sync_period=task.sync_period,
        made_for=task.made_for,
    )
    save_weights(path, weights)
