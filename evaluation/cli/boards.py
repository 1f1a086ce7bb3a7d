"""The commands that print a board or what can go on one: `fmab run`, `leaderboard` and `list`."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evaluation.cli import options, output

# These lay out the items of `fmab list`.
_NAME_WIDTH = 22
_DETAILS_INDENT = " " * (_NAME_WIDTH + 4)


@options.with_env_flags
def run(
    *,
    policy: options.Policies = None,
    scenario: options.Scenarios = None,
    suite: options.Suite = None,
    track: options.Tracks = None,
    runs: options.Runs = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    rank_by: options.RankBy = None,
    bound: options.Bound = False,
    out: options.Out = None,
    plot: options.Plot = None,
    as_json: options.Json = False,
    scheduler: options.Scheduler = None,
    env: dict[str, Any],
) -> None:
    """Run policies on scenarios and print their board."""
    from evaluation import evaluate, load

    output.prepare_figure_file(plot)
    with output.results_only_on_stdout():
        board = evaluate(
            policy,
            scenario,
            suite=suite,
            track=track,
            runs=runs,
            seed=seed,
            workers=workers,
            out=out,
            client=scheduler,
            progress=True,
            rank_by=rank_by,
            **env,
        )

    # A store may also hold the entries of earlier commands. The JSON has only this command's.
    whole_board = load(out, rank_by=rank_by) if out else board
    if as_json:
        output.print_records(board.summary())
    else:
        print(whole_board, flush=True)
    if plot:
        output.save_figure(whole_board.plot(bound=bound), plot)
    if out:
        output.write_report(whole_board, out, bound)


def leaderboard(
    track: options.Tracks = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write its report, tables and figures here.")
    ] = None,
    as_json: options.Json = False,
    rebuild: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="For maintainers: first play the suite, keeping its runs here, and replace the "
            "package's files of runs.",
        ),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Print the published leaderboard, from the runs that ship with the package."""
    from evaluation import published
    from evaluation.suites.archive import PUBLISHED_SUITE

    if rebuild:
        from evaluation.studies import publishing

        for path in publishing.rebuild(PUBLISHED_SUITE, track, rebuild, workers):
            output.say(f"written: {path}")

    board = published.leaderboard(track)
    output.print_board(board, as_json)
    if out:
        output.write_report(board, out)


def list_names() -> None:
    """List the policies, scenarios, graphs and suites."""
    from fmab_gym.options.topologies import TOPOLOGIES
    from policies.zoo.catalogue import SUITED

    print("Which policy suits which setting")
    for setting, names in SUITED.items():
        print(f"  {setting:<36}{', '.join(names)}")

    print("\nPolicies [communication]")
    _list_policies()
    print("\nScenarios")
    _list_scenarios()
    print("\nGraphs")
    print(f"  {', '.join(TOPOLOGIES)}")
    print("\nSuites")
    _list_suites()


def _list_policies() -> None:
    """Print each named policy, with its kind of communication and its default parameters."""
    from policies import make_policy, policy_names

    for name in policy_names():
        policy = make_policy(name)
        _print_item(name, f"[{policy.communication}] {policy.__doc__}", policy.params)


def _list_scenarios() -> None:
    """Print each named scenario, with its default parameters."""
    from fmab_gym.problem.scenarios import SCENARIOS

    for name, scenario in SCENARIOS.items():
        # The first parameter is the generator.
        parameters = list(inspect.signature(scenario).parameters.values())[1:]
        defaults = {parameter.name: parameter.default for parameter in parameters}
        _print_item(name, scenario.__doc__, defaults)


def _list_suites() -> None:
    """Print each built-in suite, with its tracks."""
    from evaluation.suites.reading import built_in_suites, load_suite

    for name in built_in_suites():
        suite = load_suite(name)
        _print_item(name, suite.description, params={})
        if suite.tracks:
            print(f"{_DETAILS_INDENT}tracks: {', '.join(suite.tracks)}")


def _print_item(name: str, description: str | None, params: dict[str, Any]) -> None:
    """Print a name with the first line of its description, and any parameters below them."""
    from fmab_gym._utils.specs import format_value

    first_line, _, _ = (description or "").strip().partition("\n")
    print(f"  {name:<{_NAME_WIDTH}}{first_line}")
    if params:
        pairs = [f"{key}={format_value(value)}" for key, value in params.items()]
        print(_DETAILS_INDENT + ", ".join(pairs))
