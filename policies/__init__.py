"""Policies for federated bandits: the interface, the zoo and the tools to add your own.

To write a policy, subclass `Agent`, and `Server` if it has one. `Policy` and `CompiledPolicy`
choose for the whole team at once. `make_policy` builds a policy from its name, and `check_policy`
checks that one is valid and federated. The built-in algorithms are in `policies.zoo`.
"""

import lazy_loader

from fmab_gym._utils import shadowing

shadowing.explain_hidden_modules(__name__)

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# `from policies import *` must work without torch, which ArmPolicy needs.
__all__.remove("ArmPolicy")
