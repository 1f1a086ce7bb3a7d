"""Playing some of an entry's runs again, apart from the others and on a fresh copy of the policy.

A run must depend on its seed alone. If its result differs the second time, it depended on the
runs that were played with it or before it, or on something that has changed since.
"""

from collections.abc import Mapping

import numpy as np

from evaluation.results.entry import Entry
from evaluation.results.measures import WhatToMeasure
from evaluation.results.run import Eligibility, Run, runs_agree
from evaluation.run.jobs import Compute, Job
from evaluation.run.plan import PlannedEntry
from evaluation.run.scheduling import run_jobs
from policies.harness_api.inspecting import runs_compiled
from policies.interface.policy import Policy
from policies.interface.training_mode import EVAL_ADVICE

_FEWEST_REPEATS = 3  # These are the first run, the middle one and the last.
_RUNS_PER_REPEAT = 50  # One more run is repeated for each this many that an entry has.
_MOST_COMPILED_REPEATS = 20
_MOST_PLAIN_REPEATS = 5
_MOST_REGROUPED = 60  # A batched policy also repeats up to this many runs in one new batch.


def seeds_to_repeat(policy: Policy, regrets: Mapping[int, float]) -> list[int]:
    """Return the seed of the worst run, and then some seeds spread from the first to the last.

    `regrets` has each run's final regret, by seed. The worst run is the likeliest to have taken a
    rare branch.
    """
    if not regrets:
        return []

    seeds = sorted(regrets)
    most = _MOST_COMPILED_REPEATS if runs_compiled(policy) else _MOST_PLAIN_REPEATS
    count = min(most, _FEWEST_REPEATS + len(seeds) // _RUNS_PER_REPEAT)
    worst = max(seeds, key=regrets.__getitem__)
    return list(dict.fromkeys([worst, *_evenly_spaced(seeds, count)]))


def _evenly_spaced(seeds: list[int], count: int) -> list[int]:
    """Return up to `count` of the seeds, evenly spaced from the first to the last."""
    positions = np.linspace(0, len(seeds) - 1, count).round().astype(int)
    return [seeds[position] for position in np.unique(positions)]


def _groups_to_repeat(policy: Policy, entry: Entry) -> list[list[int]]:
    """Return the seeds to play again, in groups. The seeds of one group may share a batch."""
    seeds = entry.seeds.tolist()
    regrets = dict(zip(seeds, entry.regret.tolist(), strict=True))
    groups = [[seed] for seed in seeds_to_repeat(policy, regrets)]

    # Where a batch's runs affect each other only slightly, few of them change. A batch with other
    # members than before tries many at little cost.
    if policy.batched and len(seeds) > len(groups):
        batch_size = min(_MOST_REGROUPED, len(seeds) // 2)
        groups.append(_evenly_spaced(seeds, batch_size))
    return groups


def repeat_runs(
    entries: Mapping[PlannedEntry, Entry], compute: Compute
) -> dict[PlannedEntry, Eligibility]:
    """Repeat a few runs of each finished entry, and return a verdict on those that differ."""
    jobs: dict[Job, PlannedEntry] = {}
    for planned, entry in entries.items():
        wanted = WhatToMeasure(entry.scenario.rounds, measures={})
        for group in _groups_to_repeat(planned.policy, entry):
            seeds = np.array(group)
            job = Job(planned.label, planned.policy, planned.scenario.setting, wanted, seeds)
            jobs[job] = planned

    differing_seeds: dict[PlannedEntry, list[int]] = {}

    def compare(job: Job, runs: list[Run]) -> None:
        planned = jobs[job]
        for repeated in runs:
            original = entries[planned].run(repeated.seed)
            if not runs_agree(repeated, original):
                differing_seeds.setdefault(planned, []).append(repeated.seed)

    if jobs:
        total = sum(len(job.seeds) for job in jobs)
        run_jobs(list(jobs), compute, compare, total, unit="runs repeated")
    return {
        planned: _verdict_on_difference(planned.policy, min(seeds))
        for planned, seeds in differing_seeds.items()
    }


def _verdict_on_difference(policy: Policy, seed: int) -> Eligibility:
    """Return the verdict on a policy whose run with this seed did not repeat."""
    if policy.batched:
        remedy = (
            "Update nothing from several rows, draw only from self.uniform and self.sample, and "
            f"compute in float64, since a batch's size changes how float32 rounds. {EVAL_ADVICE}"
        )
    else:
        remedy = (
            "Keep no state in a class or in globals, and draw only from self.rng and self.uniform"
        )
    note = (
        f"unranked: its run with seed {seed} gave another result when it was played again, "
        f"so its results may depend on `runs` and `workers`. {remedy}"
    )
    return Eligibility(ranked=False, note=note)
