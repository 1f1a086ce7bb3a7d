"""Views of the simulation for Gymnasium, PettingZoo and Stable-Baselines3."""
