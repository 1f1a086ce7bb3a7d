"""A whole experiments section for your own policy: tuning, tables, three figures and references.

    python examples/paper.py results/paper 1000
    cd results/paper && pdflatex paper && bibtex paper && pdflatex paper && pdflatex paper

Run it again with more runs, and only those are played.
"""

import sys
from pathlib import Path

from event_triggered import FourBitUCB

from evaluation import sweep, tune

NAMES = {"FourBitUCB": "4-bit UCB (ours)", "fed-ucb-ue": "FedUCB-UE", "greedy": "Greedy"}
LINKS = {"model2": "perfect links", "lossy": r"loss $p = 0.2$"}
AXES = {"loss": "loss $p$", "N": "$N$"}
PAPER = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\newcommand{\plot}[4]{\begin{#1}\includegraphics[width=#2]{#3}\caption{#4}\end{#1}}
\begin{document}
\section{Experiments}
Table~\ref{tab:main} compares our policy with FedUCB-UE~\cite{yan2022uncoordinated}.
Both were tuned with the same budget, on runs that are not reported.
Table~\ref{tab:versus} has the paired differences.
\input{table}
\plot{figure*}{\textwidth}{regret}{Regret against time, with 95\% bands.}
\plot{figure}{\columnwidth}{bits}{Regret against bits, as the trigger varies.}
\plot{figure*}{\textwidth}{grid}{Regret by the number of agents and the rate of loss.}
\bibliographystyle{plain}\bibliography{references}
\end{document}
"""


def write_section(folder: Path, runs: int, horizon: int) -> None:
    policies, shared = [FourBitUCB, "fed-ucb-ue", "greedy"], {"runs": runs, "horizon": horizon}
    scenarios = {"model2": "model2", "lossy": {"scenario": "model2", "loss": 0.2}}
    space = {"FourBitUCB": {"trigger": (0.5, 6)}, "fed-ucb-ue": {"confidence_scale": (0.1, 2)}}
    board = tune(policies, scenarios, space=space, budget=6, out=folder, **shared).board
    board.report(folder)  # with references.bib
    print(board)

    columns = ["regret", "worst_agent_regret", "bits"]
    names = NAMES | LINKS
    means = board.latex(columns, names=names, label="tab:main")
    differences = board.latex(versus="FourBitUCB", names=names, label="tab:versus")
    (folder / "table.tex").write_text(means + differences, "utf-8")
    board.plot("log-time", names=names, size="page").savefig(folder / "regret.pdf")

    swept = sweep(policies, "model2", param="trigger", values=[0.5, 1, 2, 4], **shared).board
    swept.plot("communication", names=NAMES, size="column").savefig(folder / "bits.pdf")
    grid = sweep(policies, "model2", grid={"N": [5, 20], "loss": [0, 0.2, 0.5]}, **shared)
    grid.plot(names=NAMES | AXES, size="page").savefig(folder / "grid.pdf")
    (folder / "paper.tex").write_text(PAPER, "utf-8")


if __name__ == "__main__":
    folder, runs, horizon = [*sys.argv[1:], *["results/paper", 100, 2000][len(sys.argv) - 1 :]]
    write_section(Path(folder), int(runs), int(horizon))
