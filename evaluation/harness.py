"""`evaluate`: from a request to a board."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluation.commands import command_for
from evaluation.measures import Measure
from evaluation.planning import make_plan
from evaluation.playing import play_plan
from evaluation.running.jobs import Compute

if TYPE_CHECKING:
    from evaluation.board import Board


def evaluate(
    policies: Any = None,
    scenario: Any = None,
    *,
    suite: str | Path | None = None,
    runs: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    client: Any = None,
    progress: bool | None = None,
    measures: Mapping[str, Measure] | None = None,
    rank_by: str | None = None,
    **env_options: Any,
) -> "Board":
    """Play each policy on each scenario, on shared instances and rewards, and return the board.

    Args:
        policies: specs, `Policy` or `Agent` classes, policies or SB3 models; a dict names them.
            The default is the suite's, or FedUCB-UE, Gossip-UCB and PF-UCB.
        scenario: a spec or function, a list of them, or a dict from names to specs or to dicts of
            env options. With `suite`, names among the suite's scenarios.
        suite: a suite's name or TOML file. Other arguments beat its values.
        runs: runs of each policy on each scenario; 200 by default.
        seed: the root, below 2^31; 0 by default. Run r has the seed `root * 2^32 + r`.
        workers: cores to use; all by default. Results do not depend on it.
        out: a folder whose store keeps each run. Stored runs are reused.
        client: a `dask.distributed.Client`, or a scheduler's address, to run on.
        progress: whether to show a bar; by default only in a terminal.
        measures: functions of a finished run, by name. Each becomes a column.
        rank_by: the measure to rank on, lowest first, or highest first with a leading "-".
        **env_options: any option of FMAB-v0.
    """
    from evaluation.board import Board

    plan = make_plan(policies, scenario, suite, runs, seed, env_options, measures, rank_by)
    request = {"policies": policies, "scenario": scenario, "suite": suite}
    command = command_for("run", "evaluate", request | plan.arguments | env_options)
    return Board(*play_plan(plan, Compute(workers, client, progress), out, command))
