"""`fmab report`, `table`, `merge` and `verify`: commands on stored results."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from evaluation.cli import options, output
from fmab_gym._utils.errors import FMABError


def report(
    folder: options.Folder,
    superseded: Annotated[
        bool,
        Option("--superseded", help="Include entries whose settings or source have since changed."),
    ] = False,
    rank_by: options.RankBy = None,
    bound: options.Bound = True,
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
    latex: Annotated[bool, Option("--latex", help="LaTeX, in place of Markdown.")] = False,
    into: Annotated[
        Path | None,
        Option(metavar="PAGE", help="Write it after this page's line <!-- table: DIR's name -->."),
    ] = None,
) -> None:
    """Print a stored board as one table of policies by scenarios, from the best."""
    from evaluation import load
    from evaluation.report import cross_table
    from evaluation.report.latex import cross_latex
    from evaluation.report.selection import Selection

    board = load(folder)
    shown = Selection(board, scenario).part
    order = policy or [*shown.overall()["policy"], *(entry.name for entry in shown.entries)] or None
    made = cross_table.cross_table(Selection(board, scenario, order), column, intervals)
    text = cross_latex(made, None, None, None) if latex else cross_table.cross_markdown(made)
    if into:
        cross_table.write_between_marks(into, folder.resolve().name, text)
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
    folder: options.Folder,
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
    runs: Annotated[int, Option(help="The runs to replay of each entry.")] = 10,
    env: dict[str, Any],
) -> None:
    """Replay a sample of a store's runs.

    The exit status is 1 if an entry fails, and otherwise 3 if one could not be checked.
    """
    from evaluation.report.tables import Table, text_cell
    from evaluation.report.terminal import table_text
    from evaluation.run.plan import make_plan
    from evaluation.store import verifying
    from policies.registry import as_policy

    plan = make_plan("random", scenario, suite, 1, 0, env, as_tuned=False)
    settings = [planned.scenario.setting for planned in plan.entries]
    with output.results_only_on_stdout():
        policies = [as_policy(spec) for spec in policy or []]
        checks = list(verifying.verify(folder, policies, settings, runs, plan.budget))
    if not checks:
        raise FMABError(f"{folder} has no finished run to verify")
    verdicts = [check.verdict for check in checks]
    rows = [list(map(text_cell, check)) for check in checks]
    title = f"{verdicts.count(verifying.HOLDS):,} of {len(checks):,} entries hold"
    print(table_text(Table(title, list(verifying.Check._fields), rows, [])))
    raise Exit(1 if verifying.FAILS in verdicts else 3 if verifying.UNCHECKED in verdicts else 0)
