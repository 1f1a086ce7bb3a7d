"""`Board`, the ranked results that users get from `evaluate`, `load` and `leaderboard`.

The board inherits its DataFrames from `evaluation.results.frames.Results`. This module adds the
figures, the LaTeX and the report. Each method imports its part of `evaluation.report` when it is
called, so that a program which only reads numbers does not wait for Matplotlib or Jinja.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluation.report.selection import Selection
from evaluation.results.frames import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Board(Results):
    """The results of some policies on some scenarios, with their ranks, tables and figures.

    You get a board from `evaluate`, `load` or `leaderboard`, and need not construct one. Print it
    to see each scenario's ranking, which a notebook shows as a table. For more, call:

    - `summary`, for each policy's rank and mean results on each scenario;
    - `runs`, `curves` and `agents`, for the results by run, by round and by agent;
    - `differences` and `versus`, for paired tests between policies;
    - `scores` and `overall`, for standings across scenarios;
    - `plot`, `latex` and `report`, for figures, tables for a paper, and an HTML page.

    Args:
        entries: The entries. An entry is one policy on one scenario, with its runs.
        notes: Remarks on the board as a whole.
        rank_by: The measure to rank on, lowest first, or highest first with a leading "-". By
            default each scenario is ranked on its regret, with the cost of any uploads, or on its
            pulls if the objective is to name the best arm.
        own_measures: The names of further measures to give columns to, beyond those that the
            entries have.
        names: Each entry's name across scenarios. By default it is its policy's plain name.

    Attributes:
        notes: Remarks on the board as a whole, such as that a policy was skipped or that some runs
            are unfinished. Remarks on one policy are in the column `note` of `summary`.
        rank_by: The measure that was asked for to rank on, or None for each scenario's default.
        entries: The entries. An entry is one policy on one scenario, with its runs.
        by_scenario: The entries on each scenario, by the scenario's label.
        names: Each entry's name in the tables and figures that span scenarios. A tuned policy has
            one name there, although its parameters differ between scenarios.
        own_measures: The names of your own measures, and of the values that policies recorded.
        recorded: The names of the values that policies recorded with `record`.

    Raises:
        ValueError: If `rank_by` is not the name of a measure.

    Examples:
        >>> from evaluation import leaderboard
        >>> board = leaderboard("server")
        >>> summary = board.summary().set_index(["scenario", "policy"])
        >>> row = summary.loc["server-model2", "random"]
        >>> print(f"{row['regret']:,.0f} ({row['regret_low']:,.0f} to {row['regret_high']:,.0f})")
        82,408 (81,274 to 83,552)
        >>> print(board.scores()["policy"][0])
        frugal-ucb
        >>> table = board.latex(scenario="server-model2", policies=["fed-ucb-ue", "pf-ucb"])
    """

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: "Axes | None" = None,
        scenario: str | Sequence[str] | None = None,
        policies: str | Sequence[str] | None = None,
        names: Mapping[str, str] | None = None,
        colors: Mapping[str, Any] | None = None,
        yscale: str | None = None,
        bound: bool = False,
        size: str | None = None,
    ) -> "Figure":
        """Draw a figure with a panel for each scenario.

        With no `kind`, each scenario's regret is drawn twice, on linear and on logarithmic time.
        With `ax` or `size="column"` there is room only for linear time. The kinds are:

        - "regret": Regret against time, with 95% bands.
        - "log-time": Regret against logarithmic time, where O(log T) is a straight line.
        - "communication", "syncs": Final regret against bits, or against syncs. A swept policy is
          one line, and the Pareto front is marked.
        - "spread": The spread of the final regret over runs.
        - "agents": Each agent's regret.
        - "survival": One heat map of all policies on all scenarios.
        - "total_regret", "uploads", "messages", "scalars", "bits", "uplink_bits", "downlink_bits",
          or a name that a policy recorded: That measure against time.
        - "syncs-by-round": Syncs against time.

        Args:
            kind: What to draw, from the list above.
            ax: Matplotlib axes of your own to draw on. They hold one scenario, or "survival".
            scenario: The label of a scenario to show, or a list of them in order. The default is
                all.
            policies: The name or label of a policy to show, or a list of them in order. The default
                is all.
            names: New names for policies, scenarios and measures, by their labels. A name may hold
                TeX maths between dollar signs.
            colors: Matplotlib colours for policies, by their labels or their new names.
            yscale: "linear" or "log", for the regret's axis. The default is whichever suits the
                data.
            bound: Whether to add the best asymptotic rate of regret as a dotted line, where it
                applies. It is not a bound at a finite time.
            size: "column" or "page", to fit that width of a two-column paper. The default suits a
                screen.

        Returns:
            The Matplotlib figure, which you can save with `savefig`. With `ax`, it is the figure
            that those axes belong to.

        Raises:
            ValueError: If a kind, scenario, policy, colour, scale or size is unknown; if a key of
                `names` or `colors` matches nothing on the board; if Matplotlib cannot set a name's
                maths; if `ax` comes with `size` or with several scenarios; or if a kind is asked of
                a board with no finished run.
        """
        from evaluation.report.figures import plot

        selection = Selection(self, scenario, policies, names, colors)
        return plot(selection, kind, axes=ax, yscale=yscale, bound=bound, size=size)

    def latex(
        self,
        columns: str | Sequence[str] | None = None,
        *,
        scenario: str | Sequence[str] | None = None,
        policies: str | Sequence[str] | None = None,
        names: Mapping[str, str] | None = None,
        intervals: bool = True,
        settings: bool = True,
        versus: str | None = None,
        caption: str | None = None,
        label: str | None = None,
        size: str | None = None,
    ) -> str:
        """Return a LaTeX table for a paper, with policies as rows and scenarios as columns.

        A cell holds a mean over runs, with its 95% interval below it. In each column the best
        policy is bold, and so is each one that a paired test cannot separate from it. A dagger
        marks an unranked policy, "?" an unchecked one, and "*" a long tail.

        A board with tracks has a table for each track, which also has a column of scores if the
        whole track is shown with the default `columns`.

        Args:
            columns: A measure, or a list of them, to show for each scenario. The default is the
                measure that the scenario is ranked on.
            scenario: The label of a scenario to show, or a list of them in order. The default is
                all.
            policies: The name or label of a policy to show, or a list of them in order. The default
                is all.
            names: New names for policies, scenarios and measures, by their labels. A name may hold
                TeX maths between dollar signs.
            intervals: Whether to give the 95% intervals.
            settings: Whether a second table lists the parameters that tuning chose, if it chose
                any.
            versus: A policy whose paired differences from the others replace the means. That table
                has a row for each scenario and other policy, with the difference, its interval, the
                corrected p-value and whether the two are separated.
            caption: A caption to replace the default one. It may hold TeX maths. The board's
                warnings still follow it.
            label: The table's LaTeX label. Further tables add ":TRACK" or ":settings" to it.
            size: "column" or "page", for that width of a two-column paper. The default is the
                narrower one if the table fits it.

        Returns:
            The source of one or more `table` or `table*` environments. They need only the package
            booktabs.

        Raises:
            ValueError: If a measure, scenario, policy or size is unknown; if a key of `names`
                matches nothing on the board; if `label` has a character that LaTeX labels cannot
                have; if `versus` comes with `columns`, or has no ranked policy to be compared with;
                or if no run has finished.
        """
        from evaluation.report.paper import Contents, paper_latex

        selection = Selection(self, scenario, policies, names)
        contents = Contents(columns=columns, intervals=intervals, settings=settings, versus=versus)
        return paper_latex(selection, contents, caption=caption, label=label, size=size)

    def report(self, folder: str | Path, *, bound: bool = False) -> Path:
        """Write an HTML report of the board into a folder, with its tables and figures beside it.

        The files are:

        - `report.html`: One self-contained page, with sortable tables, the figures, the paired
          differences, the settings and the commands that reproduce the board.
        - `leaderboard.md`, `leaderboard.tex`: The tables, in Markdown and in LaTeX.
        - `leaderboard.csv`, `differences.csv` and, with tracks, `scores.csv`: The DataFrames of
          `summary`, `differences` and `scores`, at full precision.
        - `references.bib`: The benchmark itself, and the papers of the board's published policies.
        - `figures/`: Each figure as a PNG and a PDF.

        A file that is yours, or that you have edited, is never replaced. The new one goes beside it
        under a name such as `references.fmab.bib`, with a warning.

        Args:
            folder: The folder to write into. It is created if it does not exist.
            bound: Whether the figures of regret show the best asymptotic rate, where it applies.

        Returns:
            The path of the HTML page.

        Raises:
            OSError: If a file cannot be written. It is a `PermissionError` if another program has
                locked the file.
        """
        from evaluation.report.page import write_report

        return write_report(self, Path(folder), bound=bound)

    def __repr__(self) -> str:
        """Return the board's tables and notes as plain text."""
        from evaluation.report.terminal import board_text

        return board_text(self)

    def _repr_html_(self) -> str:
        """Return the board's tables and notes as HTML, which a notebook shows."""
        from evaluation.report.page import tables_html
        from evaluation.report.standings import all_tables, board_notes

        return tables_html(all_tables(self), board_notes(self))
