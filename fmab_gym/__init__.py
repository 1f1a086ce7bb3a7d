"""Federated multi-armed bandits as a Gymnasium environment: `gym.make("FMAB-v0")`."""

from typing import TYPE_CHECKING

import gymnasium

from fmab_gym.support.errors import FMABError
from fmab_gym.support.lazy import lazy_exports

if TYPE_CHECKING:
    from fmab_gym.envs.optional import parallel_env, sb3_vec_env
    from fmab_gym.problem.definition import Problem
    from fmab_gym.problem.graph import Graph
    from fmab_gym.problem.scenarios import register_scenario

__version__ = "0.1.0"
__all__ = ["FMABError", "Graph", "Problem", "parallel_env", "register_scenario", "sb3_vec_env"]

__getattr__ = lazy_exports(
    __name__,
    Graph="problem.graph",
    Problem="problem.definition",
    parallel_env="envs.optional",
    register_scenario="problem.scenarios",
    sb3_vec_env="envs.optional",
)

gymnasium.register(
    "FMAB-v0",
    entry_point="fmab_gym.envs.single:FMABEnv",
    vector_entry_point="fmab_gym.envs.vector:FMABVectorEnv",
)
