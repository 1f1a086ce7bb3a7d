"""`fmab reproduce`: test each published claim and write down what was found."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import joblib

from evaluation.report.folder import Folder
from evaluation.report.style import save_for_paper
from evaluation.report.tables import Cell, Table, as_markdown
from evaluation.results.entry import check_root
from evaluation.studies.claims import baselines, comparison, conjecture, log_regret, personalization
from evaluation.studies.claims.finding import Finding, Verdict
from fmab_gym._utils import validate


class Effort(NamedTuple):
    """How much computing goes into each claim.

    Attributes:
        instances: The fixed instances for the conjecture, and of each model for the theorem.
        lag_decades: The conjecture is tested for 10 to this power of rounds.
        lag_runs: The runs on each of the conjecture's instances.
        growth_decades: The theorem on log regret is tested for 10 to this power of rounds.
        growth_runs: The runs on each of the theorem's instances.
        comparison_runs: The runs of each policy in the comparison of the three.
        tuning_budget: The settings that each policy tries in that comparison.
        personalization_runs: The runs at each alpha of PF-UCB's figure.
        baseline_runs: The runs of each case from the other baselines' papers.
    """

    instances: int
    lag_decades: int
    lag_runs: int
    growth_decades: int
    growth_runs: int
    comparison_runs: int
    tuning_budget: int
    personalization_runs: int
    baseline_runs: int


FULL = Effort(
    instances=4,
    lag_decades=5,
    lag_runs=200,
    growth_decades=6,
    growth_runs=50,
    comparison_runs=2000,
    tuning_budget=14,
    personalization_runs=400,
    baseline_runs=100,
)
QUICK = Effort(
    instances=2,
    lag_decades=4,
    lag_runs=20,
    growth_decades=5,
    growth_runs=8,
    comparison_runs=30,
    tuning_budget=6,
    personalization_runs=20,
    baseline_runs=5,
)


def reproduce(
    folder: Path, effort: Effort, seed: int, workers: int | None, progress: bool
) -> tuple[list[Verdict], Path]:
    """Write findings.md, verdicts.json and a PNG and PDF figure per claim into `folder`.

    Returns:
        The verdicts, and the path of findings.md.
    """
    if workers is None:
        workers = joblib.cpu_count()
    workers = validate.whole("workers", workers)
    root = check_root(seed)
    folder.mkdir(parents=True, exist_ok=True)
    files = Folder(folder)
    files.require_unlocked()  # These runs are not stored, so a late failure would waste them.

    verdicts = []
    sections = []
    for finding in _findings(effort, root, workers, progress):
        png = save_for_paper(finding.figure, files, finding.name)
        verdicts += finding.verdicts
        sections.append(as_markdown(finding.table))
        sections.append(f"![{finding.name}]({png.name})\n")

    records = [verdict._asdict() for verdict in verdicts]
    files.write("verdicts.json", json.dumps(records, indent=2))
    page = "\n".join([as_markdown(verdict_table(verdicts)), *sections])
    return verdicts, files.write("findings.md", page)


def verdict_table(verdicts: list[Verdict]) -> Table:
    """Return a table with a row for each verdict."""
    rows = [list(map(Cell, verdict)) for verdict in verdicts]
    return Table("Verdicts", header=list(Verdict._fields), rows=rows, notes=[])


def _findings(effort: Effort, root: int, workers: int, progress: bool) -> Iterator[Finding]:
    """Test the claims one after another, and yield what was found of each."""
    shared: dict[str, Any] = {"seed": root, "workers": workers, "progress": progress}
    yield conjecture.examine(
        effort.instances, effort.lag_decades, effort.lag_runs, root, workers, progress
    )
    yield log_regret.examine(
        effort.instances, effort.growth_decades, runs=effort.growth_runs, **shared
    )
    yield comparison.examine(effort.tuning_budget, runs=effort.comparison_runs, **shared)
    yield personalization.examine(runs=effort.personalization_runs, **shared)
    yield baselines.examine(effort.baseline_runs, **shared)
