"""Locality of a batched policy: no row may depend on another.

Two runs are played as one batch. They are then shown to the policy again, with some rows swapped
for those of other runs. The rest must get the same actions. The batch keeps its size, so that a
network rounds as it did.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fmab_gym.arrays import Bools, Observation
from fmab_gym.envs.rows import as_rows, team_actions
from fmab_gym.simulation.simulation import Simulation
from policies.check.probe import Inconclusive, PolicyCheckError, Probe
from policies.harness_api.playing import explain_failure, fresh, reset_for_runs
from policies.interface.policy import Policy, warn_of_concerns
from policies.interface.training_mode import EVAL_ADVICE

_SEEDS, _OTHER_SEEDS = (0, 1), (2, 3)


def check_rows(policy: Policy, short: Probe, whole: Probe) -> str:
    """On the short run, each row is kept while each other is swapped, in some trial."""
    rows = np.arange(len(_SEEDS) * short.setting.problem.n_agents)
    halves = [
        (rows >> bit) % 2 == side for bit in range(int(rows[-1]).bit_length()) for side in (0, 1)
    ]
    every_third = np.arange(len(_SEEDS) * whole.setting.problem.n_agents) % 3 == 0
    for probe, trials in ((short, halves), (whole, [every_third])):
        actions = list(_play(policy, probe, None, []))
        for kept in trials:
            for round_, (was, now) in enumerate(
                zip(actions, _play(policy, probe, kept, actions), strict=True), 1
            ):
                if len(
                    moved := np.flatnonzero(kept & (was != now).reshape(len(kept), -1).any(axis=1))
                ):
                    raise PolicyCheckError(
                        "locality",
                        f"in round {round_:,}, row {moved[0]} got another action when only other "
                        f"rows had changed; treat each row on its own. {EVAL_ADVICE}",
                    )
    return f"locality ({len(halves) + 1} trials of its rows)"


def _play(policy: Policy, probe: Probe, kept: Bools | None, actions: list[Any]) -> Iterator[Any]:
    """The rows' actions. With `kept`, the runs follow `actions`, and the other rows are swapped."""
    policy, problem = fresh(policy), probe.setting.problem
    runs, others = (
        Simulation(probe.setting, 2, policy.communication == "broadcast") for _ in range(2)
    )
    for run, seed in enumerate(_SEEDS):
        runs.start(seed, run)
        others.start(_OTHER_SEEDS[run], run)
    warn_of_concerns(policy, problem, "", quietly=True)
    agents = len(_SEEDS), problem.n_agents
    try:
        reset_for_runs(policy, runs.instances[0].problem, _SEEDS)
        for before in range(min(probe.rounds, problem.horizon)):
            rows = _rows(policy, runs)
            if kept is not None:
                rows = {
                    key: np.where(kept[:, None], rows[key], each)
                    for key, each in _rows(policy, others).items()
                }
            yield (chosen := np.array(policy.act(rows, {})))
            followed = chosen if kept is None else actions[before]
            runs.step_all(team_actions(followed, agents, problem))
            if kept is not None:
                arms = np.where(others.world.held, others.world.means, -np.inf).argmax(axis=2)
                others.step_all(arms if chosen.ndim == 1 else np.hstack([arms, arms % 2]))
    except Exception as error:
        raise Inconclusive(
            f"it fails on a batch of two runs: {explain_failure(policy, error)}"
        ) from error


def _rows(policy: Policy, simulation: Simulation) -> Observation:
    obs, info = simulation.observe_all()
    return as_rows(obs, info if policy.communication == "broadcast" else {})
