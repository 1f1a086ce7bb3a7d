"""The harness: run policies on scenarios and get a leaderboard.

`evaluate` plays policies and returns a `Board`. `load` reads a board back from a folder of stored
runs, and `leaderboard` returns the published one. `tune` searches for a policy's best parameters,
`sweep` varies a parameter or an option, and `trace` records one run round by round.
"""

import lazy_loader

from fmab_gym._utils import shadowing

# A user's own file may have the name of one of our packages, which needs a clear error.
shadowing.require_ours("policies")
shadowing.explain_hidden_modules(__name__)

# The public names are listed in `__init__.pyi`. Each is imported when it is first used, so that
# importing this package is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
