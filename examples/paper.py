"""A whole experiments section for your own policy: tuning, tables, three figures and references.

    python examples/paper.py results/paper 1000
    cd results/paper && pdflatex paper && bibtex paper && pdflatex paper && pdflatex paper

The arguments are the folder, the number of runs and the horizon. If you run it again with more
runs, the tuning and the main board play only the new ones.
"""

import sys
from pathlib import Path

from event_triggered import FourBitUCB

from evaluation import Board, sweep, tune

POLICIES = [FourBitUCB, "fed-ucb-ue", "greedy"]
SCENARIOS = {"model2": "model2", "lossy": {"scenario": "model2", "loss": 0.2}}
SEARCH_SPACE = {
    "FourBitUCB": {"trigger": (0.5, 6)},
    "fed-ucb-ue": {"confidence_scale": (0.1, 2)},
}

# The paper shows these names in place of those in the code.
POLICY_NAMES = {"FourBitUCB": "4-bit UCB (ours)", "fed-ucb-ue": "FedUCB-UE", "greedy": "Greedy"}
SCENARIO_NAMES = {"model2": "perfect links", "lossy": r"loss $p = 0.2$"}
AXIS_NAMES = {"loss": "loss $p$", "N": "$N$"}

PAPER = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\newcommand{\plot}[4]{\begin{#1}\includegraphics[width=#2]{#3}\caption{#4}\end{#1}}
\begin{document}
\section{Experiments}
Table~\ref{tab:main} compares our policy with FedUCB-UE~\cite{yan2022uncoordinated}.
Both were tuned in fmab-gym~\cite{fmabgym} with the same budget, on runs that are not reported.
Table~\ref{tab:versus} has the paired differences.
\input{table}
\plot{figure*}{\textwidth}{regret}{Regret against time, with 95\% bands.}
\plot{figure}{\columnwidth}{bits}{Regret against bits, as the trigger varies.}
\plot{figure*}{\textwidth}{grid}{Regret by the number of agents and the rate of loss.}
\bibliographystyle{plain}\bibliography{references}
\end{document}
"""


def write_section(folder: Path, runs: int, horizon: int) -> None:
    """Play all the experiments, and write paper.tex and everything that it includes."""
    # Each policy tries 6 settings, and its best one then plays fresh runs for the board.
    tuning = tune(
        POLICIES, SCENARIOS, space=SEARCH_SPACE, budget=6, out=folder, runs=runs, horizon=horizon
    )
    tuning.board.report(folder)  # The report includes references.bib.
    print(tuning.board)

    write_main_results(tuning.board, folder)
    write_communication_figure(folder, runs, horizon)
    write_grid_figure(folder, runs, horizon)
    (folder / "paper.tex").write_text(PAPER, encoding="utf-8")


def write_main_results(board: Board, folder: Path) -> None:
    """Write the tables of means and of paired differences, and the figure of regret over time."""
    names = POLICY_NAMES | SCENARIO_NAMES
    columns = ["regret", "worst_agent_regret", "bits"]
    means_table = board.latex(columns, names=names, label="tab:main")
    differences_table = board.latex(versus="FourBitUCB", names=names, label="tab:versus")
    (folder / "table.tex").write_text(means_table + differences_table, encoding="utf-8")

    figure = board.plot("log-time", names=names, size="page")
    figure.savefig(folder / "regret.pdf")


def write_communication_figure(folder: Path, runs: int, horizon: int) -> None:
    """Write the figure of regret against bits, as our policy's trigger varies."""
    result = sweep(
        POLICIES, "model2", param="trigger", values=[0.5, 1, 2, 4], runs=runs, horizon=horizon
    )
    figure = result.board.plot("communication", names=POLICY_NAMES, size="column")
    figure.savefig(folder / "bits.pdf")


def write_grid_figure(folder: Path, runs: int, horizon: int) -> None:
    """Write the heat maps of regret by the number of agents and the rate of loss."""
    grid = {"N": [5, 20], "loss": [0, 0.2, 0.5]}
    result = sweep(POLICIES, "model2", grid=grid, runs=runs, horizon=horizon)
    figure = result.plot(names=POLICY_NAMES | AXIS_NAMES, size="page")
    figure.savefig(folder / "grid.pdf")


if __name__ == "__main__":
    folder = sys.argv[1] if len(sys.argv) > 1 else "results/paper"
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 100
    horizon = int(sys.argv[3]) if len(sys.argv) > 3 else 2000
    write_section(Path(folder), runs, horizon)
