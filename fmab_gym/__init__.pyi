from ._utils.errors import FMABError as FMABError
from .envs.features import arm_features as arm_features
from .envs.optional import parallel_env as parallel_env
from .envs.optional import sb3_vec_env as sb3_vec_env
from .envs.rows import as_rows as as_rows
from .envs.rows import from_rows as from_rows
from .problem.definition import Problem as Problem
from .problem.graph import Graph as Graph
from .problem.scenarios import register_scenario as register_scenario

__version__: str
