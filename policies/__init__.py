"""Policies for federated bandits: the interface, the zoo and the tools to add your own."""

from typing import TYPE_CHECKING

from fmab_gym.support.lazy import lazy_exports

if TYPE_CHECKING:
    from policies.agents.interface import EVERYONE, IDLE, SERVER, Agent, Message, Server
    from policies.agents.policy import PerAgentPolicy
    from policies.base import Policy, SuitabilityWarning
    from policies.checking.checks import CheckReport, PolicyCheckError, check_policy
    from policies.compiled import CompiledPolicy
    from policies.learning.adapter import SB3Policy
    from policies.registry import make_policy, policy_names, register_policy

__all__ = [
    "EVERYONE",
    "IDLE",
    "SERVER",
    "Agent",
    "CheckReport",
    "CompiledPolicy",
    "Message",
    "PerAgentPolicy",
    "Policy",
    "PolicyCheckError",
    "SB3Policy",
    "Server",
    "SuitabilityWarning",
    "check_policy",
    "make_policy",
    "policy_names",
    "register_policy",
]

__getattr__ = lazy_exports(
    __name__,
    EVERYONE="agents.interface",
    IDLE="agents.interface",
    SERVER="agents.interface",
    Agent="agents.interface",
    Message="agents.interface",
    Server="agents.interface",
    CheckReport="checking.checks",
    CompiledPolicy="compiled",
    PerAgentPolicy="agents.policy",
    Policy="base",
    PolicyCheckError="checking.checks",
    SB3Policy="learning.adapter",
    SuitabilityWarning="base",
    check_policy="checking.checks",
    make_policy="registry",
    policy_names="registry",
    register_policy="registry",
)
