"""`trace`: one run, pull by pull and message by message."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evaluation.run.loop import make_policy_error
from evaluation.run.plan import plan_scenario
from fmab_gym._utils import limits
from fmab_gym._utils.seeding import check_seed
from fmab_gym.network.state import LOG_COLUMNS, NEVER, logged_messages
from fmab_gym.options.setting import Setting
from fmab_gym.problem.definition import IDLE, Problem
from fmab_gym.simulation.simulation import Simulation
from policies.factory import as_policy
from policies.harness_api.inspecting import require_fit, setting_for
from policies.harness_api.playing import fresh_copy, network_of, play_round, yielding_to_ctrl_c
from policies.interface.policy import Policy, warn_of_concerns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BYTES_PER_PULL = 100


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """Every pull and every message of one run, as `trace` returns them.

    Attributes:
        policy: The policy's label.
        seed: The run's seed.
        problem: The problem that the policy was given.
        regret: The run's static regret.
        pulls: A row for each pull, with its `round` (from 1), `agent`, `arm` and `reward`.
        messages: A row for each time that a message set out for a receiver, with the rounds in
            which it was `sent` and `arrived`, and its `sender`, `receiver`, `kind`, `scalars` and
            `bits`. The server is -1. `arrived` is empty if the message was lost, or was still under
            way at the end.
    """

    policy: str
    seed: int
    problem: Problem
    regret: float
    pulls: pd.DataFrame
    messages: pd.DataFrame

    def plot(self, first: int = 1, last: int | None = None) -> "Figure":
        """Draw the pulls and the messages on one timeline.

        Args:
            first: The first round to show.
            last: The last round to show. The default is the end of the run.

        Returns:
            A matplotlib figure.

        Raises:
            FMABError: If the rounds are out of range.
        """
        from evaluation.report.timeline import timeline_figure

        title = f"{self.policy}, seed {self.seed}"
        return timeline_figure(self.pulls, self.messages, self.problem, title, first, last)

    def __repr__(self) -> str:
        n_lost = self.messages["arrived"].isna().sum()
        bits = self.messages["bits"].sum()
        return (
            f"{self.policy}, seed {self.seed}: {len(self.pulls):,} pulls with regret "
            f"{self.regret:,.6g}; {len(self.messages):,} messages of {bits:,} bits in all, "
            f"of which {n_lost:,} did not arrive"
        )


def trace(policy: Any, seed: int = 0, **env_options: Any) -> Trace:
    """Play one run, and record every pull and every message.

    With a board's options and a `seed` from `board.runs()`, this replays that run exactly.

    Args:
        policy: A spec, or a `Policy` or `Agent` class or instance.
        seed: The run's seed.
        **env_options: Any option of FMAB-v0, including `scenario`.

    Returns:
        The run's pulls and messages.

    Raises:
        FMABError: If an argument is wrong, the policy fails, or the trace would not fit in memory.

    Examples:
        >>> from evaluation import trace
        >>> run = trace("fed-ucb-ue", n_agents=3, horizon=20, sync_period=10)
        >>> len(run.pulls)
        60
        >>> run.messages["sent"].unique().tolist()
        [10, 20]
    """
    label, policy = as_policy(policy)
    seed = check_seed(seed)
    scenario = plan_scenario(None, env_options)
    setting = setting_for(policy, scenario.setting)
    require_fit(policy, setting, seed)
    return yielding_to_ctrl_c(policy, lambda: _record_run(label, policy, setting, seed))


def _record_run(label: str, policy: Policy, setting: Setting, seed: int) -> Trace:
    """Play a copy of the policy a round at a time, and note what happens in each."""
    horizon = setting.problem.horizon
    n_agents = setting.problem.n_agents
    limits.check_memory(_BYTES_PER_PULL * horizon * n_agents, "this trace", "use a shorter horizon")

    # An accelerator sends no messages, so the policy plays by its definition.
    policy = fresh_copy(policy, as_defined=True)
    uses_broadcast = policy.communication == "broadcast"
    simulation = Simulation(setting, 1, uses_broadcast, keeps_log=True)
    problem = simulation.start(seed).problem
    world = simulation.worlds[0]
    warn_of_concerns(policy, problem, label)

    arms = np.empty((horizon, n_agents), np.int64)
    rewards = np.empty((horizon, n_agents))
    has_pulled = np.zeros((horizon, n_agents), bool)
    when = "in reset"
    try:
        policy.reset(problem, seed)
        policy.channel.keeps_log = True
        for row in range(horizon):
            when = f"in round {row + 1}"
            was_active = world.active.copy()
            if not play_round(policy, simulation):
                break
            has_pulled[row] = was_active & (world.last_arm != IDLE)
            arms[row] = world.last_arm
            rewards[row] = world.last_reward
    except Exception as error:
        raise make_policy_error(label, seed, when, policy, error) from error

    rows, agents = np.nonzero(has_pulled)
    pulls = pd.DataFrame(
        {"round": rows + 1, "agent": agents, "arm": arms[has_pulled], "reward": rewards[has_pulled]}
    )
    messages = _message_table(policy, simulation)
    return Trace(label, seed, problem, simulation.regret().static, pulls, messages)


def _message_table(policy: Policy, simulation: Simulation) -> pd.DataFrame:
    """Return the logs of the policy's network and of the broadcast's, in the order of sending."""
    logs = [np.empty((0, len(LOG_COLUMNS)), np.int64)]
    for network in (network_of(policy), *simulation.networks.values()):
        if network:
            logs.append(logged_messages(network))

    table = pd.DataFrame(np.concatenate(logs), columns=LOG_COLUMNS)
    table = table.sort_values("sent", kind="stable", ignore_index=True)
    never_arrived = table["arrived"] == NEVER
    return table.assign(arrived=table["arrived"].astype("Int64").mask(never_arrived))
