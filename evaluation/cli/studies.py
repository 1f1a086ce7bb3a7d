"""`fmab tune`, `sweep` and `reproduce`."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evaluation.cli import options, output
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import parse_value, parse_values


@options.with_env_flags
def tune(
    *,
    policy: options.Policies = None,
    scenario: options.Scenarios = None,
    param: Annotated[
        list[str] | None,
        Option(
            help="A parameter, or NAME=LOW:HIGH. Repeat to search several jointly. "
            "Default: what each policy declares."
        ),
    ] = None,
    low: Annotated[
        list[str] | None, Option(metavar="NUMBER", help="The range's low end, for each.")
    ] = None,
    high: Annotated[
        list[str] | None, Option(metavar="NUMBER", help="The range's high end, for each.")
    ] = None,
    budget: Annotated[
        int | None, Option(help="How many points each policy tries. Default: the suite's, or 14.")
    ] = None,
    tuning_runs: Annotated[
        int | None, Option(help="A point's first runs. Default: the suite's, or --runs.")
    ] = None,
    into: Annotated[
        Path | None, Option(metavar="SUITE", help="Write the chosen settings into this file.")
    ] = None,
    max_bits: Annotated[float | None, Option(help="The most that a winner may send.")] = None,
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

    output.check_target(plot)
    with output.results_only_on_stdout():
        tuning = evaluation.tune(
            policy,
            scenario,
            **_ranges(param, low, high),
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
    if as_json:
        output.print_records(tuning.board.summary())
    else:
        print(tuning.board, flush=True)
    if (out or plot) and len(tuning.trials):
        output.save_study("tuning", tuning.plot(), out, plot, tuning=tuning.trials)
    if out:
        output.write_report(evaluation.load(out, rank_by=rank_by), out)


def _ranges(params: list[str] | None, low: Any, high: Any) -> dict[str, Any]:
    if not any("=" in param for param in params or []):
        # The ends keep their types, since 1 and 1.0 ask for different searches.
        low, high = (ends and list(map(parse_value, ends)) for ends in (low, high))
        return {"param": params, "low": low, "high": high}
    if low or high:
        raise FMABError("give ranges as --param NAME=LOW:HIGH or with --low and --high, not both")
    found = [re.fullmatch(r"([^=]+)(?:=([^:]+):([^:]+))?", param) for param in params or []]
    if not all(found):
        raise FMABError("a range is written --param NAME=LOW:HIGH")
    names, *ends = zip(*(match.groups() for match in found if match), strict=True)
    low, high = ([text and parse_value(text) for text in own] for own in ends)
    return {"param": list(names), "low": low, "high": high}


@options.with_env_flags
def sweep(
    *,
    param: Annotated[
        list[str],
        Option(help="An env option, or a scenario's or policy's parameter. Repeat for a grid."),
    ],
    values: Annotated[list[str], Option(help="Its values, with commas between; one for each.")],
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

    plot = plot or (None if out else Path("sweep.png"))
    output.check_target(plot)
    with output.results_only_on_stdout():
        result = evaluation.sweep(
            policy,
            scenario,
            param=param,
            values=[parse_values(text) for text in (values if param[1:] else [",".join(values)])],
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
    out: Annotated[Path, Option(metavar="DIR", help="Where the findings and figures go.")],
    quick: Annotated[
        bool, Option("--quick", help="A smoke test, with too few runs to cite.")
    ] = False,
    seed: options.Seed = None,
    workers: options.Workers = None,
) -> None:
    """Redo the published experiments, and give each claim a verdict."""
    from evaluation.report.terminal import table_text
    from evaluation.studies import reproduction

    effort = reproduction.QUICK if quick else reproduction.FULL
    verdicts, page = reproduction.reproduce(out, effort, seed or 0, workers, progress=True)
    print(table_text(reproduction.verdict_table(verdicts)))
    output.say(f"findings: {page}")
