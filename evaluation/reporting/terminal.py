"""Tables for the terminal."""

from rich.cells import cell_len

from evaluation.reporting.tables import Table, all_tables, arm_table
from evaluation.reporting.text import printable
from evaluation.standings import Standings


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


def board_text(board: Standings) -> str:
    parts = [table_text(table) for table in all_tables(board)] or ["no run has finished"]
    parts += [
        f"{printable(each.label)}: {arm_table(each).title}"
        for each in board.scenarios
        if each.instance and each.has_one_objective
    ]
    return "\n\n".join([*parts, *map(printable, board.notes)])
