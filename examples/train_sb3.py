"""Train a Stable-Baselines3 model that plays every agent, and put it on the leaderboard.

This is a few seconds of training, to show the steps. `fmab train` has a recipe that does well.
"""

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import fmab_gym
from evaluation import evaluate
from policies import SB3Policy

if __name__ == "__main__":
    env = VecNormalize(fmab_gym.sb3_vec_env(4, horizon=100, n_arms=4, signal="regret"))
    model = PPO("MlpPolicy", env, n_steps=32, batch_size=512, gamma=0.9, seed=0).learn(15_000)
    entrants = {"my PPO": SB3Policy(model), "random": "random"}
    print(evaluate(entrants, horizon=100, n_arms=4, runs=20))
