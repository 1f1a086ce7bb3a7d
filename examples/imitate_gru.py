"""A torch GRU of your own, trained to imitate FedUCB-UE, and ranked on links that lose messages.

The steps are to record a teacher in the vector env, to fit the network to its choices, and to wrap
the network in a batched policy. Such a policy is given rows, each of which is one agent of one run.
"""

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

import fmab_gym
from evaluation import evaluate
from fmab_gym.arrays import Array, Info, Observation
from policies import Policy, make_policy

TASK = {"n_agents": 4, "n_arms": 5, "horizon": 100, "sync_period": 5}
N_FEATURES = 3
HIDDEN_SIZE = 16
ENVS_PER_BATCH = 4
LEARNING_RATE = 0.03
TRAINING_SEED = 2**63  # A board's seeds are below this, so the student never trains on its test.


def features_of(obs: Observation) -> Tensor:
    """Return three numbers for each arm of each agent, along a new last axis."""
    means = obs["broadcast_means"]
    gaps_to_best = means - means.max(axis=-1, keepdims=True)
    uncertainties = obs["counts"] ** -0.5
    extra_pulls = obs["counts"] - obs["broadcast_counts"]
    return torch.as_tensor(np.stack([gaps_to_best, uncertainties, extra_pulls], axis=-1))


class GRUPolicy(Policy):
    """Runs one small GRU for each arm of each row, and pulls the arm with the best score."""

    batched = True

    def __init__(self, gru: nn.GRU, head: nn.Linear) -> None:
        self.gru = gru
        self.head = head

    def reset(self, problem: fmab_gym.Problem, seed: int | None = None) -> None:
        """Start a run with an empty memory."""
        super().reset(problem, seed)
        self.memory = None

    @torch.no_grad()
    def act(self, obs: Observation, info: Info) -> Array:
        """Return an arm for each row."""
        # The GRU takes one time step of a batch, in which each arm of each row is a sequence.
        inputs = features_of(obs).reshape(1, -1, N_FEATURES)
        hidden, self.memory = self.gru(inputs, self.memory)
        scores = self.head(hidden).reshape(self.n_rows, self.problem.n_arms)
        return scores.argmax(dim=-1).numpy()


def record_demonstrations(teacher: Policy, n_envs: int) -> tuple[Tensor, Tensor]:
    """Let the teacher play an episode in each env.

    Returns:
        The features, in shape (rounds, envs, agents, arms, 3), and the arms that the teacher
        pulled, in shape (rounds, envs, agents).
    """
    envs = gym.make_vec("FMAB-v0", n_envs, observe_broadcast=True, **TASK)
    obs, info = envs.reset(seed=TRAINING_SEED)
    teacher.reset(envs.unwrapped.problems, seed=TRAINING_SEED)

    features = []
    teacher_arms = []
    for _ in range(TASK["horizon"]):
        features.append(features_of(obs))
        arms = teacher.act(obs, info)
        teacher_arms.append(arms)
        obs, _, _, _, info = envs.step(arms)
    return torch.stack(features), torch.as_tensor(np.array(teacher_arms))


def imitate(features: Tensor, teacher_arms: Tensor, steps: int = 60) -> GRUPolicy:
    """Return a policy whose network has been trained to predict the teacher's arms."""
    _, n_envs, _, n_arms, _ = features.shape
    # In float64 the size of a board's batch does not change a choice.
    gru = nn.GRU(N_FEATURES, HIDDEN_SIZE).double()
    head = nn.Linear(HIDDEN_SIZE, 1).double()
    optimizer = torch.optim.Adam([*gru.parameters(), *head.parameters()], lr=LEARNING_RATE)

    for _ in range(steps):
        batch_envs = torch.randint(n_envs, size=(ENVS_PER_BATCH,))
        # Each arm of each agent of each env becomes one sequence over the rounds.
        sequences = features[:, batch_envs].flatten(start_dim=1, end_dim=3)
        hidden, _ = gru(sequences)
        scores = head(hidden).reshape(-1, n_arms)
        loss = nn.functional.cross_entropy(scores, teacher_arms[:, batch_envs].ravel())

        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return GRUPolicy(gru, head)


if __name__ == "__main__":
    torch.manual_seed(0)
    features, teacher_arms = record_demonstrations(make_policy("fed-ucb-ue"), n_envs=32)
    student = imitate(features, teacher_arms)

    entrants = {"my GRU": student, "teacher": "fed-ucb-ue", "random": "random"}
    board = evaluate(entrants, loss=0.1, runs=50, **TASK)
    print(board)
