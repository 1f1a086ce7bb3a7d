"""PPO-talk: our own network that also chooses when to report, trained with PPO by `fmab train`.

An agent holds each arm that it chooses for some rounds. At the end of a hold it runs the network of
ppo.py, with a second output, on version 2 of the features. It pulls the arm with the best score for
max(1, n[i,m] // 4) rounds, and then reports if that arm's second output is positive. The shipped
weights, in ppo_talk.npz, were trained on no scenario of ours (policies/learning/training.py); the
file holds the command and the seed.

Sent: on demand, M counts and M means up, and as many down to every agent.

The notation is that of policies/zoo/__init__.py.
"""

from pathlib import Path

from fmab_gym import FMABError
from fmab_gym.arrays import Info
from policies.toolkit import ANY_LINKS, ArmNetwork, ConfidenceAgent, load_weights


class PPOTalk(ConfidenceAgent):
    """A learned policy that weighs each report against its cost.

    Args:
        weights: The path of a weights file with growing holds, as `fmab train` writes. By default
            the shipped weights are used.

    Raises:
        FMABError: If the file cannot be read, or has holds of one length, which `PPO` plays.
    """

    def __init__(self, weights: str | None = None) -> None:
        path = Path(__file__).with_suffix(".npz") if weights is None else Path(str(weights))
        saved = load_weights(path)
        self.layers = saved.layers
        self.provenance = saved.provenance
        self.sync_period = saved.sync_period
        # What it handles depends on its training, so the instance overrides the class variable.
        vars(self)["made_for"] = (*ANY_LINKS, *saved.made_for)
        if saved.hold != 0:
            raise FMABError(f"{path} has holds of one length: play it as ppo,weights={path}")

    def reset(self) -> None:
        """Set up the network for this problem, so that the first `act` starts a hold."""
        self.network = ArmNetwork(self.layers, self.problem)
        self.is_on_demand = self.problem.sync_period == "on-demand"
        self.arm = 0
        self.hold_end = 0
        self.will_report = False

    def act(self, obs: Info, info: Info) -> int:
        """Choose an arm if the last hold is over, and make any report in a hold's last round."""
        if obs["time"] >= self.hold_end:
            scores = self.network.score(obs, info["broadcast"])
            self.arm = self.shared_argmax(scores)
            self.hold_end = obs["time"] + max(1, obs["counts"][self.arm] // 4)
            self.will_report = self.is_on_demand and self.network.reports_after(self.arm)

        further_rounds = self.hold_end - obs["time"] - 1
        if self.will_report:
            if further_rounds == 0:
                self.report()
            else:
                # The agent must be called in the hold's last round, in order to report then.
                further_rounds -= 1
        self.hold(further_rounds)
        return self.arm
