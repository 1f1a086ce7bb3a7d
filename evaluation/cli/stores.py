"""`fmab report`, `table`, `merge` and `verify`: commands on stored results."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from evaluation.cli import options, output
from fmab_gym._utils.errors import FMABError

if TYPE_CHECKING:
    from evaluation.store.verifying import Check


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
    if as_json:
        output.print_records(board.summary())
    else:
        print(board, flush=True)
    output.write_report(board, folder.parent if folder.is_file() else folder, bound)


def table(
    folder: options.Folder,
    column: Annotated[list[str] | None, Option(help="A measure. Repeat for more.")] = None,
    scenario: Annotated[list[str] | None, Option(help="Show only this. Repeat for more.")] = None,
    policy: Annotated[list[str] | None, Option(help="Show only this. Repeat for more.")] = None,
    intervals: Annotated[bool, Option(help="Give 95% intervals.")] = True,
    settings: Annotated[bool, Option(help="List what tuning chose, in a second table.")] = True,
    versus: Annotated[
        str | None,
        Option(metavar="POLICY", help="Give its paired differences from the others instead."),
    ] = None,
    latex: Annotated[bool, Option("--latex", help="LaTeX, in place of Markdown.")] = False,
    into: Annotated[
        Path | None,
        Option(metavar="PAGE", help="Write it after this page's line <!-- table: DIR's name -->."),
    ] = None,
) -> None:
    """Print a stored board as a table of policies by scenarios, from the best."""
    from evaluation import load
    from evaluation.report.cross_table import write_between_marks
    from evaluation.report.paper import Contents, paper_latex, paper_markdown
    from evaluation.report.selection import Selection

    chosen = Selection(load(folder), scenario, policy or None)
    contents = Contents(column, intervals, settings, versus, is_sorted=not policy)
    text = paper_latex(chosen, contents) if latex else paper_markdown(chosen, contents)
    if into:
        write_between_marks(into, folder.resolve().name, text)
    else:
        print(text, end="")


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders made by --out.")],
    out: Annotated[Path, Option(metavar="DIR", help="The joined store, new or not.")],
) -> None:
    """Join stores. The same run is kept once, and a conflict changes nothing."""
    from evaluation import load
    from evaluation.store import merging

    merging.merge(folders, out)
    print(board := load(out), flush=True)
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
        list[str] | None, Option(metavar="SPEC", help="An outside entry's code. Repeat for more.")
    ] = None,
    scenario: Annotated[
        list[str] | None, Option(help="With the flags below: a scenario that is not built in.")
    ] = None,
    suite: Annotated[
        str | None, Option(help="Or their suite, whose budget is then checked.")
    ] = None,
    track: options.Tracks = None,
    runs: Annotated[int, Option(help="The runs to replay of each entry.")] = 10,
    env: dict[str, Any],
) -> None:
    """Replay a sample of a store's runs, or of those that ship with a suite.

    The exit status is 1 if an entry fails, and otherwise 3 if one could not be checked.
    """
    from evaluation.report.tables import Table, text_cell
    from evaluation.report.terminal import table_text
    from evaluation.store import verifying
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
    verdicts = [check.verdict for check in checks]
    rows = [list(map(text_cell, check)) for check in checks]
    title = f"{verdicts.count(verifying.HOLDS):,} of {len(checks):,} entries hold"
    print(table_text(Table(title, list(verifying.Check._fields), rows, [])))
    raise Exit(1 if verifying.FAILS in verdicts else 3 if verifying.UNCHECKED in verdicts else 0)


def _verify_store(
    folder: Path,
    specs: list[str] | None,
    scenarios: list[str] | None,
    suite: str | None,
    tracks: list[str] | None,
    runs: int,
    env: dict[str, Any],
) -> list["Check"]:
    from evaluation.run.plan import make_plan
    from evaluation.store import verifying
    from policies.factory import as_policy

    plan = make_plan("random", scenarios, suite, 1, 0, env, as_tuned=False, track=tracks)
    settings = [planned.scenario.setting for planned in plan.entries]
    with output.results_only_on_stdout():
        policies = [as_policy(spec) for spec in specs or []]
        checks = list(verifying.verify(folder, policies, settings, runs, plan.budget))
    if not checks:
        raise FMABError(f"{folder} has no finished run to verify")
    return checks
