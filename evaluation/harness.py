"""`evaluate`: plan the runs, check the policies, play, store, and make the board.

This is the place to start reading the package. A request goes through these steps:

1. `run/plan.py` turns the arguments into a `Plan`, which has an entry for each policy on each
   scenario. On a suite with tracks, `store/rivals.py` adds the suite's own entries.
2. `store/cache.py` fills in the runs that the store has already.
3. `run/scheduling.py` plays the missing runs, each of which is stored as it finishes. An outside
   policy, which is one that is not in the zoo, is checked on its first run.
4. `run/repeats.py` plays a few of an outside policy's runs again, to see that they repeat.
   `run/verdicts.py` unranks a policy that fails either check.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evaluation.results.entry import Entry
from evaluation.results.measures import Measure, check_rank_by
from evaluation.results.run import Run
from evaluation.results.tuned import apply_suite_rules
from evaluation.run.entries import disclosures_of, empty_entries
from evaluation.run.jobs import Compute, Job, fit_to_machine, jobs_for
from evaluation.run.plan import Plan, PlannedEntry, make_plan
from evaluation.run.provenance import command_for
from evaluation.run.repeats import repeat_runs
from evaluation.run.scheduling import run_jobs, with_connected_client
from evaluation.run.verdicts import Verdicts
from evaluation.store.cache import RunCache
from evaluation.store.database import Store
from evaluation.store.identity import measure_keys
from evaluation.store.rivals import add_rivals, sort_by_scenario
from fmab_gym.arrays import Ints
from fmab_gym.problem.definition import ON_DEMAND
from policies.harness_api.inspecting import learned_facts, may_record

if TYPE_CHECKING:
    from evaluation.board import Board


def evaluate(
    policies: Any = None,
    scenario: Any = None,
    *,
    suite: str | Path | None = None,
    track: str | Sequence[str] | None = None,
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
    """Play each policy on each scenario, and return the board.

    All policies meet the same instances and the same rewards, so their runs can be compared in
    pairs. A policy from outside the zoo is checked as it plays, and is left unranked if it fails.
    A policy that cannot play a scenario is skipped there, with a warning and a note on the board.

    Args:
        policies: One policy, a list of them, or a dict from names to policies. Each is a spec such
            as "pf-ucb,confidence_scale=0.5", a `Policy` or `Agent` class or instance, or a
            Stable-Baselines3 model. The default is the suite's policies, or else FedUCB-UE,
            Gossip-UCB and PF-UCB. With `objective="identify"` or with arm sets, other zoo policies
            that suit the problem take the place of those three.
        scenario: A scenario's spec or function, a list of them, or a dict from names to specs or
            to dicts of env options. With `suite`, these are names among the suite's scenarios.
        suite: A suite's name or TOML file. The other arguments beat its values. On a suite with
            tracks, its own entries stand beside `policies`, and their runs are read from the
            package where the published ones apply.
        track: One of the suite's tracks, or a list of them. Only their scenarios are played.
        runs: The number of runs of each policy on each scenario. The default is the suite's, or
            else 200.
        seed: The root seed, below 2^31. Run r has the seed `root * 2^32 + r`. The default is the
            suite's, or else 0.
        workers: The number of cores to use. The default is all of them, or fewer if memory is
            short. Results do not depend on it.
        out: A folder whose store keeps each run as it finishes. Runs that are stored there are
            reused, so the same call resumes an interrupted one. `load` reads the folder back.
        client: A `dask.distributed.Client`, or a Dask scheduler's address, to run on.
        progress: Whether to show a progress bar. By default it shows only in a terminal.
        measures: Functions by name, each of which takes a finished run and returns a number. Each
            becomes a column of the board.
        rank_by: The measure to rank on, lowest first, or highest first with a leading "-".
            `best_arm_found` always goes highest first. The default is the regret, with the cost of
            any uploads, or the number of pulls with `objective="identify"`.
        **env_options: Any option of FMAB-v0, such as `horizon`, for all scenarios.

    Returns:
        A board with an entry for each policy on each scenario. It has only what was asked for,
        even if `out` holds more.

    Raises:
        ValueError: If an argument or an option is invalid, no policy can play any scenario, or the
            job would not fit in memory. Also if a policy does not compile or fails in a run, the
            store is damaged or another process is writing to it, or the cluster cannot be used.
        ImportError: If `client` or a policy needs an extra that is not installed.

    Examples:
        >>> from evaluation import evaluate
        >>> from policies import Agent
        >>> class Greedy(Agent):
        ...     def act(self, obs, info):
        ...         return obs["means"].argmax()
        >>> class Stubborn(Agent):
        ...     def act(self, obs, info):
        ...         return 0
        >>> board = evaluate([Stubborn, Greedy], means=[[0, 1]], noise=0, horizon=20, runs=3)
        >>> for row in board.summary().itertuples():
        ...     print(row.rank, row.policy, row.regret)
        1 Greedy 0.0
        2 Stubborn 20.0
    """
    from evaluation.board import Board

    plan = make_plan(
        policies, scenario, suite, runs, seed, env_options, measures, rank_by, track=track
    )
    request = {"policies": policies, "scenario": scenario, "suite": suite, "track": track}
    command = command_for("run", "evaluate", request | plan.arguments | env_options)
    compute = Compute(workers, client, progress)

    # A store must keep whole runs, and the package ships only their final values and mean curves.
    prefer_published = policies is None and out is None
    played = play_with_rivals(plan, compute, out, command, prefer_published)
    return Board(played.entries, played.notes, played.rank_by)


class Played(NamedTuple):
    """The result of playing a plan. Its fields are the arguments of `Board`.

    Attributes:
        entries: The entries that have runs.
        notes: Remarks on the whole board, such as why an entry was skipped.
        rank_by: The measure to rank on, or None for each scenario's usual one.
    """

    entries: list[Entry]
    notes: list[str]
    rank_by: str | None


def play_with_rivals(
    plan: Plan,
    compute: Compute,
    out: str | Path | None,
    command: str,
    prefer_published: bool = False,
) -> Played:
    """Play a plan, and put its suite's own entries beside it where the suite has tracks.

    With `prefer_published`, even the plan's own entries are read from the package where they can
    be, instead of being played.
    """
    lineup = add_rivals(plan, prefer_published)
    if lineup.plan.entries:
        played = play_plan(lineup.plan, compute, out, command)
    else:
        played = Played(entries=[], notes=[], rank_by=plan.rank_by)

    scenario_labels = [planned.scenario.label for planned in plan.entries]
    entries = sort_by_scenario([*played.entries, *lineup.published], scenario_labels)
    return Played(entries, played.notes + lineup.notes, plan.rank_by)


def play_plan(plan: Plan, compute: Compute, out: str | Path | None, command: str) -> Played:
    """Play the runs that the store in `out` lacks, and check the outside policies on them.

    `command` is the shell command or the call that reproduces the plan. Each entry records it.
    """
    compute = fit_to_machine(plan, compute)
    entries = empty_entries(plan, command, measure_keys(plan.measures))

    with with_connected_client(compute) as compute, _open_store(out) as store:
        cache = RunCache(store, plan)
        missing = {planned: cache.restore(planned, entry) for planned, entry in entries.items()}
        verdicts = Verdicts(plan, entries, missing, cache.stored_eligibility)
        cache.store_details(entries)

        _play_missing_runs(plan, compute, entries, missing, cache, verdicts)

        if not plan.is_trial:
            _note_what_policies_did(entries, verdicts)
            failures = repeat_runs(verdicts.entries_to_repeat(), compute)
            verdicts.record_repeats(failures)
            cache.store_details(entries)

    played = []
    notes_on_skipped = []
    for entry in entries.values():
        if len(entry.seeds):
            played.append(entry)
        else:
            notes_on_skipped += entry.notes
    apply_suite_rules(played)
    return Played(played, [*notes_on_skipped, *cache.notes], plan.rank_by)


def _open_store(out: str | Path | None) -> AbstractContextManager[Store | None]:
    """Return a context that gives the store in `out`, or None if there is no `out`."""
    if out is None:
        return nullcontext()
    return Store.for_writing(Path(out))


def _play_missing_runs(
    plan: Plan,
    compute: Compute,
    entries: Mapping[PlannedEntry, Entry],
    missing: Mapping[PlannedEntry, Ints],
    cache: RunCache,
    verdicts: Verdicts,
) -> None:
    """Play each entry's `missing` seeds, and pass on the runs and the verdicts as they come."""
    jobs = jobs_for(plan, entries, missing, verdicts.needs_check)
    # `rank_by` may name a recorded value. It is checked as soon as every policy that might record
    # one has played, so that a mistake is reported before all the other runs.
    yet_to_record = {
        planned for planned in entries if may_record(planned.policy) and len(missing[planned])
    }

    def keep_runs(job: Job, runs: list[Run]) -> None:
        planned = jobs[job]
        cache.keep(planned, entries[planned], runs)

        eligibility = runs[0].eligibility
        if eligibility is not None:
            changed = verdicts.record_check(planned, eligibility)
            cache.store_details({sibling: entries[sibling] for sibling in changed})

        is_last_to_record = yet_to_record == {planned}
        if is_last_to_record:
            recorded = [name for entry in entries.values() for name in entry.recorded]
            check_rank_by(plan.rank_by, [*plan.measures, *recorded])
        yet_to_record.discard(planned)

    total = sum(len(entry.seeds) for entry in entries.values())
    run_jobs(list(jobs), compute, keep_runs, total)


def _note_what_policies_did(entries: Mapping[PlannedEntry, Entry], verdicts: Verdicts) -> None:
    """Add to each finished entry what only playing can show: what it reads, and if it reports."""
    for planned, entry in entries.items():
        if not len(entry.seeds):
            continue
        if entry.tuning.in_tuned_suite or entry.tuning.was_tuned:
            entry.disclosures = disclosures_of(planned, may_play=True)
        if entry.sync_period == ON_DEMAND and not entry.final("uploads").any():
            verdicts.add_note(planned, _note_on_silence(planned))


def _note_on_silence(planned: PlannedEntry) -> str:
    """Return the note for an entry that could report on demand, and never did."""
    learned = learned_facts(planned.policy)
    if learned and learned.can_sample and not learned.is_sampled:
        remedy = (
            "its chance of a report stays below a half, so give it deterministic=false to sample "
            "its reports"
        )
    elif planned.policy.batched and not learned:
        remedy = (
            "if its chance of a report stays below a half, draw the decision with "
            "self.sample(logits)"
        )
    else:
        remedy = "make it report on demand, or give it a sync_period of some rounds"
    return f"it never reported, so no agent heard from another during a run: {remedy}"
