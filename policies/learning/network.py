"""A Stable-Baselines3 policy that treats arms alike, and so works for any number of them."""

from typing import Any, Self

import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn.functional import logsigmoid, softplus

from fmab_gym._utils.errors import FMABError
from fmab_gym.envs.features import LEADS, LOG_COST, LOG_ROUNDS_LEFT
from fmab_gym.envs.normalisation import as_parts
from policies.learning.weights import Layers

WIDTH = 32
_NEVER = -1e9  # the score of an arm that is not held


class ArmScorer(nn.Module):
    """Numbers for each arm, from that arm's features and the mean of all arms' hidden units."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(n_inputs, WIDTH)
        self.second = nn.Linear(WIDTH, WIDTH, bias=False)
        self.context = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, n_outputs, bias=False)
        gains = {self.first: 2**0.5, self.second: 1, self.context: 1, self.head: 0.03}
        for layer, gain in gains.items():
            nn.init.normal_(layer.weight, 0, gain / layer.in_features**0.5)
        nn.init.zeros_(self.first.bias)
        nn.init.zeros_(self.context.bias)

    def forward(self, arms: Tensor, held: Tensor | None) -> Tensor:
        hidden = torch.relu(self.first(arms))
        if held is None:
            pooled = hidden.mean(-2, keepdim=True)
        else:
            pooled = (held / held.sum(-1, keepdim=True)).unsqueeze(-2) @ hidden
        outputs: Tensor = self.head(torch.relu(self.second(hidden) + self.context(pooled)))
        return outputs

    def layers(self) -> Layers:
        first, context = self.first, self.context
        tensors = (
            first.weight.T,
            first.bias,
            self.second.weight.T,
            context.weight.T,
            context.bias,
            self.head.weight,
        )
        return Layers(*(tensor.detach().double().contiguous().numpy() for tensor in tensors))


class ArmDistribution(Distribution):
    """The distribution of an arm or, on demand, of an arm and whether to report after it.

    The chance of a report depends on the arm, so the two are not independent. On demand,
    `distribution` is over each arm without a report and then with one.
    """

    distribution: Any

    def __init__(self, scores: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.proba_distribution(scores)

    def proba_distribution(self, scores: Tensor) -> Self:
        """Take `ArmPolicy.scores`, of shape (rows, arms, 1), or (rows, arms, 2) on demand."""
        self._scores = scores
        self._reports = scores.shape[-1] > 1
        logits = scores[..., 0]
        if self._reports:
            signed = torch.stack([-scores[..., 1], scores[..., 1]], -1)
            logits = (logits.unsqueeze(-1) + logsigmoid(signed)).flatten(-2)
        self.distribution = Categorical(logits=logits, validate_args=False)
        return self

    def proba_distribution_net(self, *args: Any, **kwargs: Any) -> nn.Module:
        """Return a layer that does nothing, since `ArmPolicy` has its own last layer."""
        return nn.Identity()

    def sample(self) -> Tensor:
        chosen: Tensor = self.distribution.sample()
        return torch.stack([chosen // 2, chosen % 2], -1) if self._reports else chosen

    def mode(self) -> Tensor:
        """Return the likeliest arm and, on demand, the likelier choice of a report after it."""
        arms = self._scores[..., 0].argmax(-1)
        if not self._reports:
            return arms
        reports = self._scores[torch.arange(len(arms)), arms, 1] > 0
        return torch.stack([arms, reports.long()], -1)

    def log_prob(self, actions: Tensor) -> Tensor:
        chosen = 2 * actions[:, 0] + actions[:, 1] if self._reports else actions
        log_chances: Tensor = self.distribution.log_prob(chosen.long())
        return log_chances

    def entropy(self) -> Tensor:
        entropy: Tensor = self.distribution.entropy()
        return entropy

    def actions_from_params(self, scores: Tensor, deterministic: bool = False) -> Tensor:
        return self.proba_distribution(scores).get_actions(deterministic)

    def log_prob_from_params(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(scores)
        return actions, self.log_prob(actions)


class _NoExtractor(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, 1)


class ArmPolicy(MultiInputActorCriticPolicy):
    """For `sb3_vec_env`, with any features of shape (arms, features).

    On demand it also gives each arm a logit, for reporting after holding that arm. Only its critic
    reads `truth`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["features_extractor_class"] = _NoExtractor
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        space: Any = self.observation_space
        parts: Any = space.spaces if isinstance(space, spaces.Dict) else {"arms": space}
        if "arms" not in parts or len(parts["arms"].shape) != 2:
            raise FMABError("ArmPolicy is for sb3_vec_env, with features of shape (arms, features)")
        width = parts["arms"].shape[1]
        self.reports = isinstance(self.action_space, spaces.MultiDiscrete)
        self._reward_per_unit = getattr(space, "fmab_view", {}).get("reward_per_unit")
        actor = ArmScorer(width, 1 + self.reports)
        critic = ArmScorer(width + 2 * ("truth" in parts), 2 if self._reward_per_unit else 1)
        self.mlp_extractor: Any = nn.ModuleDict({"actor": actor, "critic": critic})
        self.optimizer = self.optimizer_class(
            self.parameters(), **{"lr": lr_schedule(1), **self.optimizer_kwargs}
        )

    @property
    def actor(self) -> Any:
        return self.mlp_extractor["actor"]

    def scores(self, obs: Any) -> Tensor:
        """For each arm its score and, on demand, its logit for reporting."""
        parts = as_parts(obs)
        held = _held(parts)
        outputs: Tensor = self.actor(parts["arms"], held)
        return outputs if held is None else outputs.masked_fill(held.unsqueeze(-1) == 0, _NEVER)

    def predict_values(self, obs: Any) -> Tensor:
        parts = as_parts(obs)
        inputs = torch.cat([parts[key] for key in ("arms", "truth") if key in parts], -1)
        outputs: Tensor = self.mlp_extractor["critic"](inputs, _held(parts))
        if not self._reward_per_unit or _is_rescaled(parts):
            return outputs[..., :1].mean(-2)
        # With the true gaps in their own units, it need only predict each arm's share of the rest.
        shared, gaps = (
            parts["arms"].sum(-2) / (parts["arms"][..., 2] > 0).sum(-1, keepdim=True),
            torch.expm1(parts["truth"][..., 0]),
        )
        left, cost = (
            torch.expm1(4 * shared[:, LOG_ROUNDS_LEFT] + 6),
            torch.exp(3 * shared[:, LOG_COST]),
        )
        regret = left * (gaps * torch.sigmoid(3 * outputs[..., 0] - 6)).sum(-1)
        value = -regret - 5 * cost * softplus(3 * outputs[..., 1].mean(-1))
        # Values span decades, so their squared error is divided by 10 + |V|, through the gradient.
        fixed = value.detach()
        value = fixed + (value - fixed) / (10 + fixed.abs())
        scaled: Tensor = self._reward_per_unit * value.unsqueeze(-1)
        return scaled

    def get_distribution(self, obs: Any) -> ArmDistribution:
        """Return the distribution of each row's action."""
        return ArmDistribution(self.scores(obs))

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        distribution = self.get_distribution(obs)
        actions = distribution.get_actions(deterministic)
        return actions, self.predict_values(obs), distribution.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        distribution = self.get_distribution(obs)
        return self.predict_values(obs), distribution.log_prob(actions), distribution.entropy()


def _held(parts: dict[str, Tensor]) -> Tensor | None:
    """Return 1 for each arm that is held and 0 for the others, or None if there is no mask.

    VecNormalize subtracts a mean that is at least 0 and below 1, so only held arms stay above 0.
    """
    if "action_mask" not in parts:
        return None
    return (parts["action_mask"] > 0).to(parts["arms"].dtype)


def _is_rescaled(parts: dict[str, Tensor]) -> bool:
    """Return whether a normaliser has taken the features or the truth out of their own units."""
    leads = parts["arms"][..., LEADS]
    has_a_leader = leads.amax(-1) == 1
    return not (has_a_leader.all() and parts["truth"].min() >= 0)
