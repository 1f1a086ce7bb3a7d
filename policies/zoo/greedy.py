"""A reference row: all agents pull the arm with the largest x_m in the periodic broadcast."""

from fmab_gym.arrays import Ints
from policies.kernels import View, kernel, shared_argmax
from policies.zoo.common import ZooPolicy


@kernel
def choose(state: tuple[()], view: View, actions: Ints) -> None:
    actions[:] = shared_argmax(view, view.broadcast_means)


class Greedy(ZooPolicy):
    """Reference: follow the broadcast, never explore."""

    choose = choose
