"""Learned policies: training them, storing their weights, and playing them on a board.

- `network.py` is the torch network that treats arms alike, and `training.py` is the recipe with
  which `fmab train` trains it on the episodes that `task.py` draws.
- `weights.py` stores its weights as plain numbers, and `scoring.py` runs them without torch.
- `adapter.py` plays any Stable-Baselines3 model as a policy. It loads the model with
  `sb3_files.py`, checks its training with `sb3_training.py`, and runs it with `sb3_network.py`.
"""
