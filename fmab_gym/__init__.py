"""Federated multi-armed bandits as a Gymnasium environment.

Importing this package registers the environment, so that `gymnasium.make("FMAB-v0")` builds it.
The public names are listed in `__init__.pyi`, and are loaded on first use to keep the import quick.
"""

import gymnasium
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"

gymnasium.register(
    "FMAB-v0",
    entry_point="fmab_gym.envs.single:FMABEnv",
    vector_entry_point="fmab_gym.envs.vector:FMABVectorEnv",
)
