"""The leaderboard, as a user meets it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluation.report.selection import Selection
from evaluation.results.frames import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Board(Results):
    """The results of `evaluate`, `load` or `leaderboard`. `notes` holds remarks on all of it."""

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
        """A panel for each scenario or, with no `kind`, regret on both linear and log time.

        Args:
            kind: "regret", "log-time", "communication", "syncs", "spread", "agents" or "survival";
                or, against time, "total_regret", a count ("syncs-by-round" for that one) or a name
                that a policy recorded.
            ax: axes of your own to draw one scenario on. Their figure is returned.
            scenario: the scenarios to show, in order; all by default.
            policies: the same, for policies.
            names: what to call policies, scenarios and measures. A name may hold $TeX maths$.
            colors: Matplotlib colours for policies, by label or name.
            yscale: "linear" or "log", for the regret's axis; by default whichever suits it.
            bound: whether to draw the asymptotic rate, where it applies.
            size: "column" or "page", for a two-column paper.
        """
        from evaluation.report.figures import plot

        return plot(
            Selection(self, scenario, policies, names, colors), kind, ax, yscale, bound, size
        )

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
        """Policies by scenarios, for booktabs, with the best and those tied with it in bold.

        A board with tracks has a table for each, with its scores.

        Args:
            columns: measures; by default the one ranked on.
            scenario: the scenarios to show, in order; all by default.
            policies: the same, for policies.
            names: what to call policies, scenarios and measures. A name may hold $TeX maths$.
            intervals: whether to give 95% intervals.
            settings: whether a second table lists what tuning chose.
            versus: a policy whose paired differences from the others take the place of the means.
            caption: a caption in place of ours, which may hold $TeX maths$. Warnings still follow.
            label: the table's LaTeX label. Further tables add ":TRACK" or ":settings" to it.
            size: "column" or "page"; by default the narrowest that fits.
        """
        from evaluation.report.paper import Contents, paper_latex

        chosen = Selection(self, scenario, policies, names)
        contents = Contents(columns, intervals, settings, versus)
        return paper_latex(chosen, contents, caption, label, size)

    def report(self, folder: str | Path, *, bound: bool = False) -> Path:
        """Write report.html, tables and figures into `folder`, and return the page's path."""
        from evaluation.report.page import write_report

        return write_report(self, Path(folder), bound)

    def __repr__(self) -> str:
        from evaluation.report.terminal import board_text

        return board_text(self)

    def _repr_html_(self) -> str:
        from evaluation.report.page import tables_html
        from evaluation.report.standings import all_tables, missing_scores

        return tables_html(all_tables(self), [*missing_scores(self), *self.notes])
