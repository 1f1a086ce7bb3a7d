"""A Stable-Baselines3 policy that treats arms alike, and so works for any number of them.

`ArmScorer` applies the same small network to each arm. `ArmPolicy` has one as its actor and one as
its critic, and `ArmDistribution` turns the actor's outputs into a distribution over actions.

Saved models name this module and `ArmPolicy`, and their weights go by the layers' attribute names.
Stores recognise a model partly by its `repr`, which has the classes' names. So keep all of these.
"""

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
from fmab_gym.envs.features import IS_LEADER, LOG_COST, LOG_ROUNDS_LEFT, STANDARD_ERROR, TRUTH_WIDTH
from fmab_gym.envs.normalisation import as_parts
from policies.learning.weights import Layers

WIDTH = 32  # Each hidden layer has this many units.
_MASKED_SCORE = -1e9  # An arm that is not held gets this score, and so is never chosen.


class ArmScorer(nn.Module):
    """Computes outputs for each arm, from its features and the mean of all arms' hidden units.

    The docstring of `Layers` has the formula.
    """

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(n_inputs, WIDTH)
        self.second = nn.Linear(WIDTH, WIDTH, bias=False)
        self.context = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, n_outputs, bias=False)

        # The head starts small, so that an untrained actor is close to uniform.
        gains = {self.first: 2**0.5, self.second: 1, self.context: 1, self.head: 0.03}
        for layer, gain in gains.items():
            nn.init.normal_(layer.weight, mean=0, std=gain / layer.in_features**0.5)
        nn.init.zeros_(self.first.bias)
        nn.init.zeros_(self.context.bias)

    def forward(self, arms: Tensor, held: Tensor | None) -> Tensor:
        """Return outputs of shape (rows, M, outputs) for features of shape (rows, M, features).

        If `held` is given, the mean is only over the arms for which it is 1.
        """
        hidden = torch.relu(self.first(arms))
        if held is None:
            pooled = hidden.mean(dim=-2, keepdim=True)
        else:
            weights = held / held.sum(dim=-1, keepdim=True)
            pooled = weights.unsqueeze(-2) @ hidden

        second_hidden = torch.relu(self.second(hidden) + self.context(pooled))
        outputs: Tensor = self.head(second_hidden)
        return outputs

    def layers(self) -> Layers:
        """Return the parameters as the float64 arrays that `scoring.py` runs without torch."""
        return Layers(
            first=_as_array(self.first.weight.T),
            first_bias=_as_array(self.first.bias),
            second=_as_array(self.second.weight.T),
            context=_as_array(self.context.weight.T),
            second_bias=_as_array(self.context.bias),
            head=_as_array(self.head.weight),
        )


class ArmDistribution(Distribution):
    """The distribution of an arm or, on demand, of an arm and whether to report after it.

    The chance of a report depends on the arm, so the two are not independent. On demand,
    `distribution` is therefore one categorical over 2 M outcomes, numbered `2 * arm + report`.
    """

    distribution: Any

    def __init__(self, scores: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.proba_distribution(scores)

    def proba_distribution(self, scores: Tensor) -> Self:
        """Set the distribution from `ArmPolicy.scores`: (rows, M, 1), or (rows, M, 2) on demand."""
        self._scores = scores
        self._has_reports = scores.shape[-1] > 1
        logits = scores[..., 0]
        if self._has_reports:
            # log P(arm, report) = the arm's logit + log sigmoid(+-its logit for reporting) + const
            silence_and_report = torch.stack([-scores[..., 1], scores[..., 1]], dim=-1)
            logits_of_pairs = logits.unsqueeze(-1) + logsigmoid(silence_and_report)
            logits = logits_of_pairs.flatten(-2)
        self.distribution = Categorical(logits=logits, validate_args=False)
        return self

    def proba_distribution_net(self, *args: Any, **kwargs: Any) -> nn.Module:
        """Return a layer that does nothing, since `ArmPolicy` has its own last layer."""
        return nn.Identity()

    def sample(self) -> Tensor:
        """Return a random action for each row."""
        outcomes: Tensor = self.distribution.sample()
        if not self._has_reports:
            return outcomes
        arms = outcomes // 2
        reports = outcomes % 2
        return torch.stack([arms, reports], dim=-1)

    def mode(self) -> Tensor:
        """Return the likeliest arm and, on demand, the likelier choice of a report after it."""
        arms = self._scores[..., 0].argmax(dim=-1)
        if not self._has_reports:
            return arms
        rows = torch.arange(len(arms))
        reports = self._scores[rows, arms, 1] > 0
        return torch.stack([arms, reports.long()], dim=-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        """Return the log-probability of each row's action."""
        outcomes = actions
        if self._has_reports:
            outcomes = 2 * actions[:, 0] + actions[:, 1]
        log_probabilities: Tensor = self.distribution.log_prob(outcomes.long())
        return log_probabilities

    def entropy(self) -> Tensor:
        """Return the entropy of each row's distribution."""
        entropy: Tensor = self.distribution.entropy()
        return entropy

    def actions_from_params(self, scores: Tensor, deterministic: bool = False) -> Tensor:
        """Set the distribution from the scores, and return a sample of it or its mode."""
        return self.proba_distribution(scores).get_actions(deterministic)

    def log_prob_from_params(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Set the distribution from the scores, and return samples and their log-probabilities."""
        actions = self.actions_from_params(scores)
        return actions, self.log_prob(actions)


class _NoExtractor(BaseFeaturesExtractor):
    """Stands in for the features extractor that the base class builds and `ArmPolicy` ignores."""

    def __init__(self, space: Any) -> None:
        super().__init__(space, features_dim=1)


class ArmPolicy(MultiInputActorCriticPolicy):
    """A Stable-Baselines3 actor-critic policy that treats arms alike, for `sb3_vec_env`.

    Give the class to an algorithm, as in `PPO(ArmPolicy, env)`. It takes any features of shape
    (arms, features). One 32-32 MLP scores each arm, from that arm's features and a mean over all
    arms, so the trained model plays with any number of arms. With reports on demand it also gives
    each arm a logit, for reporting after holding that arm. It never chooses an arm that the
    `action_mask` rules out, and only its critic reads `truth`.

    Args:
        *args: The positional arguments of Stable-Baselines3's `ActorCriticPolicy`, which the
            algorithm passes.
        **kwargs: Its keyword arguments, from `policy_kwargs`. Those that shape the network, such as
            `net_arch`, have no effect.

    Attributes:
        reports: Whether an action also says whether to report.
        mlp_extractor: The two networks, under the keys "actor" and "critic".
        optimizer: The optimizer of both networks.

    Raises:
        FMABError: If the observation has no features of shape (arms, features).
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["features_extractor_class"] = _NoExtractor
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        """Make the networks and the optimizer. The base class's constructor calls this."""
        space: Any = self.observation_space
        parts: Any = space.spaces if isinstance(space, spaces.Dict) else {"arms": space}
        if "arms" not in parts or len(parts["arms"].shape) != 2:
            raise FMABError(
                "ArmPolicy needs features of shape (arms, features): train it on sb3_vec_env"
            )
        n_features = parts["arms"].shape[1]
        self.reports = isinstance(self.action_space, spaces.MultiDiscrete)
        # The env gives this only where `_values_from_gaps` applies.
        self._reward_per_unit = getattr(space, "fmab_view", {}).get("reward_per_unit")

        actor = ArmScorer(n_features, n_outputs=2 if self.reports else 1)
        n_critic_inputs = n_features + TRUTH_WIDTH if "truth" in parts else n_features
        critic = ArmScorer(n_critic_inputs, n_outputs=2 if self._reward_per_unit else 1)
        self.mlp_extractor: Any = nn.ModuleDict({"actor": actor, "critic": critic})

        optimizer_settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **optimizer_settings)

    @property
    def actor(self) -> Any:
        """The network that scores the arms."""
        return self.mlp_extractor["actor"]

    def scores(self, obs: Any) -> Tensor:
        """Run the actor.

        Args:
            obs: A batch of observations, as a tensor or a dict of tensors.

        Returns:
            Each arm's logit, in shape (rows, M, 1). With reports on demand the shape is
            (rows, M, 2), and the second value is the logit for reporting after that arm.
        """
        parts = as_parts(obs)
        held = _held_arms(parts)
        outputs: Tensor = self.actor(parts["arms"], held)
        if held is None:
            return outputs
        return outputs.masked_fill(held.unsqueeze(-1) == 0, _MASKED_SCORE)

    def predict_values(self, obs: Any) -> Tensor:
        """Run the critic.

        Args:
            obs: A batch of observations, as a tensor or a dict of tensors.

        Returns:
            The value of each observation, in shape (rows, 1).
        """
        parts = as_parts(obs)
        inputs = torch.cat([parts[key] for key in ("arms", "truth") if key in parts], dim=-1)
        outputs: Tensor = self.mlp_extractor["critic"](inputs, _held_arms(parts))
        if not self._reward_per_unit or _is_rescaled(parts):
            return outputs[..., :1].mean(dim=-2)
        values: Tensor = self._reward_per_unit * _values_from_gaps(parts, outputs).unsqueeze(-1)
        return values

    def get_distribution(self, obs: Any) -> ArmDistribution:
        """Return the distribution of each row's action.

        Args:
            obs: A batch of observations, as a tensor or a dict of tensors.

        Returns:
            A distribution over the arm and, with reports on demand, whether to report.
        """
        return ArmDistribution(self.scores(obs))

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """Choose an action for each row, as an algorithm does while it collects a rollout.

        Args:
            obs: A batch of observations, as a tensor or a dict of tensors.
            deterministic: Whether to take the likeliest action, and not a sample.

        Returns:
            The actions, the observations' values and the actions' log-probabilities.
        """
        distribution = self.get_distribution(obs)
        actions = distribution.get_actions(deterministic)
        return actions, self.predict_values(obs), distribution.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Judge earlier actions by the current networks, as an algorithm does in an update.

        Args:
            obs: A batch of observations, as a tensor or a dict of tensors.
            actions: The action that was taken in each row.

        Returns:
            The observations' values, the actions' log-probabilities and each row's entropy.
        """
        distribution = self.get_distribution(obs)
        return self.predict_values(obs), distribution.log_prob(actions), distribution.entropy()


def _values_from_gaps(parts: dict[str, Tensor], outputs: Tensor) -> Tensor:
    """Return each row's value in units of the noise, from the true gaps and the critic's outputs.

    The value is minus the regret and the cost that are still to come. With the gaps known, the
    critic need only predict each arm's share of the rounds left, and the number of uploads. This
    needs version 2 of the features, and the observations in their own units.
    """
    # An arm that is not held has only zeros, and any other has a positive standard error. So this
    # is the mean over the held arms, which recovers the columns that are the same for all of them.
    features = parts["arms"]
    n_held = (features[..., STANDARD_ERROR] > 0).sum(dim=-1, keepdim=True)
    common_features = features.sum(dim=-2) / n_held

    # These undo log(1 + gap), log(R + 1) / 4 - 1.5 and log(c) / 3.
    gaps = torch.expm1(parts["truth"][..., 0])
    rounds_left = torch.expm1(4 * common_features[:, LOG_ROUNDS_LEFT] + 6)
    cost = torch.exp(3 * common_features[:, LOG_COST])

    # V = -R sum_m gap_m share_m - c uploads
    shares = torch.sigmoid(3 * outputs[..., 0] - 6)
    regret = rounds_left * (gaps * shares).sum(dim=-1)
    cost_of_uploads = 5 * cost * softplus(3 * outputs[..., 1].mean(dim=-1))
    values = -regret - cost_of_uploads

    # Values span decades, so their squared error is divided by 10 + |V|. The result below equals
    # `values`, and only its gradient is divided.
    detached = values.detach()
    return detached + (values - detached) / (10 + detached.abs())


def _held_arms(parts: dict[str, Tensor]) -> Tensor | None:
    """Return 1 for each arm that is held and 0 for the others, or None if there is no mask.

    VecNormalize subtracts a mean that is at least 0 and below 1, so only held arms stay above 0.
    """
    if "action_mask" not in parts:
        return None
    return (parts["action_mask"] > 0).to(parts["arms"].dtype)


def _is_rescaled(parts: dict[str, Tensor]) -> bool:
    """Return whether a normaliser has taken the features or the truth out of their own units.

    In their own units, every row has an arm whose `IS_LEADER` is exactly 1, and no truth is
    negative.
    """
    has_a_leader = parts["arms"][..., IS_LEADER].amax(dim=-1) == 1
    return not (has_a_leader.all() and parts["truth"].min() >= 0)


def _as_array(parameter: Tensor) -> Any:
    """Return a parameter as a contiguous float64 array."""
    return parameter.detach().double().contiguous().numpy()
