"""The frugal family's index, and the batch of pulls that it calls for.

With R rounds left, arm m has the mean x_m and the precision h_m, in team pulls of standard error u:

    L_m = log(1 + R / H_m),    H_m = sum_j min(h_m, sqrt(h_m h_j))
    bonus_m = u sqrt((2 L_m - 1.25 log(1 + L_m)) / h_m)

The leader l has the largest x, and sets the bar x_l + 0.6 bonus_l. An arm whose x_m + bonus_m is
above the bar is a challenger, and would fall to it after need_m more team pulls. It gets

    min(need_m / 3, 0.75 h_m^(2/3)) + (1 + lag / 10) sqrt(h_m) / 10

of them, where `lag` is the rounds that an answer takes. The leader then grows by up to a third and
lag / 20, towards twice the largest challenger's precision. With no challenger it grows 2 to 10
times, the more the safer its lead.
"""

import math

import numpy as np

from fmab_gym.arrays import Floats


def round_up(value: float) -> int:
    return math.ceil(value * (1 - 1e-9))  # rounding error in a whole number must not add a pull


class Planner:
    def __init__(self, unit: float, lag: float) -> None:
        self.unit, self.lag = unit, lag

    def bonuses(self, precisions: Floats, rounds_left: int) -> Floats:
        bonuses, roots_below = np.zeros(len(precisions)), 0.0
        for rank, arm in enumerate(np.argsort(precisions)):  # sorted, H takes one pass
            root = math.sqrt(precisions[arm])
            crowd = root * (roots_below + root * (len(precisions) - rank))
            level = math.log1p(rounds_left / crowd)
            bonuses[arm] = self.unit * math.sqrt(2 * level - 1.25 * math.log1p(level)) / root
            roots_below += root
        return bonuses

    def plan(
        self, means: Floats, precisions: Floats, leader: int, rounds_left: int
    ) -> tuple[Floats, int]:
        """Each challenger's team pulls, and the rounds on the leader after them."""
        bonuses, pulls = self.bonuses(precisions, rounds_left), np.zeros(len(means))
        bar, largest, slack = means[leader] + 0.6 * bonuses[leader], 0.0, np.inf
        for arm in range(len(means)):
            if arm == leader:
                continue
            precision, room = precisions[arm], bar - means[arm]
            slack = min(slack, room - bonuses[arm])
            if bonuses[arm] > room > 0:
                need = precision * ((bonuses[arm] / room) ** 2 - 1)
                least = (1 + self.lag / 10) * math.sqrt(precision) / 10
                pulls[arm] = min(need / 3, 0.75 * precision ** (2 / 3)) + least
                largest = max(largest, precision + pulls[arm])
        precision = precisions[leader]
        if largest:
            growth = min(2 * largest - precision, precision / 3 + self.lag / 20)
            return pulls, round_up(max(0.0, growth))
        safety = precision * min(abs(slack) / (0.8 * self.unit), 1e9) ** 2 if self.unit else np.inf
        return pulls, round_up(precision * min(9.0, max(1.0, safety)))
