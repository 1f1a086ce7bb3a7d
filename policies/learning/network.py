"""A Stable-Baselines3 policy that treats arms alike, and so works for any number of them."""

from typing import Any

import torch
from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from fmab_gym.envs.features import N_FEATURES
from policies.learning.weights import Layers

WIDTH = 32


class ArmScorer(nn.Module):
    """One number per arm, from that arm's features and the mean of all arms' hidden units."""

    def __init__(self, n_inputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(n_inputs, WIDTH)
        self.second = nn.Linear(WIDTH, WIDTH, bias=False)
        self.context = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, 1, bias=False)

    def forward(self, arms: Tensor) -> Tensor:
        hidden = torch.relu(self.first(arms))
        mixed = torch.relu(self.second(hidden) + self.context(hidden.mean(-2, keepdim=True)))
        scores: Tensor = self.head(mixed).squeeze(-1)
        return scores

    def layers(self) -> Layers:
        tensors = (
            self.first.weight.T,
            self.first.bias,
            self.second.weight.T,
            self.context.weight.T,
            self.context.bias,
            self.head.weight[0],
        )
        return Layers(*(tensor.detach().double().contiguous().numpy() for tensor in tensors))


class ActorAndCritic(nn.Module):
    """Takes the flattened `arms` and `truth`. Only the critic reads `truth`."""

    def __init__(self, n_arms: int) -> None:
        super().__init__()
        self.latent_dim_pi, self.latent_dim_vf = n_arms, 1
        self.actor, self.critic = ArmScorer(N_FEATURES), ArmScorer(N_FEATURES + 2)

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(flat), self.forward_critic(flat)

    def forward_actor(self, flat: Tensor) -> Any:
        return self.actor(self._split(flat)[0])

    def forward_critic(self, flat: Tensor) -> Any:
        return self.critic(torch.cat(self._split(flat), -1)).mean(-1, keepdim=True)

    def _split(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        n_arms = self.latent_dim_pi
        arms, truth = flat[:, : n_arms * N_FEATURES], flat[:, n_arms * N_FEATURES :]
        return arms.reshape(-1, n_arms, N_FEATURES), truth.reshape(-1, n_arms, 2)


class ArmPolicy(MultiInputActorCriticPolicy):
    """For `sb3_vec_env(critic_truth=True)`."""

    def _build(self, lr_schedule: Schedule) -> None:
        self.mlp_extractor = ActorAndCritic(int(self.action_space.n))  # type: ignore[assignment, attr-defined]
        self.action_net = nn.Identity()
        self.value_net = nn.Identity()  # type: ignore[assignment]
        self.optimizer = self.optimizer_class(
            self.parameters(), **{"lr": lr_schedule(1), **self.optimizer_kwargs}
        )


def actor_of(policy: ArmPolicy) -> ArmScorer:
    actor = policy.mlp_extractor.actor
    assert isinstance(actor, ArmScorer)
    return actor
