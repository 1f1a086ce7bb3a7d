"""The commands that work on stored results: `fmab report`, `table`, `merge` and `verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from evaluation.cli import options, output
from fmab_gym._utils.errors import FMABError

if TYPE_CHECKING:
    from evaluation.store.verifying import Check

# These are the exit statuses of `fmab verify`. The status 2 is for a user's mistake.
_ALL_HOLD = 0
_SOME_FAIL = 1
_SOME_UNCHECKED = 3


def report(
    folder: options.Folder,
    superseded: Annotated[
        bool,
        Option("--superseded", help="Include entries whose settings or source have since changed."),
    ] = False,
    rank_by: options.RankBy = None,
    bound: options.Bound = False,
    as_json: options.Json = False,
) -> None:
    """Print a stored board, and write its report, tables and figures."""
    from evaluation import load

    board = load(folder, superseded=superseded, rank_by=rank_by)
    output.print_board(board, as_json)
    # The user may have named the store's own file in place of its folder.
    report_folder = folder.parent if folder.is_file() else folder
    output.write_report(board, report_folder, bound)


def table(
    folder: options.Folder,
    column: Annotated[list[str] | None, Option(help="A measure to show. Repeat for more.")] = None,
    scenario: Annotated[
        list[str] | None, Option(help="Show only this scenario. Repeat for more.")
    ] = None,
    policy: Annotated[
        list[str] | None, Option(help="Show only this policy. Repeat for more.")
    ] = None,
    intervals: Annotated[bool, Option(help="Give 95% intervals.")] = True,
    settings: Annotated[bool, Option(help="List what tuning chose, in a second table.")] = True,
    versus: Annotated[
        str | None,
        Option(metavar="POLICY", help="Show this policy's paired differences from the others."),
    ] = None,
    latex: Annotated[bool, Option("--latex", help="Write LaTeX in place of Markdown.")] = False,
    into: Annotated[
        Path | None,
        Option(
            metavar="PAGE",
            help="Write the table into this page, after its line <!-- table: DIR's name -->.",
        ),
    ] = None,
) -> None:
    """Print a stored board as a table of policies by scenarios, with the best first."""
    from evaluation import load
    from evaluation.report.cross_table import write_between_marks
    from evaluation.report.paper import Contents, paper_latex, paper_markdown
    from evaluation.report.selection import Selection

    selection = Selection(load(folder), scenario, policy or None)
    # Policies that the user lists are not sorted by their results.
    contents = Contents(column, intervals, settings, versus, is_sorted=not policy)
    text = paper_latex(selection, contents) if latex else paper_markdown(selection, contents)
    if into:
        write_between_marks(into, folder.resolve().name, text)
    else:
        print(text, end="")


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders made by --out.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder of the joined store, which may exist already.")
    ],
) -> None:
    """Join stores. The same run is kept once, and a conflict changes nothing."""
    from evaluation import load
    from evaluation.store import merging

    merging.merge(folders, out)
    board = load(out)
    print(board, flush=True)
    output.write_report(board, out)


@options.with_env_flags
def verify(
    folder: Annotated[
        Path | None,
        Argument(
            metavar="DIR", help="A folder made by --out. Default: the runs that --suite ships."
        ),
    ] = None,
    *,
    policy: Annotated[
        list[str] | None,
        Option(
            metavar="SPEC", help="The code of an entry that is not in the zoo. Repeat for more."
        ),
    ] = None,
    scenario: Annotated[
        list[str] | None, Option(help="A scenario that is not built in. Give its env flags too.")
    ] = None,
    suite: Annotated[
        str | None,
        Option(help="The suite of the entries, whose tuning budget is then checked too."),
    ] = None,
    track: options.Tracks = None,
    runs: Annotated[int, Option(help="The number of runs to replay of each entry.")] = 10,
    env: dict[str, Any],
) -> None:
    """Replay a sample of a store's runs, or of those that ship with a suite.

    The exit status is 1 if an entry fails, and otherwise 3 if one could not be checked.
    """
    from evaluation.studies.publishing import verify_published

    if folder is not None:
        checks = _verify_store(folder, policy, scenario, suite, track, runs, env)
    elif suite is None:
        raise FMABError("give a folder to verify, or --suite tuned-v1 for the published runs")
    elif policy or env:
        raise FMABError(
            "the published runs are verified as they are: leave out --policy and the options, or "
            "give the folder that they are for"
        )
    else:
        checks = list(verify_published(suite, track, scenario, runs))

    _print_checks(checks)
    raise Exit(_exit_status_of(checks))


def _verify_store(
    folder: Path,
    specs: list[str] | None,
    scenarios: list[str] | None,
    suite: str | None,
    tracks: list[str] | None,
    runs: int,
    env: dict[str, Any],
) -> list["Check"]:
    """Replay runs of each entry in a store, and return a verdict on each entry."""
    from evaluation.run.plan import make_plan
    from evaluation.store import verifying
    from policies.factory import as_policy

    # Only the plan's settings and its budget are used, so its policy, runs and seed are arbitrary.
    plan = make_plan(
        "random", scenarios, suite, runs=1, seed=0, options=env, as_tuned=False, track=tracks
    )
    settings = [planned.scenario.setting for planned in plan.entries]

    with output.results_only_on_stdout():
        policies = [as_policy(spec) for spec in specs or []]
        checks = list(verifying.verify(folder, policies, settings, runs, plan.budget))
    if not checks:
        raise FMABError(f"{folder} has no finished run to verify")
    return checks


def _print_checks(checks: list["Check"]) -> None:
    """Print a table with a row for each entry, under a title that counts those that hold."""
    from evaluation.report.tables import Table, text_cell
    from evaluation.report.terminal import table_text
    from evaluation.store import verifying

    verdicts = [check.verdict for check in checks]
    title = f"{verdicts.count(verifying.HOLDS):,} of {len(checks):,} entries hold"
    headings = list(verifying.Check._fields)
    rows = [list(map(text_cell, check)) for check in checks]
    print(table_text(Table(title, headings, rows, [])))


def _exit_status_of(checks: list["Check"]) -> int:
    """Return the exit status of `fmab verify`, in which a failure outranks an unchecked entry."""
    from evaluation.store import verifying

    verdicts = {check.verdict for check in checks}
    if verifying.FAILS in verdicts:
        return _SOME_FAIL
    if verifying.UNCHECKED in verdicts:
        return _SOME_UNCHECKED
    return _ALL_HOLD
