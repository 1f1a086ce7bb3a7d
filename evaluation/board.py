"""The leaderboard, as a user meets it."""

from pathlib import Path
from typing import TYPE_CHECKING

from evaluation.standings import Standings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Board(Standings):
    """The results of `evaluate` or `load`. `notes` holds remarks about the board as a whole."""

    def plot(self) -> "Figure":
        """Regret curves with bands, on linear and log time, for each scenario."""
        from evaluation.reporting.figures import regret_figure

        return regret_figure(self, self.scenarios)

    def report(self, folder: str | Path) -> Path:
        """Write report.html, tables and figures into `folder`, and return the page's path."""
        from evaluation.reporting.report import write_report

        return write_report(self, Path(folder))

    def __repr__(self) -> str:
        from evaluation.reporting.terminal import board_text

        return board_text(self)

    def _repr_html_(self) -> str:
        from evaluation.reporting.report import notebook_html

        return notebook_html(self)
