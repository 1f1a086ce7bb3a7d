"""Writing tables, and a whole board, as plain text for the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len

from evaluation.report.scenario_tables import arm_table
from evaluation.report.standings import all_tables, board_notes
from evaluation.report.tables import Table
from evaluation.report.text import printable
from evaluation.results.entry import ScenarioRecord
from evaluation.results.frames import Results
from fmab_gym._utils.errors import shortlist

_COLUMN_GAP = "  "
_MAX_LABELS_LISTED = 5


def table_text(table: Table) -> str:
    """Return a table as aligned text, with its title above it and its notes below.

    Columns are never cut or wrapped, since a clipped number would mislead.
    """
    body = [[cell.text for cell in row] for row in table.rows]
    # Unlike `len`, `cell_len` knows that some characters are twice as wide in a terminal.
    columns = zip(table.header, *body, strict=True)
    widths = [max(map(cell_len, column)) for column in columns]

    header = _aligned_line(table.header, widths, table.numeric)
    rule = _COLUMN_GAP.join("-" * width for width in widths)
    rows = [_aligned_line(texts, widths, table.numeric) for texts in body]
    return "\n".join([table.title, header, rule, *rows, *table.notes])


def _aligned_line(texts: Sequence[str], widths: Sequence[int], numeric: Sequence[bool]) -> str:
    """Return one row, with numbers aligned to the right of their columns and text to the left."""
    padded = []
    for text, width, is_numeric in zip(texts, widths, numeric, strict=True):
        padding = " " * (width - cell_len(text))
        padded.append(padding + text if is_numeric else text + padding)
    return _COLUMN_GAP.join(padded).rstrip()


def board_text(board: Results) -> str:
    """Return what printing a board shows: its tables, any fixed instances, and its notes."""
    paragraphs = [table_text(table) for table in all_tables(board)]
    if not paragraphs:
        paragraphs.append("no run has finished")

    for scenario in board.scenarios:
        description = _describe_instance(scenario)
        if description:
            paragraphs.append(description)

    paragraphs += [printable(note) for note in board_notes(board)]
    return "\n\n".join(paragraphs)


def _describe_instance(scenario: ScenarioRecord) -> str:
    """Return lines on a fixed instance's best arm, its labels and how its data were read."""
    instance = scenario.instance
    if instance is None:
        return ""

    lines = []
    if scenario.has_one_objective:
        lines.append(arm_table(scenario).title)

    default_labels = [str(arm) for arm in range(len(instance.arms))]
    if instance.arms != default_labels:
        agents = shortlist(instance.agents, _MAX_LABELS_LISTED)
        arms = shortlist(instance.arms, _MAX_LABELS_LISTED)
        direction = "lower" if scenario.lower_is_better else "higher"
        lines.append(f"agents {agents}; arms {arms}; {direction} is better")

    lines += scenario.settings["source_notes"]
    return "\n".join(printable(f"{scenario.label}: {line}") for line in lines)
