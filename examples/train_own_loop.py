"""Learn when to report, with PPO in plain torch, and put the result on a board.

One network plays every agent. In each round an agent picks an arm, and decides whether a report to
the server is worth its cost. Training takes a few minutes on one core.
"""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

import fmab_gym
from evaluation import evaluate
from policies import Policy

TASK = {"scenario": "model2", "n_agents": 4, "n_arms": 5, "horizon": 200, "upload_cost": 1.0}
N_FEATURES = 9  # `fmab_gym.arm_features` gives this many for each arm.
N_ENVS = 64
STEPS_PER_UPDATE = 50
MINIBATCHES = 8
LEARNING_RATE = 0.003
DISCOUNT = 0.99
GAE_LAMBDA = 0.9
REWARD_SCALE = 0.1  # This keeps the critic's targets near 1.


class Network(nn.Module):
    """Scores each arm from its own features and a mean over all arms, so it treats arms alike."""

    def __init__(self, width=32):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(N_FEATURES, width), nn.ReLU())
        self.mixer = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.arm_head = nn.Linear(width, 1)
        self.report_head = nn.Linear(width, 2)
        self.value_head = nn.Linear(width, 1)
        self.report_head.bias.data = torch.tensor([0.0, -3.0])  # Reports begin rare.

    def forward(self, features):
        """Return each row's logits for the arms, its logits for silence or a report, and value."""
        hidden = self.encoder(features)
        context = hidden.mean(1, keepdim=True).expand_as(hidden)
        hidden = self.mixer(torch.cat([hidden, context], -1))
        pooled = hidden.mean(1)
        return (
            self.arm_head(hidden)[..., 0],
            self.report_head(pooled),
            self.value_head(pooled)[:, 0],
        )


class LearnedPolicy(Policy):
    """Plays the network on a board. `reports` is "learned", "never" or "always"."""

    batched = True
    sync_period = "on-demand"

    def __init__(self, network, reports="learned"):
        # In float64 the size of a batch does not change a choice.
        self.network = network.double().eval()
        self.reports = reports

    @torch.no_grad()
    def act(self, obs, info):
        features = torch.as_tensor(fmab_gym.arm_features(obs, self.problem))
        arm_logits, report_logits, _ = self.network(features.double())
        arms = self.sample(arm_logits)
        reports = self.sample(report_logits)
        if self.reports != "learned":
            reports[:] = self.reports == "always"
        return np.column_stack([arms, reports])


def choose(network, features, actions=None):
    """Return actions, which are sampled unless given, their log-probabilities, and the values."""
    arm_logits, report_logits, values = network(features)
    arms = Categorical(logits=arm_logits)
    reports = Categorical(logits=report_logits)
    if actions is None:
        actions = torch.stack([arms.sample(), reports.sample()], -1)
    return actions, arms.log_prob(actions[:, 0]) + reports.log_prob(actions[:, 1]), values


@torch.no_grad()
def rollouts(network, seed):
    """Play for ever, and yield the features, actions, log-probabilities, advantages and returns."""
    # With this signal a reward is minus the regret and the cost, which has no noise.
    options = TASK | {"sync_period": "on-demand", "signal": "regret"}
    envs = gym.make_vec("FMAB-v0", N_ENVS, autoreset_mode="SameStep", **options)
    problem = envs.unwrapped.problems[0]
    obs, info = envs.reset(seed=2**63 + N_ENVS * seed)  # A board's seeds are below 2**63.

    def observe():
        return torch.as_tensor(fmab_gym.arm_features(fmab_gym.as_rows(obs, info), problem))

    while True:
        steps = []
        for _ in range(STEPS_PER_UPDATE):
            features = observe()
            actions, log_probs, values = choose(network, features)
            obs, _, ended, _, info = envs.step(fmab_gym.from_rows(actions, obs, problem))
            # A report helps everyone, so each agent learns from the mean of the agents' shares.
            # On its own share alone, it would learn to leave the reports to the others.
            rewards = REWARD_SCALE * info["agent_rewards"].mean(axis=1, dtype=np.float32)
            by_row = [torch.as_tensor(x.repeat(problem.n_agents)) for x in (rewards, ~ended)]
            steps.append((features, actions, log_probs, values, *by_row))
        columns = map(torch.stack, zip(*steps, strict=True))
        features, actions, log_probs, values, rewards, goes_on = columns
        advantages = estimate_advantages(rewards, values, goes_on, network(observe())[2])
        batch = features, actions, log_probs, advantages, advantages + values
        yield [part.flatten(0, 1) for part in batch]


def estimate_advantages(rewards, values, goes_on, last_values):
    """Return the generalised advantage estimates, in shape (steps, rows)."""
    next_values = torch.cat([values[1:], last_values[None]])
    advantages = rewards + DISCOUNT * goes_on * next_values - values
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += DISCOUNT * GAE_LAMBDA * goes_on[step] * advantages[step + 1]
    return advantages


def ppo_loss(network, features, actions, old_log_probs, advantages, returns):
    """Return PPO's clipped loss, plus the critic's."""
    _, log_probs, values = choose(network, features, actions)
    advantages = (advantages - advantages.mean()) / advantages.std()
    ratios = (log_probs - old_log_probs).exp()
    gains = torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
    return 0.5 * (values - returns).square().mean() - gains.mean()


def train(seed=0, updates=800):
    """Return a network that has been trained for this many updates."""
    torch.manual_seed(seed)  # This is for training only: on a board the policy has its own draws.
    network = Network()
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, updates)
    batches = rollouts(network, seed)
    for _ in range(updates):
        batch = next(batches)
        for chosen in torch.randperm(len(batch[0])).chunk(MINIBATCHES):
            optimizer.zero_grad()
            ppo_loss(network, *(part[chosen] for part in batch)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            optimizer.step()
        schedule.step()
    return network


def compare(network, runs=1000, seed=0):
    """Return a board of the network, the same with its reports fixed, and FedUCB-UE."""
    entrants = {kind: LearnedPolicy(network, kind) for kind in ("learned", "never", "always")}
    entrants["fed-ucb-ue"] = "fed-ucb-ue"
    return evaluate(entrants, runs=runs, seed=seed, workers=1, **TASK)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(compare(train()))
