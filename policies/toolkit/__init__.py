"""The building blocks of the zoo's policies, which you may use in policies of your own.

`ConfidenceAgent` is the base class. The rest are small parts that several algorithms share, such as
averaging at a server or among neighbours, and facts about the network. See docs/variants.md.
"""

from fmab_gym._utils import validate
from fmab_gym.problem.faults import mean_delay
from fmab_gym.problem.mixing import diameter_bound, spanning_tree, spectral_gap
from policies.learning.scoring import ArmNetwork
from policies.learning.weights import load_weights
from policies.toolkit.agent import ANY_LINKS, ConfidenceAgent
from policies.toolkit.averaging import Average, Consensus
from policies.toolkit.helpers import FOREVER, among, bounded, has_reached, laplace
from policies.toolkit.pulls import NewPulls
from policies.toolkit.ranges import ClipsRewards, checked_range
from policies.toolkit.weights import ObjectiveWeights, own_weight

__all__ = [
    "ANY_LINKS",
    "FOREVER",
    "ArmNetwork",
    "Average",
    "ClipsRewards",
    "ConfidenceAgent",
    "Consensus",
    "NewPulls",
    "ObjectiveWeights",
    "among",
    "bounded",
    "checked_range",
    "diameter_bound",
    "has_reached",
    "laplace",
    "load_weights",
    "mean_delay",
    "own_weight",
    "spanning_tree",
    "spectral_gap",
    "validate",
]
