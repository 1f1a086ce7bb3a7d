"""The zoo's policies by name, with what stores and boards need to know of each.

This module imports no policy, so the zoo can be listed without loading any of them.
"""

from typing import NamedTuple


class ZooEntry(NamedTuple):
    """What is known of a zoo policy without playing it.

    For an outside policy, a board finds `answers`, `reports` and `told` by watching it play. A zoo
    policy declares them here, and tests hold it to that.

    Attributes:
        class_name: The name of its class in `policies.zoo`.
        revision: The version by which stores know it. Raise this, and add pins, when a seed's
            results change.
        reference: Its paper's key in the reports' references.bib, or None if it has no paper.
        developed_on: The problems that its constants or weights were fitted on. Only our own
            policies have any that came from runs.
        answers: Whether it names a best arm under the objective "identify".
        reports: Whether it reports on demand.
        told: Which of the problem's numbers of "liars" and of "changes" it reads.
    """

    class_name: str
    revision: int = 1
    reference: str | None = None
    developed_on: str | None = None
    answers: bool = False
    reports: bool = False
    told: tuple[str, ...] = ()


_FRUGAL = "model1, model2, bernoulli and other families, but none with rare clicks or over 30 arms"

ZOO = {
    "fed-ucb-ue": ZooEntry("FedUCBUE", reference="yan2022uncoordinated"),
    "gossip-ucb": ZooEntry("GossipUCB", reference="zhu2021gossiping"),
    "pf-ucb": ZooEntry("PFUCB", revision=2, reference="shi2021personalization"),
    "fed1-ucb": ZooEntry("Fed1UCB", reference="shi2021federated"),
    "drrb": ZooEntry("DRRB", reference="zhang2025distributed"),
    "private-gossip-ucb": ZooEntry("PrivateGossipUCB", revision=2, reference="zhu2021gossiping"),
    "gse": ZooEntry("GSE", reference="liu2025distributed"),
    "drfed-ucb": ZooEntry("DrFedUCB", reference="xu2023decentralized"),
    "dducb": ZooEntry("DDUCB", revision=2, reference="martinez2019decentralized"),
    "coop-ucb2": ZooEntry("CoopUCB2", reference="landgren2020distributed"),
    "fed-mom-ucb": ZooEntry("FedMoMUCB", reference="demirel2022federated", told=("liars",)),
    "resilient-ucb": ZooEntry("ResilientUCB", reference="zhu2023byzantine", told=("liars",)),
    "fed-exp3": ZooEntry("FedExp3", reference="yi2023doubly"),
    "fed-elim": ZooEntry("FedElim", reference="reddy2023almost", answers=True),
    "w-cpe": ZooEntry("WCPE", reference="reda2022near", answers=True),
    "ucb-odc": ZooEntry("UCBODC", reference="chen2023demand"),
    "gosine": ZooEntry("GosInE", reference="chawla2020gossiping"),
    "fed-thompson": ZooEntry("FedThompson"),
    "frugal-ucb": ZooEntry("FrugalUCB", revision=2, developed_on=_FRUGAL),
    "frugal-graph": ZooEntry("FrugalGraph", revision=2, developed_on=_FRUGAL),
    "frugal-personal": ZooEntry("FrugalPersonal", developed_on=_FRUGAL),
    "frugal-private": ZooEntry("FrugalPrivate", developed_on=_FRUGAL),
    "frugal-robust": ZooEntry("FrugalRobust", developed_on=_FRUGAL, told=("liars",)),
    "frugal-drift": ZooEntry("FrugalDrift", developed_on=_FRUGAL, told=("changes",)),
    "ppo": ZooEntry("PPO", developed_on="model1 and model2"),
    "ppo-talk": ZooEntry(
        "PPOTalk",
        revision=2,
        reports=True,
        developed_on="normal and uniform means, with its recipe chosen on model1, model2 and "
        "misleading, as the best of three training seeds",
    ),
    "random": ZooEntry("Random"),
    "greedy": ZooEntry("Greedy"),
    "local-ucb": ZooEntry("LocalUCB"),
    "central-ucb": ZooEntry("CentralUCB"),
}

# These are the policies that were made for each setting. docs/zoo.md opens with the same table.
SUITED = {
    "A server, on any links": ["frugal-ucb", "fed-thompson", "ppo", "fed-ucb-ue", "fed1-ucb"],
    "Uploads that cost": ["ppo-talk", "pf-ucb"],
    "No server": ["frugal-graph", "gossip-ucb", "drrb"],
    "No server, and links that fail": ["frugal-graph", "gse", "drfed-ucb"],
    "No server, and identical agents": ["frugal-graph", "dducb", "coop-ucb2", "gosine"],
    "Agents with different rates": ["ucb-odc"],
    "Agents with different arms": ["fed-thompson", "ucb-odc"],
    "Personal objectives or weights": ["frugal-personal", "pf-ucb", "w-cpe"],
    "Private rewards": ["frugal-private", "private-gossip-ucb"],
    "Liars, or heavy tails": ["frugal-robust", "fed-mom-ucb", "resilient-ucb"],
    "Means that change": ["frugal-drift", "fed-exp3"],
    "Naming the best arm": ["fed-elim", "w-cpe"],
    "Reference rows": ["random", "greedy", "local-ucb", "central-ucb"],
}
