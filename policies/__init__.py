"""Policies for federated bandits: the interface, the zoo and the tools to add your own."""

import lazy_loader

from fmab_gym._utils import shadowing

shadowing.explain_hidden_modules(__name__)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("ArmPolicy")  # it needs torch, which `import *` must not
