"""The built-in policies, one algorithm a file."""

from importlib import import_module
from typing import Any, NamedTuple


class ZooEntry(NamedTuple):
    class_name: str
    # Stores know a zoo policy by this. Raise it, and add pins, when a seed's results change.
    revision: int = 1
    reference: str | None = None  # its paper's key in the reports' references.bib


ZOO = {
    "fed-ucb-ue": ZooEntry("FedUCBUE", reference="yan2022uncoordinated"),
    "gossip-ucb": ZooEntry("GossipUCB", reference="zhu2021gossiping"),
    "pf-ucb": ZooEntry("PFUCB", revision=2, reference="shi2021personalization"),
    "fed1-ucb": ZooEntry("Fed1UCB", reference="shi2021federated"),
    "drrb": ZooEntry("DRRB", reference="zhang2025distributed"),
    "private-gossip-ucb": ZooEntry("PrivateGossipUCB", revision=2, reference="zhu2021gossiping"),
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
