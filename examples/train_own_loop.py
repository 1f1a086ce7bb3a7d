"""Learn when to report, with PPO in plain torch, and put the result on a board.

One network plays every agent. In each round an agent picks an arm, and decides whether a report to
the server is worth its cost. Training takes a few minutes on one core.

The network works on rows, each of which is one agent of one env. `fmab_gym.as_rows` and
`fmab_gym.from_rows` convert between those and the vector env's arrays. A board gives a batched
policy the same rows, so the trained network plays there unchanged.
"""

from collections.abc import Iterator
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

import fmab_gym
from evaluation import Board, evaluate
from fmab_gym.arrays import Array, Info, Observation
from policies import Policy

TASK = {"scenario": "model2", "n_agents": 4, "n_arms": 5, "horizon": 200, "upload_cost": 1.0}
N_FEATURES = 9  # `fmab_gym.arm_features` gives this many for each arm.
FIRST_TRAINING_SEED = 2**63  # A board's seeds are below this.

N_ENVS = 64
STEPS_PER_UPDATE = 50
MINIBATCHES = 8
LEARNING_RATE = 0.003
DISCOUNT = 0.99
GAE_LAMBDA = 0.9
CLIP_RANGE = 0.2
VALUE_LOSS_WEIGHT = 0.5
MAX_GRADIENT_NORM = 0.5
REWARD_SCALE = 0.1  # This keeps the critic's targets near 1.


class Network(nn.Module):
    """Scores each arm from its own features and a mean over all arms, so it treats arms alike."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(N_FEATURES, width), nn.ReLU())
        self.mixer = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.arm_head = nn.Linear(width, 1)
        self.report_head = nn.Linear(width, 2)
        self.value_head = nn.Linear(width, 1)
        self.report_head.bias.data = torch.tensor([0.0, -3.0])  # Reports are rare at first.

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Run the network on features of shape (rows, arms, N_FEATURES).

        Returns:
            Each row's logits for the arms, its logits for silence and a report, and its value.
        """
        hidden = self.encoder(features)
        mean_over_arms = hidden.mean(dim=1, keepdim=True).expand_as(hidden)
        hidden = self.mixer(torch.cat([hidden, mean_over_arms], dim=-1))
        pooled = hidden.mean(dim=1)

        arm_logits = self.arm_head(hidden)[..., 0]
        report_logits = self.report_head(pooled)
        values = self.value_head(pooled)[:, 0]
        return arm_logits, report_logits, values


class LearnedPolicy(Policy):
    """Plays the network on a board. `reports` is "learned", "never" or "always"."""

    batched = True
    sync_period = "on-demand"

    def __init__(self, network: Network, reports: str = "learned") -> None:
        # In float64 the size of a batch does not change a choice.
        self.network = network.double().eval()
        self.reports = reports

    @torch.no_grad()
    def act(self, obs: Observation, info: Info) -> Array:
        """Return an arm, and whether to report, for each row."""
        features = torch.as_tensor(fmab_gym.arm_features(obs, self.problem))
        arm_logits, report_logits, _ = self.network(features.double())

        # `self.sample` uses the run's own draws, so a board's results are repeatable.
        arms = self.sample(arm_logits)
        reports = self.sample(report_logits)
        if self.reports == "never":
            reports[:] = 0
        elif self.reports == "always":
            reports[:] = 1
        return np.column_stack([arms, reports])


class Batch(NamedTuple):
    """The samples that PPO learns from. Each is one row in one step.

    Attributes:
        features: What the network saw.
        actions: The arm that it chose, and whether it reported.
        log_probs: The log-probability that the action had when it was chosen.
        advantages: How much better the action turned out than the critic expected.
        returns: The critic's target.
    """

    features: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


def act_and_evaluate(
    network: Network, features: Tensor, actions: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return actions, which are sampled unless given, their log-probabilities, and the values."""
    arm_logits, report_logits, values = network(features)
    arms = Categorical(logits=arm_logits)
    reports = Categorical(logits=report_logits)
    if actions is None:
        actions = torch.stack([arms.sample(), reports.sample()], dim=-1)
    log_probs = arms.log_prob(actions[:, 0]) + reports.log_prob(actions[:, 1])
    return actions, log_probs, values


def features_of(obs: Observation, info: Info, problem: fmab_gym.Problem) -> Tensor:
    """Return the vector env's observation as features of shape (rows, arms, N_FEATURES)."""
    rows = fmab_gym.as_rows(obs, info)
    return torch.as_tensor(fmab_gym.arm_features(rows, problem))


@torch.no_grad()
def collect_batches(network: Network, seed: int) -> Iterator[Batch]:
    """Play for ever with the network as it then is, and yield a batch for each update."""
    # With this signal a reward is minus the regret and the cost, which has no noise.
    options = TASK | {"sync_period": "on-demand", "signal": "regret"}
    # In this mode an episode's last step also resets its env, so every step is a real one.
    envs = gym.make_vec("FMAB-v0", N_ENVS, autoreset_mode="SameStep", **options)
    problem = envs.unwrapped.problems[0]
    obs, info = envs.reset(seed=FIRST_TRAINING_SEED + N_ENVS * seed)
    shape = (STEPS_PER_UPDATE, N_ENVS * problem.n_agents)

    while True:
        features = torch.zeros(*shape, problem.n_arms, N_FEATURES)
        actions = torch.zeros(*shape, 2, dtype=torch.long)
        log_probs = torch.zeros(shape)
        values = torch.zeros(shape)
        rewards = torch.zeros(shape)
        continues = torch.zeros(shape)  # This is 0 where a step ended its episode, and else 1.

        for step in range(STEPS_PER_UPDATE):
            features[step] = features_of(obs, info, problem)
            actions[step], log_probs[step], values[step] = act_and_evaluate(network, features[step])
            team_actions = fmab_gym.from_rows(actions[step], obs, problem)
            obs, _, terminated, _, info = envs.step(team_actions)

            # A report helps everyone, so each agent learns from the mean of the agents' shares.
            # On its own share alone, it would learn to leave the reports to the others.
            team_rewards = REWARD_SCALE * info["agent_rewards"].mean(axis=1, dtype=np.float32)
            # An env's rows are consecutive, so `repeat` gives each agent its env's value.
            rewards[step] = torch.as_tensor(np.repeat(team_rewards, problem.n_agents))
            continues[step] = torch.as_tensor(np.repeat(~terminated, problem.n_agents))

        _, _, last_values = network(features_of(obs, info, problem))
        advantages = estimate_advantages(rewards, values, continues, last_values)
        returns = advantages + values
        yield Batch(
            features=features.flatten(0, 1),
            actions=actions.flatten(0, 1),
            log_probs=log_probs.flatten(),
            advantages=advantages.flatten(),
            returns=returns.flatten(),
        )


def estimate_advantages(
    rewards: Tensor, values: Tensor, continues: Tensor, last_values: Tensor
) -> Tensor:
    """Return the generalised advantage estimates, in shape (steps, rows)."""
    # delta_t = r_t + gamma V_{t+1} - V_t
    next_values = torch.cat([values[1:], last_values[None]])
    advantages = rewards + DISCOUNT * continues * next_values - values
    # A_t = delta_t + gamma lambda A_{t+1}
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += DISCOUNT * GAE_LAMBDA * continues[step] * advantages[step + 1]
    return advantages


def ppo_loss(network: Network, batch: Batch) -> Tensor:
    """Return PPO's clipped loss, plus the critic's."""
    _, log_probs, values = act_and_evaluate(network, batch.features, batch.actions)
    advantages = (batch.advantages - batch.advantages.mean()) / batch.advantages.std()

    ratios = (log_probs - batch.log_probs).exp()
    clipped_ratios = ratios.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
    policy_gain = torch.min(ratios * advantages, clipped_ratios * advantages).mean()

    value_loss = (values - batch.returns).square().mean()
    return VALUE_LOSS_WEIGHT * value_loss - policy_gain


def train(seed: int = 0, updates: int = 800) -> Network:
    """Return a network that has been trained for this many updates."""
    torch.manual_seed(seed)  # This is for training only: on a board the policy has its own draws.
    network = Network()
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(
        optimizer, start_factor=1, end_factor=0, total_iters=updates
    )

    batches = collect_batches(network, seed)
    for _ in range(updates):
        batch = next(batches)
        shuffled = torch.randperm(len(batch.features))
        for indexes in shuffled.chunk(MINIBATCHES):
            minibatch = Batch(*(tensor[indexes] for tensor in batch))
            loss = ppo_loss(network, minibatch)

            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
            optimizer.step()
        schedule.step()
    return network


def compare(network: Network, runs: int = 1000, seed: int = 0) -> Board:
    """Return a board of the network, of the network with its reports fixed, and of FedUCB-UE."""
    entrants = {
        "learned": LearnedPolicy(network, reports="learned"),
        "never": LearnedPolicy(network, reports="never"),
        "always": LearnedPolicy(network, reports="always"),
        "fed-ucb-ue": "fed-ucb-ue",
    }
    return evaluate(entrants, runs=runs, seed=seed, workers=1, **TASK)


if __name__ == "__main__":
    torch.set_num_threads(1)  # The network is too small to gain from more.
    network = train()
    board = compare(network)
    print(board)
