"""Tables for the terminal."""

from rich.cells import cell_len

from evaluation.report.standings import all_tables, missing_scores
from evaluation.report.tables import Table, arm_table
from evaluation.report.text import printable
from evaluation.results.entry import ScenarioRecord
from evaluation.results.frames import Results
from fmab_gym._utils.errors import shortlist


def table_text(table: Table) -> str:
    """Columns are never cut or wrapped: a clipped number would mislead."""
    rows = [table.header, *([cell.text for cell in row] for row in table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def line(texts: list[str]) -> str:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(texts, widths, strict=True)]
        parts = zip(texts, gaps, table.numeric, strict=True)
        return "  ".join(gap + text if right else text + gap for text, gap, right in parts).rstrip()

    rule = "  ".join("-" * width for width in widths)
    return "\n".join([table.title, line(rows[0]), rule, *map(line, rows[1:]), *table.notes])


def board_text(board: Results) -> str:
    parts = [table_text(table) for table in all_tables(board)] or ["no run has finished"]
    parts += filter(None, map(_instance_text, board.scenarios))
    return "\n\n".join([*parts, *map(printable, [*missing_scores(board), *board.notes])])


def _instance_text(scenario: ScenarioRecord) -> str:
    if not (instance := scenario.instance):
        return ""
    lines = [arm_table(scenario).title] if scenario.has_one_objective else []
    if instance.arms != list(map(str, range(len(instance.arms)))):
        lines.append(
            f"agents {shortlist(instance.agents, 5)}; arms {shortlist(instance.arms, 5)}; "
            f"{'lower' if scenario.lower_is_better else 'higher'} is better"
        )
    lines += scenario.settings["source_notes"]
    return "\n".join(printable(f"{scenario.label}: {line}") for line in lines)
