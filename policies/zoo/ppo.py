"""PPO: our own network on the periodic broadcast, trained with PPO and run here without torch.

Every `period` rounds each agent scores each arm m from its features f_m, which
fmab_gym/envs/features.py defines:

    h_m = relu(f_m W1 + b1),    score_m = relu(h_m W2 + mean_m(h_m) C + b2) . w

It pulls the best arm until the next decision. The shipped weights, in ppo.npz, were trained on
`model1` and `model2` at T = 1,000; the file holds the seed, and the command of release 1b7de6a.

Sent: the periodic broadcast.
"""

from pathlib import Path

from fmab_gym import FMABError
from fmab_gym.arrays import Info
from policies.toolkit import ANY_LINKS, ArmNetwork, ConfidenceAgent, load_weights


class PPO(ConfidenceAgent):
    """A learned policy on the broadcast, trained on model1 and model2 at T = 1,000.

    Args:
        weights: The path of a weights file whose holds all have one length. By default the shipped
            weights are used.

    Raises:
        FMABError: If the file cannot be read, or has growing holds, which `PPOTalk` plays.
    """

    made_for = ANY_LINKS

    def __init__(self, weights: str | None = None) -> None:
        path = Path(__file__).with_suffix(".npz") if weights is None else Path(str(weights))
        saved = load_weights(path)
        self.layers = saved.layers
        self.period = saved.hold
        self.provenance = saved.provenance
        if self.period == 0:
            raise FMABError(f"{path} has growing holds: play it as ppo-talk,weights={path}")

    def reset(self) -> None:
        """Set up the network for this problem, with no arm chosen yet."""
        self.network = ArmNetwork(self.layers, self.problem)
        self.arm = -1

    def act(self, obs: Info, info: Info) -> int:
        """Pull the arm that scored best at the latest decision, and decide again when it is due."""
        if self.arm < 0 or obs["time"] % self.period == 0:
            scores = self.network.score(obs, info["broadcast"])
            self.arm = self.shared_argmax(scores)
        return self.arm
