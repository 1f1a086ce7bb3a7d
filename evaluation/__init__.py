"""The harness: run policies on scenarios and get a leaderboard."""

import lazy_loader

from fmab_gym._utils import shadowing

shadowing.require_ours("policies")
shadowing.explain_hidden_modules(__name__)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
