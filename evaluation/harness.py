"""`evaluate`: from a request to a board."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evaluation.commands import command_for
from evaluation.planning import Plan, make_plan
from evaluation.results import FIRST_TUNING_RUN, RUNS_PER_ROOT, Entry
from evaluation.running.jobs import Compute, Job, fit_to_machine
from evaluation.running.records import Run
from evaluation.running.scheduling import connected, run_jobs
from evaluation.storage.identity import library_versions, policy_identity, scenario_key
from evaluation.storage.store import Keys, Store
from evaluation.vetting import Standing, vet
from policies.base import warn_of_concerns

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
        **env_options: any option of FMAB-v0.
    """
    from evaluation.board import Board

    plan = make_plan(policies, scenario, suite, runs, seed, env_options)
    request = {"policies": policies, "scenario": scenario, "suite": suite}
    command = command_for(
        "run", "evaluate", request | {"runs": plan.runs, "seed": plan.root} | env_options
    )
    return Board(play_plan(plan, Compute(workers, client, progress), out, command))


def play_plan(
    plan: Plan, compute: Compute, out: str | Path | None, command: str, tuning: bool = False
) -> list[Entry]:
    """Play what the store lacks. Tuning has seeds of its own, and keeps final values only."""
    compute = fit_to_machine(plan, compute, keeps_curves=not tuning)
    first_seed = plan.root * RUNS_PER_ROOT + (FIRST_TUNING_RUN if tuning else 0)
    seeds = first_seed + np.arange(plan.runs)
    with ExitStack() as stack:
        compute = stack.enter_context(connected(compute))
        store = None if out is None else stack.enter_context(Store.for_writing(Path(out)))
        # Identities come first: running a policy may change globals that they cover.
        policies = {id(pairing.policy): pairing.policy for pairing in plan.pairings}
        identities = {key: policy_identity(each) for key, each in policies.items() if store}
        scenarios = {pairing.scenario for pairing in plan.pairings}
        scenario_keys = {each: scenario_key(each.setting) for each in scenarios if store}
        standings = {
            key: Standing(True) if tuning else vet(each, plan.pairings)
            for key, each in policies.items()
        }
        entries: list[Entry] = []
        jobs: dict[Job, tuple[Entry, Keys | None]] = {}
        warned: dict[type, frozenset[str]] = {}
        for scenario, label, policy, contender in plan.pairings:
            ranked, note = standings[id(policy)]
            # Variants of one policy share their warnings, and trials give none.
            policy._warned |= warned.get(type(policy), frozenset())
            concerns = warn_of_concerns(policy, scenario.setting.problem, label, quietly=tuning)
            warned[type(policy)], notes = policy._warned, [*filter(None, [note]), *concerns]
            record = scenario.record
            record = replace(record, rounds=record.rounds[-1:]) if tuning else record
            entry = Entry(
                record, label, ranked, notes, command, library_versions(), seeds, contender
            )
            keys, missing = None, seeds
            if store:
                identity = identities[id(policy)]
                keys = Keys(scenario_keys[scenario], identity.key)
                store.enter(entry, keys, identity.details)
                missing = np.setdiff1d(seeds, store.restore(entry, keys))
            entries.append(entry)
            jobs[Job(label, policy, scenario.setting, record.rounds, missing)] = entry, keys

        def keep(job: Job, finished: list[Run]) -> None:
            entry, keys = jobs[job]
            entry.keep(finished)
            if store and keys:
                store.add_runs(keys, finished)

        run_jobs(list(jobs), compute, keep, total=len(seeds) * len(entries))
    return entries
