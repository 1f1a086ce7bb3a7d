"""Locality of a batched policy: no row may depend on another.

Two runs are played as one batch. They are then shown to the policy again, with some rows swapped
for those of other runs. The rows that were kept must get the same actions as before. The batch
keeps its size, so that a network rounds as it did.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fmab_gym.arrays import Array, Bools, Observation
from fmab_gym.envs.rows import as_rows, team_actions
from fmab_gym.network.tape import WHOLE_ROUNDS
from fmab_gym.simulation.simulation import Simulation
from policies.check.probe import Coverage, Inconclusive, PolicyCheckError, Probe
from policies.check.stand_in import is_large
from policies.harness_api.playing import explain_failure, fresh_copy, reset_for_runs
from policies.interface.policy import Policy, warn_of_concerns
from policies.interface.training_mode import EVAL_ADVICE

# The batch has the runs of the first two seeds. The rows swapped in come from the other two.
_SEEDS = (0, 1)
_DONOR_SEEDS = (2, 3)


def check_rows(policy: Policy, short_run: Probe, run: Probe) -> Coverage:
    """Check that a batched policy treats each row on its own, and return what was covered.

    The short run has a trial for every pair of rows in which one is kept and the other swapped. The
    whole run has one trial, which keeps every third row.

    Raises:
        PolicyCheckError: If a row's action depended on another row.
        Inconclusive: If the policy fails on a batch of two runs.
    """
    setting = short_run.setting if is_large(run.setting) else run.setting
    long_run = Probe(setting, min(run.rounds, WHOLE_ROUNDS))

    short_trials = _separating_masks(n_rows=len(_SEEDS) * short_run.setting.problem.n_agents)
    _run_trials(policy, short_run, short_trials)

    every_third = np.arange(len(_SEEDS) * setting.problem.n_agents) % 3 == 0
    _run_trials(policy, long_run, [every_third])

    return Coverage(f"locality ({len(short_trials) + 1} trials of its rows)", long_run.rounds)


def _separating_masks(n_rows: int) -> list[Bools]:
    """Return masks such that, for any two rows, some mask has the first and not the second.

    Any two indexes differ in some bit. So each bit gives two masks: the rows in which it is 0, and
    those in which it is 1.
    """
    rows = np.arange(n_rows)
    masks = []
    for bit in range((n_rows - 1).bit_length()):
        bit_values = (rows >> bit) % 2
        masks.append(bit_values == 0)
        masks.append(bit_values == 1)
    return masks


def _run_trials(policy: Policy, probe: Probe, masks: Sequence[Bools]) -> None:
    """Raise if the rows of some mask get other actions when all the other rows are swapped."""
    baseline = list(_play_batch(policy, probe, is_kept=None, baseline=[]))

    for is_kept in masks:
        trial = _play_batch(policy, probe, is_kept, baseline)
        for round_, (expected, actual) in enumerate(zip(baseline, trial, strict=True), start=1):
            # With reports on demand, a row's action has two entries.
            differs = (expected != actual).reshape(len(is_kept), -1).any(axis=1)
            moved_rows = np.flatnonzero(is_kept & differs)
            if len(moved_rows) > 0:
                raise PolicyCheckError(
                    "locality",
                    "the check swapped some rows of a batch for those of other runs, and in round "
                    f"{round_:,}, row {moved_rows[0]} got another action when only other rows had "
                    f"changed; treat each row on its own. {EVAL_ADVICE}",
                )


def _play_batch(
    policy: Policy, probe: Probe, is_kept: Bools | None, baseline: Sequence[Array]
) -> Iterator[Array]:
    """Play the batch with a new copy of the policy, and yield the rows' actions in each round.

    Args:
        policy: The policy.
        probe: What to play.
        is_kept: Which rows to keep, while the rest are swapped for the donor runs'. With None,
            nothing is swapped, and the runs follow the policy's actions.
        baseline: The actions that the runs follow if rows are swapped, so that the kept rows are
            the same as they were without the swap.
    """
    policy = fresh_copy(policy)
    problem = probe.setting.problem
    hears_broadcast = policy.communication == "broadcast"
    runs = Simulation(probe.setting, len(_SEEDS), hears_broadcast)
    donors = Simulation(probe.setting, len(_DONOR_SEEDS), hears_broadcast)
    for index in range(len(_SEEDS)):
        runs.start(_SEEDS[index], index)
        donors.start(_DONOR_SEEDS[index], index)

    warn_of_concerns(policy, problem, label="", quietly=True)  # Now its reset will not warn.
    batch_shape = (len(_SEEDS), problem.n_agents)
    try:
        reset_for_runs(policy, runs.instances[0].problem, _SEEDS)
        for rounds_played in range(min(probe.rounds, problem.horizon)):
            rows = _rows_of(runs, hears_broadcast)
            if is_kept is not None:
                rows = _swap_rows(rows, _rows_of(donors, hears_broadcast), is_kept)
            actions = np.array(policy.act(rows, {}))
            yield actions

            if is_kept is None:
                runs.step_all(team_actions(actions, batch_shape, problem))
            else:
                runs.step_all(team_actions(baseline[rounds_played], batch_shape, problem))
                donors.step_all(_greedy_actions(donors, with_reports=actions.ndim != 1))
    except Exception as error:
        raise Inconclusive(
            f"it fails on a batch of two runs: {explain_failure(policy, error)}"
        ) from error


def _rows_of(simulation: Simulation, hears_broadcast: bool) -> Observation:
    """Return the observation of all of a simulation's runs as a batched policy's rows."""
    obs, info = simulation.observe_all()
    return as_rows(obs, info if hears_broadcast else {})


def _swap_rows(rows: Observation, donor_rows: Observation, is_kept: Bools) -> Observation:
    """Return the rows, with the donors' in place of those that are not kept."""
    return {key: np.where(is_kept[:, None], rows[key], donor_rows[key]) for key in donor_rows}


def _greedy_actions(simulation: Simulation, with_reports: bool) -> Any:
    """Return actions that keep the donor runs going: each agent's best arm by its sample means."""
    world = simulation.world
    arms = np.where(world.held, world.means, -np.inf).argmax(axis=2)
    if not with_reports:
        return arms
    reports = arms % 2  # Any rule will do by which some agents report and some do not.
    return np.hstack([arms, reports])
