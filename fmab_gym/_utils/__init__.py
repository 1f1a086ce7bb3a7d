"""Utilities that know nothing of bandits: errors, checks, specs, seeds, limits and files."""
