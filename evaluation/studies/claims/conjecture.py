"""The conjecture: for each suboptimal arm, sum_t P{n[i,m](t) < n_m(t)/2 - 1} is finite.

Here n[i,m](t) is the number of agent i's pulls of arm m after round t, and n_m(t) is the largest
such number among the agents. Where the inequality holds, the agent *lags* on that arm. This module
judges whether the running sum of the lags, which `lags.py` counts, levels off.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evaluation.report import style
from evaluation.report.looks import SERIES_COLOURS
from evaluation.report.tables import Cell, Table, number_cell
from evaluation.results.entry import RUNS_PER_ROOT
from evaluation.results.statistics import mean_interval
from evaluation.run.progress import progress_bar
from evaluation.studies.claims.finding import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    Finding,
    Verdict,
    combined,
    tally,
)
from evaluation.studies.claims.lags import lag_sums
from fmab_gym.arrays import Floats, Ints
from fmab_gym.options.setting import Setting, make_setting
from policies.zoo import fed_ucb_ue

_BINS_PER_DECADE = 8
_ARM_RANKS = ("2nd", "3rd", "4th", "5th")


def judge_sum(previous: Floats, last: Floats) -> str:
    """Judge whether a sum is finite, from what each run added to it in its last two decades.

    A finite sum must grow by less and less. The claim holds if the last decade of rounds adds at
    most half as much as the previous one, and fails if it adds more, each by a 95% interval.
    """
    if not last.any():
        return HOLDS
    _, most_above_half = mean_interval(last - previous / 2)
    if most_above_half <= 0:
        return HOLDS
    least_increase, _ = mean_interval(last - previous)
    return FAILS if least_increase > 0 else INCONCLUSIVE


class _InstanceResult(NamedTuple):
    """The lags on one instance. Only suboptimal arms are kept, in the order of their gaps.

    Attributes:
        gaps: Each arm's gap.
        sums: For each rule of `underexplored`, the running sums by run, bin and arm.
    """

    gaps: Floats
    sums: dict[str, Floats]


def examine(
    instances: int, decades: int, runs: int, root: int, workers: int, progress: bool
) -> Finding:
    """Count lags for 10^decades rounds, and judge the sum of each rule, instance and arm."""
    even_in_log_time = np.logspace(0, decades, _BINS_PER_DECADE * decades + 1)
    bin_ends = np.unique(even_in_log_time.round().astype(np.int64))
    seeds = (root * RUNS_PER_ROOT + np.arange(runs)).tolist()
    results = _play_instances(instances, bin_ends, seeds, workers, progress)

    # These are the bins that end the last three decades.
    decade_ends = np.searchsorted(bin_ends, 10 ** np.arange(decades - 2, decades + 1))
    rows = []
    verdicts = []
    for rule in fed_ucb_ue.RULES:
        arm_verdicts = []
        for instance, result in enumerate(results):
            for arm, gap in enumerate(result.gaps):
                sums = result.sums[rule][:, decade_ends, arm]
                previous, last = np.diff(sums, axis=1).T
                verdict = judge_sum(previous, last)
                arm_verdicts.append(verdict)
                numbers = map(number_cell, [gap, *sums.mean(axis=0)])
                rows.append([Cell(rule), Cell(str(instance), instance), *numbers, Cell(verdict)])
        claim = f"the lag sum is finite, with underexplored={rule}"
        evidence = tally(arm_verdicts, "suboptimal arms")
        verdicts.append(Verdict(claim, combined(arm_verdicts), evidence))

    sum_headings = [f"sum to {round_:,}" for round_ in bin_ends[decade_ends]]
    header = ["rule", "instance", "gap", *sum_headings, "verdict"]
    table = Table(f"The conjecture's running sum, {runs:,} runs", header, rows, notes=[])
    return Finding("conjecture", verdicts, table, _figure(results, bin_ends))


def _play_instances(
    instances: int, bin_ends: Ints, seeds: list[int], workers: int, progress: bool
) -> list[_InstanceResult]:
    """Play each rule on each instance with each seed, on a pool of threads."""
    horizon = int(bin_ends[-1]) + 1
    total = instances * len(fed_ucb_ue.RULES) * len(seeds)
    results = []
    with progress_bar("runs", total, progress) as meter, ThreadPoolExecutor(workers) as pool:

        def play(setting: Setting, rule: str, seed: int) -> Floats:
            sums = lag_sums(setting, rule, seed, bin_ends)
            meter.advance(1)
            return sums

        for instance in range(instances):
            setting = make_setting(scenario="conjecture", instance_seed=instance, horizon=horizon)
            means = setting.instance(0).local_means.mean(axis=0)
            suboptimal_arms = np.argsort(-means)[1:]
            sums_by_rule = {}
            for rule in fed_ucb_ue.RULES:
                sums_by_run = list(pool.map(partial(play, setting, rule), seeds))
                sums_by_rule[rule] = np.stack(sums_by_run)[:, :, suboptimal_arms]
            results.append(_InstanceResult(means.max() - means[suboptimal_arms], sums_by_rule))
    return results


def _figure(results: list[_InstanceResult], bin_ends: Ints) -> Figure:
    """Draw the probability of a lag above its running sum, with a column for each rule."""
    bin_widths = np.diff(bin_ends, prepend=0)[:, None]
    colours = SERIES_COLOURS[: len(_ARM_RANKS)]
    largest_sum = 1.0
    with style.new_figure(5) as figure:
        top_row, bottom_row = figure.subplots(2, len(fed_ucb_ue.RULES), sharex=True, sharey="row")
        for rule, top, bottom in zip(fed_ucb_ue.RULES, top_row, bottom_row, strict=True):
            for result in results:
                mean_sums = result.sums[rule].mean(axis=0)
                largest_sum = max(largest_sum, mean_sums.max())
                probabilities = np.diff(mean_sums, axis=0, prepend=0) / bin_widths
                for arm, colour in enumerate(colours):
                    top.plot(bin_ends, probabilities[:, arm], color=colour, lw=0.9)
                    bottom.plot(bin_ends, mean_sums[:, arm], color=colour, lw=0.9)
            top.set_title(f"underexplored={rule}")
            bottom.set_xlabel("round t")

        style.wide_scale(bottom_row[0], "x", bin_ends)
        style.wide_scale(bottom_row[0], "y", [0, 1, largest_sum])
        top_row[0].set_ylabel("P(lag event at t)")
        bottom_row[0].set_ylabel("running sum")
        figure.legend(
            [Line2D([], [], color=colour) for colour in colours],
            [f"{rank} best arm" for rank in _ARM_RANKS],
            loc="outside lower center",
            ncols=len(_ARM_RANKS),
            title="one line per instance",
        )
    return figure
