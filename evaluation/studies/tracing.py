"""`trace`: one run, pull by pull and message by message."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evaluation.run.loop import failure
from evaluation.run.plan import plan_scenario
from fmab_gym._utils import limits
from fmab_gym._utils.seeding import check_seed
from fmab_gym.arrays import Ints
from fmab_gym.network.state import LOG_COLUMNS, NEVER, logged_messages
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import IDLE, Problem
from fmab_gym.simulation.simulation import Simulation
from policies.factory import as_policy
from policies.harness_api.inspecting import require_fit, setting_for
from policies.harness_api.playing import fresh, network_of, play_round, yielding_to_ctrl_c
from policies.interface.policy import Policy, warn_of_concerns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BYTES_PER_PULL = 100


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """`pulls` has a row per pull, and `messages` a row each time that one set out for a receiver.

    The server is -1. `arrived` is empty if a message was lost, or still under way at the end.
    """

    policy: str
    seed: int
    problem: Problem
    regret: float
    pulls: pd.DataFrame
    messages: pd.DataFrame

    def plot(self, first: int = 1, last: int | None = None) -> "Figure":
        """Pulls and messages on one timeline, from round `first` to round `last`."""
        from evaluation.report.timeline import timeline_figure

        title = f"{self.policy}, seed {self.seed}"
        return timeline_figure(self.pulls, self.messages, self.problem, title, first, last)

    def __repr__(self) -> str:
        lost, bits = self.messages["arrived"].isna().sum(), self.messages["bits"].sum()
        return (
            f"{self.policy}, seed {self.seed}: {len(self.pulls):,} pulls with regret "
            f"{self.regret:,.6g}; {len(self.messages):,} messages of {bits:,} bits in all, "
            f"of which {lost:,} did not arrive"
        )


def trace(policy: Any, seed: int = 0, **env_options: Any) -> Trace:
    """Replay the run that has this `seed` in `board.runs()`. `env_options` include `scenario`."""
    (label, given), seed = as_policy(policy), check_seed(seed)
    setting = setting_for(given, plan_scenario(None, env_options).setting)
    require_fit(given, setting, seed)
    return yielding_to_ctrl_c(given, lambda: _traced(label, given, setting, seed))


def _traced(label: str, given: Policy, setting: Setting, seed: int) -> Trace:
    horizon, n_agents = setting.problem.horizon, setting.problem.n_agents
    limits.check_memory(_BYTES_PER_PULL * horizon * n_agents, "this trace", "use a shorter horizon")
    played = fresh(given, as_defined=True)
    simulation = Simulation(setting, 1, played.communication == "broadcast", keeps_log=True)
    problem, world = simulation.start(seed).problem, simulation.worlds[0]
    warn_of_concerns(played, problem, label)
    arms, rewards = np.empty((horizon, n_agents), np.int64), np.empty((horizon, n_agents))
    pulled, when = np.zeros(arms.shape, bool), "in reset"
    try:
        played.reset(problem, seed)
        played.channel.keeps_log = True
        for before in range(horizon):
            when, active = f"in round {before + 1}", world.active.copy()
            if not play_round(played, simulation):
                break
            pulled[before] = active & (world.last_arm != IDLE)
            arms[before], rewards[before] = world.last_arm, world.last_reward
    except Exception as error:
        raise failure(label, seed, when, played, error) from error
    logs = [np.empty((0, len(LOG_COLUMNS)), np.int64)]
    logs += map(logged_messages, filter(None, (network_of(played), *simulation.networks.values())))
    rounds, agents = np.nonzero(pulled)
    pulls = {"round": rounds + 1, "agent": agents, "arm": arms[pulled], "reward": rewards[pulled]}
    messages = _message_table(np.concatenate(logs))
    return Trace(label, seed, problem, simulation.regret().static, pd.DataFrame(pulls), messages)


def _message_table(log: Ints) -> pd.DataFrame:
    table = pd.DataFrame(log, columns=LOG_COLUMNS).sort_values(
        "sent", kind="stable", ignore_index=True
    )
    return table.assign(arrived=table["arrived"].astype("Int64").mask(table["arrived"] == NEVER))
