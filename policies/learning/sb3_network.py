"""Running the network of any Stable-Baselines3 model on rows, to get its scores of the choices.

`SB3Network` hides the differences between kinds of network: `ArmPolicy`, a Q-network, a recurrent
actor and any other actor. It stops at the scores, and does not call the model's `predict`, so that
the adapter can mask arms and sample with a run's own draws.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from fmab_gym.arrays import Floats, Ints, Observation
from fmab_gym.envs.normalisation import Normalisation, as_parts
from policies.learning.network import ArmPolicy

_N_PROBE_ROWS = 8  # `actor_reads_truth` tries this many random observations.


class Scores(NamedTuple):
    """A network's outputs, with a row for each agent.

    Attributes:
        arms: Each arm's logit or, for a DQN, its value.
        reporting: On demand, the logit of a report, and otherwise None. `ArmPolicy` gives one for
            each arm, and any other network gives one for the row.
    """

    arms: Floats
    reporting: Floats | None


class SB3Network:
    """A model's network and its normalisation. The caller keeps a run's recurrent state.

    Attributes:
        module: The torch network.
        normalisation: A fixed copy of VecNormalize's statistics, or None if there are none.
        space: The observation space that the network was built for.
        is_dqn: Whether it gives values of actions, and so has no distribution to sample.
        is_recurrent: Whether its actor has an LSTM.
        scores_any_arms: Whether it is an `ArmPolicy`, which takes any number of arms.
        masks_arms: Whether it kept to an agent's arm set in training, as `ArmPolicy` and
            MaskablePPO do. Any other network chose among all arms, and its env replaced those
            outside the set.
    """

    def __init__(self, module: Any, normalisation: Normalisation | None) -> None:
        self.module = module
        self.normalisation = normalisation.snapshot() if normalisation else None
        self.space = module.observation_space
        self.is_dqn = hasattr(module, "q_net") or hasattr(module, "quantile_net")
        self.is_recurrent = hasattr(module, "lstm_actor")
        self.scores_any_arms = isinstance(module, ArmPolicy)
        is_maskable = hasattr(getattr(module, "action_dist", None), "apply_masking")
        self.masks_arms = self.scores_any_arms or is_maskable

    def inputs(self, parts: Observation) -> Any:
        """Return a view's observations as the batch that the network takes.

        This picks the parts that the network's space has, gives them its shapes and types, and
        normalises them.
        """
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
        # The first axis has the LSTM's hidden state and its cell state.
        return torch.zeros(2, lstm.num_layers, n_rows, lstm.hidden_size).double()

    def scores(self, inputs: Any, has_reports: bool, memory: Any, memory_rows: Ints) -> Scores:
        """Return the scores for a batch, and advance a recurrent network's memory.

        Args:
            inputs: A batch from the method `inputs`.
            has_reports: Whether the model's action includes whether to report.
            memory: The recurrent state from `new_memory`, which is updated in place.
            memory_rows: For each row of the batch, the row of `memory` that belongs to it.
        """
        module = self.module
        if self.scores_any_arms:
            parts = {key: torch.as_tensor(part).double() for key, part in as_parts(inputs).items()}
            outputs = module.scores(parts)
            reporting = outputs[..., 1].numpy() if has_reports else None
            return Scores(outputs[..., 0].numpy(), reporting)

        tensors, _ = module.obs_to_tensor(inputs)
        if hasattr(module, "q_net"):
            return Scores(module.q_net(tensors).numpy(), reporting=None)
        if hasattr(module, "quantile_net"):
            return Scores(module.quantile_net(tensors).mean(dim=1).numpy(), reporting=None)

        if self.is_recurrent:
            state = tuple(memory[:, :, memory_rows])
            episode_starts = torch.zeros(len(memory_rows))  # `new_memory` does the resetting.
            distribution, next_state = module.get_distribution(tensors, state, episode_starts)
            memory[:, :, memory_rows] = torch.stack(next_state)
        else:
            distribution = module.get_distribution(tensors)
        return _scores_of(distribution, has_reports)

    def actor_reads_truth(self, has_reports: bool) -> bool:
        """Return whether the scores change with `truth`, which only a critic should read."""
        if self.scores_any_arms or "truth" not in getattr(self.space, "spaces", ()):
            return False

        def arm_scores(parts: Observation) -> Floats:
            memory = self.new_memory(_N_PROBE_ROWS)
            memory_rows = np.arange(_N_PROBE_ROWS)
            return self.scores(self.inputs(parts), has_reports, memory, memory_rows).arms

        rng = np.random.default_rng(0)
        informed = {key: rng.random((_N_PROBE_ROWS, *box.shape)) for key, box in self.space.items()}
        blind = informed | {"truth": np.zeros_like(informed["truth"])}
        return not np.allclose(arm_scores(informed), arm_scores(blind))


def _scores_of(distribution: Any, has_reports: bool) -> Scores:
    """Return the logits of a distribution over one agent's action, or over a whole team's."""
    # An action with several parts has a list of categoricals. MaskablePPO calls that list
    # `distributions`, and the other algorithms call it `distribution`.
    categoricals = getattr(distribution, "distributions", None) or distribution.distribution
    if not isinstance(categoricals, list):
        categoricals = [categoricals]
    logits = [categorical.logits for categorical in categoricals]

    # On demand, all the agents' arms come before all their reports.
    n_agents = len(logits) // 2 if has_reports else len(logits)
    arm_logits = torch.stack(logits[:n_agents], dim=1).flatten(0, 1).numpy()
    if not has_reports:
        return Scores(arm_logits, reporting=None)

    # The logit of a report is the difference between the logits of its two choices.
    silence_and_report = torch.stack(logits[n_agents:], dim=1).flatten(0, 1)
    return Scores(arm_logits, reporting=silence_and_report.diff().numpy())
