"""Learned policies: training, weights and the Stable-Baselines3 adapter."""
