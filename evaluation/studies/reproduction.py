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
    instances: int
    lag_decades: int
    lag_runs: int
    growth_decades: int
    growth_runs: int
    comparison_runs: int
    tuning_budget: int
    personalization_runs: int
    baseline_runs: int


FULL = Effort(4, 5, 200, 6, 50, 2000, 14, 400, 100)
QUICK = Effort(2, 4, 20, 5, 8, 30, 6, 20, 5)


def reproduce(
    folder: Path, effort: Effort, seed: int, workers: int | None, progress: bool
) -> tuple[list[Verdict], Path]:
    """Write findings.md, verdicts.json and a PNG and PDF figure per claim into `folder`."""
    workers = validate.whole("workers", joblib.cpu_count() if workers is None else workers)
    root = check_root(seed)
    folder.mkdir(parents=True, exist_ok=True)
    files = Folder(folder)
    files.require_unlocked()  # These runs are not stored, so a late failure would waste them.
    verdicts = []
    parts = []
    for finding in _findings(effort, root, workers, progress):
        png = save_for_paper(finding.figure, files, finding.name)
        verdicts += finding.verdicts
        parts += [as_markdown(finding.table), f"![{finding.name}]({png.name})\n"]
    files.write("verdicts.json", json.dumps([each._asdict() for each in verdicts], indent=2))
    page = "\n".join([as_markdown(verdict_table(verdicts)), *parts])
    return verdicts, files.write("findings.md", page)


def verdict_table(verdicts: list[Verdict]) -> Table:
    return Table(
        "Verdicts", list(Verdict._fields), [list(map(Cell, each)) for each in verdicts], []
    )


def _findings(effort: Effort, root: int, workers: int, progress: bool) -> Iterator[Finding]:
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
