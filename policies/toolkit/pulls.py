"""Telling a new reward from one that was seen before."""

from fmab_gym.arrays import Info


class NewPulls:
    """A detector of new pulls, for an agent that learns from each reward in turn.

    Under `activity`, an agent with no pull in a round still talks. Its `obs["last_reward"]` is then
    an old reward, which must not be counted again.

    Attributes:
        seen: The agent's total number of samples at the last call of `any`.
    """

    def __init__(self) -> None:
        self.seen = 0

    def any(self, obs: Info) -> bool:
        """Return whether the agent has pulled since the last call, and remember its counts.

        Args:
            obs: The agent's observation.

        Returns:
            True if `obs["last_arm"]` and `obs["last_reward"]` are new. The samples of a warm start
            are not pulls.
        """
        seen_before = self.seen
        self.seen = 0
        for count in obs["counts"]:
            self.seen += count
        return self.seen > seen_before and obs["last_arm"] >= 0
