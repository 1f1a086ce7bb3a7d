"""Train a Stable-Baselines3 model that plays every agent, and put it on a board.

This is a few seconds of training, to show the steps. `fmab train` has a recipe that does well.
"""

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import fmab_gym
from evaluation import evaluate
from policies import SB3Policy

TASK = {"horizon": 100, "n_arms": 4}

if __name__ == "__main__":
    # Each agent of each env is a slot, which Stable-Baselines3 takes for an env of its own.
    env = fmab_gym.sb3_vec_env(n_envs=4, signal="regret", **TASK)
    env = VecNormalize(env)

    model = PPO("MlpPolicy", env, n_steps=32, batch_size=512, gamma=0.9, seed=0)
    model.learn(total_timesteps=15_000)

    # The model carries VecNormalize's statistics, so it plays on the board as it was trained.
    entrants = {"my PPO": SB3Policy(model), "random": "random"}
    board = evaluate(entrants, runs=20, **TASK)
    print(board)
