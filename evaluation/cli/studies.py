"""`fmab tune`, `sweep` and `reproduce`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evaluation.cli import options, output


@options.with_env_flags
def tune(
    *,
    policy: options.Policies = None,
    scenario: options.Scenarios = None,
    param: Annotated[str, Option(help="The numeric parameter to search.")] = "confidence_scale",
    low: Annotated[float | None, Option(help="The range's low end.")] = None,
    high: Annotated[float | None, Option(help="The range's high end.")] = None,
    budget: Annotated[int, Option(help="How many values each policy tries.")] = 14,
    tuning_runs: Annotated[int | None, Option(help="Runs per value. Default: --runs.")] = None,
    suite: options.Suite = None,
    runs: options.Runs = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    out: options.Out = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    scheduler: options.Scheduler = None,
    env: dict[str, Any],
) -> None:
    """Tune a parameter, then rank the winners on other instances."""
    import evaluation

    output.check_target(plot)
    with output.results_only_on_stdout():
        tuning = evaluation.tune(
            policy,
            scenario,
            param=param,
            low=low,
            high=high,
            budget=budget,
            tuning_runs=tuning_runs,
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
        output.print_records(tuning.board.summary())
    else:
        print(tuning.board, flush=True)
    if out or plot:
        output.save_study("tuning", tuning.plot(), out, plot, tuning=tuning.trials)
    if out:
        output.write_report(evaluation.load(out), out)


@options.with_env_flags
def sweep(
    *,
    param: Annotated[str, Option(help="An env option, or a scenario's or policy's parameter.")],
    values: Annotated[list[str], Option(help="Its values, with commas between or repeated.")],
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
    """Plot regret and communication against an option or parameter.

    Without --out or --plot, the figure goes to sweep.png.
    """
    import evaluation
    from evaluation.reporting.tables import sweep_table
    from evaluation.reporting.terminal import table_text
    from fmab_gym.support.specs import parse_values

    plot = plot or (None if out else Path("sweep.png"))
    output.check_target(plot)
    with output.results_only_on_stdout():
        result = evaluation.sweep(
            policy,
            scenario,
            param=param,
            values=parse_values(",".join(values)),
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
        print(table_text(sweep_table(result.table, result.param)), flush=True)
    output.save_study("sweep", result.plot(), out, plot, sweep=result.table)


def reproduce(
    out: Annotated[Path, Option(metavar="DIR", help="Where the findings and figures go.")],
    quick: Annotated[
        bool, Option("--quick", help="A smoke test, with too few runs to cite.")
    ] = False,
    seed: options.Seed = None,
    workers: options.Workers = None,
) -> None:
    """Redo FedUCB-UE's experiments, and give each claim a verdict."""
    from evaluation.reporting.terminal import table_text
    from evaluation.studies import reproduction

    effort = reproduction.QUICK if quick else reproduction.FULL
    verdicts = reproduction.reproduce(out, effort, seed or 0, workers, progress=True)
    print(table_text(reproduction.verdict_table(verdicts)))
    output.say(f"findings: {out / 'findings.md'}")
