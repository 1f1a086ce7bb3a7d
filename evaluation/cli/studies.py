"""The commands that play many boards to answer a question: `fmab tune`, `sweep` and `reproduce`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evaluation.cli import options, output
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import parse_value, parse_values

# This matches a value of tune's --param: NAME, or NAME=LOW:HIGH.
_PARAM_PATTERN = re.compile(r"(?P<name>[^=]+)(?:=(?P<low>[^:]+):(?P<high>[^:]+))?")


@options.with_env_flags
def tune(
    *,
    policy: options.Policies = None,
    scenario: options.Scenarios = None,
    param: Annotated[
        list[str] | None,
        Option(
            help="A parameter to tune, as NAME or NAME=LOW:HIGH. Repeat to search several jointly. "
            "Default: what each policy declares."
        ),
    ] = None,
    low: Annotated[
        list[str] | None,
        Option(metavar="NUMBER", help="The low end of the range. Give one for each --param."),
    ] = None,
    high: Annotated[
        list[str] | None,
        Option(metavar="NUMBER", help="The high end of the range. Give one for each --param."),
    ] = None,
    budget: Annotated[
        int | None, Option(help="How many points each policy tries. Default: the suite's, or 14.")
    ] = None,
    tuning_runs: Annotated[
        int | None,
        Option(help="The runs that each point gets at first. Default: the suite's, or --runs."),
    ] = None,
    into: Annotated[
        Path | None, Option(metavar="SUITE", help="Write the chosen settings into this file.")
    ] = None,
    max_bits: Annotated[
        float | None, Option(help="The most bits that a chosen setting may send, on average.")
    ] = None,
    rank_by: options.RankBy = None,
    suite: options.Suite = None,
    track: options.Tracks = None,
    runs: options.Runs = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    out: options.Out = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    scheduler: options.Scheduler = None,
    env: dict[str, Any],
) -> None:
    """Tune parameters, then rank the winners on other instances."""
    import evaluation

    output.prepare_figure_file(plot)
    with output.results_only_on_stdout():
        tuning = evaluation.tune(
            policy,
            scenario,
            **_range_arguments(param, low, high),
            max_bits=max_bits,
            rank_by=rank_by,
            budget=budget,
            tuning_runs=tuning_runs,
            into=into,
            suite=suite,
            track=track,
            runs=runs,
            seed=seed,
            workers=workers,
            out=out,
            client=scheduler,
            progress=True,
            **env,
        )

    output.print_board(tuning.board, as_json)
    if (out or plot) and len(tuning.trials) > 0:
        output.save_study("tuning", tuning.plot(), out, plot, tuning=tuning.trials)
    if out:
        output.write_report(evaluation.load(out, rank_by=rank_by), out)


def _range_arguments(
    params: list[str] | None, lows: list[str] | None, highs: list[str] | None
) -> dict[str, Any]:
    """Return `evaluation.tune`'s arguments `param`, `low` and `high`, from the flags.

    A range is written as `--param NAME=LOW:HIGH`, or as `--param NAME --low LOW --high HIGH`.
    """
    if not params or not any("=" in param for param in params):
        return {"param": params, "low": _parse_ends(lows), "high": _parse_ends(highs)}
    if lows or highs:
        raise FMABError("give ranges as --param NAME=LOW:HIGH or with --low and --high, not both")

    matches = []
    for param in params:
        match = _PARAM_PATTERN.fullmatch(param)
        if match is None:
            raise FMABError(f"cannot read {param!r}: a range is written --param NAME=LOW:HIGH")
        matches.append(match)
    return {
        "param": [match["name"] for match in matches],
        "low": _parse_ends([match["low"] for match in matches]),
        "high": _parse_ends([match["high"] for match in matches]),
    }


def _parse_ends(texts: Sequence[str | None] | None) -> list[Any] | None:
    """Return the ends of some ranges as numbers. Whatever was not given stays None."""
    if texts is None:
        return None
    # The ends keep their types, since 1 and 1.0 ask for different searches.
    return [None if text is None else parse_value(text) for text in texts]


@options.with_env_flags
def sweep(
    *,
    param: Annotated[
        list[str],
        Option(help="An env option, or a scenario's or policy's parameter. Repeat for a grid."),
    ],
    values: Annotated[
        list[str],
        Option(help="The values of a --param, with commas between. Give one list for each."),
    ],
    rank_by: options.RankBy = None,
    policy: options.Policies = None,
    scenario: options.Scenarios = None,
    suite: options.Suite = None,
    runs: options.Runs = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the runs and sweep.csv here.")
    ] = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    scheduler: options.Scheduler = None,
    env: dict[str, Any],
) -> None:
    """Plot regret and communication against options or parameters.

    Without --out or --plot, the figure goes to sweep.png.
    """
    import evaluation

    if not plot and not out:
        plot = Path("sweep.png")
    output.prepare_figure_file(plot)

    # With a single --param, repeated --values add to its one list.
    value_lists = values if len(param) > 1 else [",".join(values)]
    with output.results_only_on_stdout():
        result = evaluation.sweep(
            policy,
            scenario,
            param=param,
            values=[parse_values(text) for text in value_lists],
            rank_by=rank_by,
            suite=suite,
            runs=runs,
            seed=seed,
            workers=workers,
            out=out,
            client=scheduler,
            progress=True,
            **env,
        )

    if as_json:
        output.print_records(result.table)
    else:
        print(result, flush=True)
    output.save_study("sweep", result.plot(), out, plot, sweep=result.table)


def reproduce(
    out: Annotated[Path, Option(metavar="DIR", help="Write the findings and the figures here.")],
    quick: Annotated[
        bool, Option("--quick", help="Run a smoke test, with too few runs to cite.")
    ] = False,
    seed: options.Seed = None,
    workers: options.Workers = None,
) -> None:
    """Redo the published experiments, and give each claim a verdict."""
    from evaluation.report.terminal import table_text
    from evaluation.studies import reproduction

    effort = reproduction.QUICK if quick else reproduction.FULL
    root_seed = 0 if seed is None else seed
    verdicts, page = reproduction.reproduce(out, effort, root_seed, workers, progress=True)
    print(table_text(reproduction.verdict_table(verdicts)))
    output.say(f"findings: {page}")
