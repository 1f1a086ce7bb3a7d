"""The dynamics of the game, and the simulation that every view of the environment shares.

Start with `world`, which holds a run's state as arrays. `dynamics` and `rewards` are the compiled
rules that advance it, and `truth` loads the true means into it. `simulation` is the Python object
that ties these together, and `actions` checks what it is given.

A *cell* is one agent's one arm. Kernels often address it by the flat index `agent * M + arm`.
"""
