"""The built-in policies, one algorithm a file."""

from importlib import import_module
from typing import Any, NamedTuple


class ZooEntry(NamedTuple):
    class_name: str
    # Stores know a zoo policy by this. Raise it, and add pins, when a seed's results change.
    revision: int = 1


ZOO = {
    "fed-ucb-ue": ZooEntry("FedUCBUE"),
    "gossip-ucb": ZooEntry("GossipUCB"),
    "pf-ucb": ZooEntry("PFUCB", revision=2),
    "fed1-ucb": ZooEntry("Fed1UCB"),
    "drrb": ZooEntry("DRRB"),
    "private-gossip-ucb": ZooEntry("PrivateGossipUCB", revision=2),
    "fed-thompson": ZooEntry("FedThompson"),
    "frugal-ucb": ZooEntry("FrugalUCB", revision=2),
    "ppo": ZooEntry("PPO"),
    "random": ZooEntry("Random"),
    "greedy": ZooEntry("Greedy"),
    "local-ucb": ZooEntry("LocalUCB"),
    "central-ucb": ZooEntry("CentralUCB"),
}


def definition(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{name.replace('-', '_')}"), ZOO[name].class_name)
