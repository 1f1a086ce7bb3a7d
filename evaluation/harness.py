"""`evaluate`: plan the runs, check the policies, play, store, and make the board."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evaluation.results.entry import Entry
from evaluation.results.measures import Measure, check_rank_by
from evaluation.results.run import Run
from evaluation.results.tuned import apply_suite_rules
from evaluation.run.entries import disclosures_of, open_entries
from evaluation.run.jobs import Compute, Job, fit_to_machine, jobs_for
from evaluation.run.plan import Plan, PlannedEntry, make_plan
from evaluation.run.provenance import command_for
from evaluation.run.repeats import repeat_runs
from evaluation.run.scheduling import connected, run_jobs
from evaluation.run.verdicts import Verdicts
from evaluation.store.cache import RunCache
from evaluation.store.database import Store
from evaluation.store.identity import measure_keys
from evaluation.store.rivals import in_order, with_rivals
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
    """Play each policy on each scenario, on shared instances and rewards, and return the board.

    Args:
        policies: specs, `Policy` or `Agent` classes, policies or SB3 models; a dict names them.
            The default is the suite's, or FedUCB-UE, Gossip-UCB and PF-UCB.
        scenario: a spec or function, a list of them, or a dict from names to specs or to dicts of
            env options. With `suite`, names among the suite's scenarios.
        suite: a suite's name or TOML file. Other arguments beat its values. On a suite with
            tracks, its own entries stand beside `policies`, from the package where they apply.
        track: one of the suite's tracks, or a list of them, whose scenarios alone are played.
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

    plan = make_plan(
        policies, scenario, suite, runs, seed, env_options, measures, rank_by, track=track
    )
    request = {"policies": policies, "scenario": scenario, "suite": suite, "track": track}
    command = command_for("run", "evaluate", request | plan.arguments | env_options)
    compute = Compute(workers, client, progress)
    # A store is to keep whole runs, which the package does not have.
    prefer_published = policies is None and out is None
    return Board(*play_with_rivals(plan, compute, out, command, prefer_published))


class Played(NamedTuple):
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
    """Play a plan, and put its suite's own entries beside it where the suite has tracks."""
    field = with_rivals(plan, prefer_published)
    played = Played([], [], plan.rank_by)
    if field.plan.entries:
        played = play_plan(field.plan, compute, out, command)
    scenarios = (planned.scenario.label for planned in plan.entries)
    entries = in_order([*played.entries, *field.published], scenarios)
    return Played(entries, played.notes + field.notes, plan.rank_by)


def play_plan(plan: Plan, compute: Compute, out: str | Path | None, command: str) -> Played:
    """Play the runs that the store in `out` lacks, and check the outside policies on them."""
    compute = fit_to_machine(plan, compute)
    entries = open_entries(plan, command, measure_keys(plan.measures))
    with (
        connected(compute) as compute,
        nullcontext() if out is None else Store.for_writing(Path(out)) as store,
    ):
        cache = RunCache(store, plan)
        missing = {planned: cache.restore(planned, entry) for planned, entry in entries.items()}
        verdicts = Verdicts(plan, entries, missing, cache.stored_eligibility)
        cache.store_details(entries)
        jobs = jobs_for(plan, entries, missing, verdicts.awaits)
        # `rank_by` may name a recorded value, which is known once each policy has played.
        unplayed = {each for each in entries if may_record(each.policy) and len(missing[each])}

        def keep(job: Job, runs: list[Run]) -> None:
            planned = jobs[job]
            cache.keep(planned, entries[planned], runs)
            if eligibility := runs[0].eligibility:
                changed = verdicts.settle(planned, eligibility)
                cache.store_details({each: entries[each] for each in changed})
            is_last_to_play = unplayed == {planned}
            if is_last_to_play:
                recorded = [name for entry in entries.values() for name in entry.recorded]
                check_rank_by(plan.rank_by, [*plan.measures, *recorded])
            unplayed.discard(planned)

        run_jobs(list(jobs), compute, keep, total=sum(len(each.seeds) for each in entries.values()))
        if not plan.is_trial:
            _note_what_policies_did(entries, verdicts)
            verdicts.settle_repeats(repeat_runs(verdicts.to_repeat(), compute))
            cache.store_details(entries)
    skipped = [note for entry in entries.values() if not len(entry.seeds) for note in entry.notes]
    played = [entry for entry in entries.values() if len(entry.seeds)]
    apply_suite_rules(played)
    return Played(played, [*skipped, *cache.notes], plan.rank_by)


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
    remedy = "report on demand, or give it a sync_period of some rounds"
    if learned and learned.can_sample and not learned.is_sampled:
        remedy = (
            "its chance of a report stays below a half, so give it deterministic=false to sample"
        )
    elif planned.policy.batched and not learned:
        remedy = "if its chance of a report stays below a half, draw it with self.sample(logits)"
    return f"it never reported, so no agent heard from another during a run: {remedy}"
