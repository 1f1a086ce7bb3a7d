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
    "gse": ZooEntry("GSE", reference="liu2025distributed"),
    "dducb": ZooEntry("DDUCB", reference="martinez2019decentralized"),
    "coop-ucb2": ZooEntry("CoopUCB2", reference="landgren2020distributed"),
    "fed-mom-ucb": ZooEntry("FedMoMUCB", reference="demirel2022federated"),
    "resilient-ucb": ZooEntry("ResilientUCB", reference="zhu2023byzantine"),
    "fed-exp3": ZooEntry("FedExp3", reference="yi2023doubly"),
    "fed-elim": ZooEntry("FedElim", reference="reddy2023almost"),
    "w-cpe": ZooEntry("WCPE", reference="reda2022near"),
    "fed-thompson": ZooEntry("FedThompson"),
    "frugal-ucb": ZooEntry("FrugalUCB", revision=2),
    "ppo": ZooEntry("PPO"),
    "random": ZooEntry("Random"),
    "greedy": ZooEntry("Greedy"),
    "local-ucb": ZooEntry("LocalUCB"),
    "central-ucb": ZooEntry("CentralUCB"),
}

# What each was made for. The zoo's page opens with the same table.
SUITED = {
    "A server": ["frugal-ucb", "fed-thompson", "ppo", "fed-ucb-ue", "fed1-ucb"],
    "No server": ["gossip-ucb", "drrb"],
    "No server, and links that fail": ["gse"],
    "No server, and identical agents": ["dducb", "coop-ucb2"],
    "Personal objectives or weights": ["pf-ucb", "w-cpe"],
    "Private rewards": ["private-gossip-ucb"],
    "Liars": ["fed-mom-ucb", "resilient-ucb"],
    "Means that change": ["fed-exp3"],
    "Naming the best arm": ["fed-elim", "w-cpe"],
    "Reference rows": ["random", "greedy", "local-ucb", "central-ucb"],
}


def definition(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{name.replace('-', '_')}"), ZOO[name].class_name)
