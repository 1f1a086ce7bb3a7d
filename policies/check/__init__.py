"""The policy check: whether a policy is valid, repeatable and federated.

Start at `checks.py`. It runs the checks of `basics.py` on every policy, and then checks locality,
which means that no agent uses data that was not sent to it. The method depends on the policy:

- An `Agent` is taped, and then replayed alone from its tape (`replay.py`, `alone.py`).
- A team policy is played twice, once with one agent's rewards changed (`locality.py`).
- A batched policy is shown the same rows again, among different ones (`rows.py`).

`disclosure.py` is no check, but uses the same means to see what a policy reads of a problem.
"""
