"""Experiments built on the harness: tuning, sweeps and the reproduction of published claims."""
