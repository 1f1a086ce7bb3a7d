"""Policies for federated bandits: the interface, the zoo and the tools to add your own."""

from typing import TYPE_CHECKING

from fmab_gym.support.lazy import lazy_exports

if TYPE_CHECKING:
    from policies.agents import Agent, PerAgentPolicy
    from policies.base import Policy, SuitabilityWarning
    from policies.checking.checks import CheckReport, PolicyCheckError, check_policy
    from policies.compiled import CompiledPolicy
    from policies.learning.adapter import SB3Policy
    from policies.registry import make_policy, policy_names, register_policy

__all__ = [
    "Agent",
    "CheckReport",
    "CompiledPolicy",
    "PerAgentPolicy",
    "Policy",
    "PolicyCheckError",
    "SB3Policy",
    "SuitabilityWarning",
    "check_policy",
    "make_policy",
    "policy_names",
    "register_policy",
]

__getattr__ = lazy_exports(
    __name__,
    Agent="agents",
    CheckReport="checking.checks",
    CompiledPolicy="compiled",
    PerAgentPolicy="agents",
    Policy="base",
    PolicyCheckError="checking.checks",
    SB3Policy="learning.adapter",
    SuitabilityWarning="base",
    check_policy="checking.checks",
    make_policy="registry",
    policy_names="registry",
    register_policy="registry",
)
