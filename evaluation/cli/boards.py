"""`fmab run`, `leaderboard` and `list`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evaluation.cli import options, output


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
    """Run policies on scenarios and print the leaderboard."""
    from evaluation import evaluate, load

    output.check_target(plot)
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
    whole = load(out, rank_by=rank_by) if out else board
    if as_json:
        output.print_records(board.summary())
    else:
        print(whole, flush=True)
    if plot:
        output.save_figure(whole.plot(bound=bound), plot)
    if out:
        output.write_report(whole, out, bound)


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
    if as_json:
        output.print_records(board.summary())
    else:
        print(board, flush=True)
    if out:
        output.write_report(board, out)


def list_names() -> None:
    """List the policies, scenarios, graphs and suites."""
    import inspect

    from evaluation.suites.reading import built_in_suites, load_suite
    from fmab_gym._utils.specs import format_value
    from fmab_gym.options.topologies import TOPOLOGIES
    from fmab_gym.problem.scenarios import SCENARIOS
    from policies import make_policy, policy_names
    from policies.zoo.catalogue import SUITED

    def show(name: str, text: str | None, params: dict[str, Any]) -> None:
        first_line = (text or "").strip().partition("\n")[0]
        print(f"  {name:<20}{first_line}")
        if params:
            print(" " * 24 + ", ".join(f"{key}={format_value(v)}" for key, v in params.items()))

    print("Which policy suits which setting")
    for setting, names in SUITED.items():
        print(f"  {setting:<36}{', '.join(names)}")
    print("\nPolicies [communication]")
    for name in policy_names():
        policy = make_policy(name)
        show(name, f"[{policy.communication}] {policy.__doc__}", policy.params)
    print("\nScenarios")
    for name, scenario in SCENARIOS.items():
        parameters = list(inspect.signature(scenario).parameters.values())[1:]
        show(name, scenario.__doc__, {each.name: each.default for each in parameters})
    print(f"\nGraphs\n  {', '.join(TOPOLOGIES)}\n\nSuites")
    for name in built_in_suites():
        suite = load_suite(name)
        show(name, suite.description, {})
        if suite.tracks:
            print(" " * 24 + f"tracks: {', '.join(suite.tracks)}")
