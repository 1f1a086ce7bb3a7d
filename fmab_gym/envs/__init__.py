"""Views of the simulation for Gymnasium, PettingZoo and Stable-Baselines3.

Each view wraps a `Simulation`, so all of them give the same trajectories. Start at `single.py`.

- The views are `single.py` (FMAB-v0), `vector.py`, `parallel.py` (PettingZoo) and `sb3.py`, whose
  compiled loop is in `slots.py`. Users make the last two through `optional.py`.
- `spaces.py` and `rendering.py` serve the views.
- `rows.py`, `features.py` and `own_features.py` turn observations into a network's inputs.
- `training_record.py`, `learners.py`, `normalisation.py` and `witness.py` keep track of how a
  Stable-Baselines3 model was trained, so that a board can play it in the same way.
"""
