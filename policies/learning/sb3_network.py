"""Running the network of any Stable-Baselines3 model on rows, for its scores of the choices."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from fmab_gym.arrays import Floats, Ints, Observation
from fmab_gym.envs.normalisation import Normalisation, as_parts
from policies.learning.network import ArmPolicy


class Scores(NamedTuple):
    """A network's outputs, with a row for each agent."""

    arms: Floats  # These are logits or, for a DQN, values.
    # On demand this is the logit of a report: one for each arm from ArmPolicy, and otherwise one.
    reporting: Floats | None


class SB3Network:
    """A model's network and its normalisation. A run's recurrent state is kept by the caller."""

    def __init__(self, module: Any, normalisation: Normalisation | None) -> None:
        self.module = module
        self.normalisation = normalisation and normalisation.snapshot()
        self.space = module.observation_space
        self.is_dqn = hasattr(module, "q_net") or hasattr(module, "quantile_net")
        self.is_recurrent = hasattr(module, "lstm_actor")
        self.scores_any_arms = isinstance(module, ArmPolicy)
        # ArmPolicy and MaskablePPO keep to an agent's arm set. Any other network chose among all
        # arms in training, and its env replaced those outside the set.
        self.masks_arms = self.scores_any_arms or hasattr(
            getattr(module, "action_dist", None), "apply_masking"
        )

    def inputs(self, parts: Observation) -> Any:
        """Return a view's observations as the batch that the network takes."""
        is_dict = isinstance(self.space, spaces.Dict)
        boxes = self.space.spaces if is_dict else {"arms": self.space}
        batch = {}
        for key, box in boxes.items():
            shape = box.shape
            if self.scores_any_arms:  # The number of arms may differ from the training's.
                shape = parts[key].shape[-len(shape) :]
            batch[key] = parts[key].reshape(-1, *shape).astype(box.dtype)
        if self.normalisation:
            batch = self.normalisation.apply(batch)
        return batch if is_dict else batch["arms"]

    def new_memory(self, n_rows: int) -> Any:
        """Return the recurrent state with which that many rows begin, or None if there is none."""
        if not self.is_recurrent:
            return None
        lstm = self.module.lstm_actor
        return torch.zeros(2, lstm.num_layers, n_rows, lstm.hidden_size).double()

    def scores(self, inputs: Any, reports: bool, memory: Any, rows: Ints) -> Scores:
        """Return the scores for a batch, and update these rows of a recurrent network's memory."""
        module = self.module
        if self.scores_any_arms:
            parts = {key: torch.as_tensor(part).double() for key, part in as_parts(inputs).items()}
            outputs = module.scores(parts)
            return Scores(outputs[..., 0].numpy(), outputs[..., 1].numpy() if reports else None)
        tensors, _ = module.obs_to_tensor(inputs)
        if hasattr(module, "q_net"):
            return Scores(module.q_net(tensors).numpy(), None)
        if hasattr(module, "quantile_net"):
            return Scores(module.quantile_net(tensors).mean(dim=1).numpy(), None)
        if self.is_recurrent:
            state = tuple(memory[:, :, rows])
            choice, state = module.get_distribution(tensors, state, torch.zeros(len(rows)))
            memory[:, :, rows] = torch.stack(state)
        else:
            choice = module.get_distribution(tensors)
        return _scores_of(choice, reports)

    def actor_reads_truth(self, reports: bool) -> bool:
        """Return whether the scores change with `truth`, which only a critic should read."""
        if self.scores_any_arms or "truth" not in getattr(self.space, "spaces", ()):
            return False
        rng = np.random.default_rng(0)
        rows = np.arange(8)
        informed = {key: rng.random((len(rows), *box.shape)) for key, box in self.space.items()}
        blind = informed | {"truth": np.zeros_like(informed["truth"])}
        with_truth, without_truth = (
            self.scores(self.inputs(parts), reports, self.new_memory(len(rows)), rows).arms
            for parts in (informed, blind)
        )
        return not np.allclose(with_truth, without_truth)


def _scores_of(choice: Any, reports: bool) -> Scores:
    """Return the logits of a distribution over one agent's action, or over a whole team's."""
    # A masked distribution has its parts under the first name.
    parts = getattr(choice, "distributions", None) or choice.distribution
    logits = [part.logits for part in parts] if isinstance(parts, list) else [parts.logits]
    # On demand, all the agents' arms come before all their reports.
    n_agents = len(logits) // 2 if reports else len(logits)
    arms = torch.stack(logits[:n_agents], 1).flatten(0, 1).numpy()
    if not reports:
        return Scores(arms, None)
    silence_and_report = torch.stack(logits[n_agents:], 1).flatten(0, 1)
    return Scores(arms, silence_and_report.diff().numpy())
