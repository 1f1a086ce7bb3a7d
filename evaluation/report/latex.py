"""Writing tables as LaTeX for the booktabs package, so that they fit a two-column paper.

LaTeX neither wraps nor splits a `tabular`, so this module estimates each column's width and lays
the table out itself. A long name or heading is wrapped in a `parbox`. Columns that do not fit go
into a further *block*, which is another `tabular` below the first that repeats the columns which
name the rows. Rows that do not fit go into a further block too. Blocks that do not fit on a page go
into a further float, whose caption is "Continued".

All widths are in points.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from evaluation.report.cross_table import CrossTable
from evaluation.report.tables import Cell, Table
from evaluation.report.tex_text import tex, width_in_ems
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError

# These are the widths in the article class, which is the narrowest.
_WIDTHS = {"column": 226.0, "page": 465.0}

_TABLE_SETUP = r"\smallskip\centering\fontsize{8}{9.5}\selectfont\setlength{\tabcolsep}{4pt}"
# The font's size and the padding (a \tabcolsep on each side) are those of `_TABLE_SETUP`.
_FONT_SIZE = 8.0
_PADDING = 8.0
# Bold text, and the small text under a cell, are this many times as wide as regular text.
_BOLD_FACTOR = 1.16
_SMALL_FACTOR = 0.93

# A name wraps past this share of the table's width, and a heading past this share of the page's.
_MAX_NAME_SHARE = 0.42
_MAX_HEADING_SHARE = 0.13

_MAX_LINES_PER_FLOAT = 44
# The rows of one block leave some lines of the float for the caption and the header.
_MAX_LINES_PER_BLOCK = _MAX_LINES_PER_FLOAT - 8
_CAPTION_CHARACTERS_PER_LINE = 50
# A block's rules, and the space after it, take about this many lines.
_LINES_AROUND_BLOCK = 2

_VALID_LABEL = re.compile(r"[\w:.+/ -]+", re.ASCII)
# A wrapped name may break between these pieces: a number, or up to eight Latin characters, either
# with the separator that follows it; or any other single character.
_UNBREAKABLE_PIECE = re.compile(r"[\d.]{1,16}[,/=:]?|[^\d.,/=:\u0250-\U0010ffff]{1,8}[,/=:]?|.")
_MINUS_SIGN = re.compile(r"(?<!\w)-(?=\d)")

Rows = Sequence[Sequence[Cell]]


class _RowBlock(NamedTuple):
    """Consecutive rows that go into one `tabular`.

    Attributes:
        rows: The rows' cells.
        n_lines: The lines of text that they take, by estimate.
    """

    rows: Rows
    n_lines: int


def as_latex(table: Table) -> str:
    """Return one of a board's printed tables as LaTeX, with its title and notes as the caption."""
    sentences = [text.removesuffix(".") for text in (table.title, *table.notes)]
    caption = tex(". ".join(sentences) + ".")
    header = [[Cell(heading) for heading in table.header]]

    # A row is named by the columns up to the first one of text, such as its rank and its policy.
    n_key_columns = 1 if all(table.numeric) else table.numeric.index(False) + 1
    return _typeset_table(header, table.rows, n_key_columns, caption, label=None, size=None)


def cross_latex(table: CrossTable, caption: str | None, label: str | None, size: Any) -> str:
    """Return a table for a paper as LaTeX.

    Args:
        table: The table.
        caption: The user's caption, to take the place of the table's `method`.
        label: The LaTeX label, if the table is to have one.
        size: "column" or "page", or None for the narrower one if the table fits it.
    """
    if size is not None:
        validate.choice("size", size, _WIDTHS)
    if label is not None and not _VALID_LABEL.fullmatch(str(label)):
        raise FMABError(f"a LaTeX label may hold only letters, digits and :._+/-, not {label!r}")

    if caption is None:
        caption_source = _typeset_sentences(table.method, table.given_names)
    else:
        caption_source = tex(str(caption), may_hold_maths=True)
    if table.warnings:
        warnings = _typeset_sentences(table.warnings, table.given_names)
        caption_source = f"{caption_source.removesuffix('.')}. {warnings}"

    # A row is named by the columns before the first one of numbers.
    is_numeric = [cell.value is not None for cell in table.rows[0]]
    n_key_columns = is_numeric.index(True) if any(is_numeric) else 1
    return _typeset_table(table.header, table.rows, n_key_columns, caption_source, label, size)


def _typeset_sentences(text: str, given_names: Sequence[str]) -> str:
    """Typeset our own sentences, in which only the names that the user gave may hold maths."""
    maths_names = [name for name in given_names if "$" in name]
    if not maths_names:
        return tex(text)

    # The longest names are tried first, since one name may begin with another.
    maths_names.sort(key=len, reverse=True)
    any_name = "|".join(re.escape(name) for name in maths_names)
    parts = re.split(f"({any_name})", text)
    return "".join(tex(part, may_hold_maths=part in maths_names) for part in parts)


def _typeset_table(
    header: Rows, rows: Rows, n_key_columns: int, caption: str, label: str | None, size: str | None
) -> str:
    """Return a table as one or more floats, each of one or more blocks.

    Args:
        header: The one or two rows of headings.
        rows: The rows of the body.
        n_key_columns: The number of columns, from the left, that name a row. Each block has them.
        caption: The caption, already as LaTeX.
        label: The LaTeX label, if the table is to have one.
        size: "column" or "page", or None for the narrower one if the table fits it.
    """
    if size is None:
        full_width = sum(_column_widths(header, rows, _WIDTHS["page"]))
        size = "column" if full_width <= _WIDTHS["column"] else "page"
    max_width = _WIDTHS[size]
    widths = _column_widths(header, rows, max_width)

    # Each float is a list of blocks. A new one is begun when the last has no room for the next.
    floats: list[list[str]] = [[]]
    lines_used = len(caption) // _CAPTION_CHARACTERS_PER_LINE
    for columns in _split_columns(header[0], widths, n_key_columns, max_width):
        for block in _split_rows(rows, widths):
            if floats[-1] and lines_used + block.n_lines > _MAX_LINES_PER_FLOAT:
                floats.append([])
                lines_used = 0
            floats[-1].append(_tabular(header, block.rows, columns, widths))
            lines_used += block.n_lines + len(header) + _LINES_AROUND_BLOCK

    environment = "table" if size == "column" else "table*"
    first_caption = rf"\caption{{{caption}}}"
    if label:
        first_caption += rf"\label{{{label}}}"
    later_caption = r"\addtocounter{table}{-1}\caption{Continued.}"

    sources = [_float_source(environment, first_caption, floats[0])]
    sources += [_float_source(environment, later_caption, blocks) for blocks in floats[1:]]
    return "".join(sources)


def _float_source(environment: str, caption_command: str, blocks: Sequence[str]) -> str:
    """Return a float that has these blocks one below another."""
    lines = [
        rf"\begin{{{environment}}}",
        caption_command,
        _TABLE_SETUP,
        "\n\\par\\medskip\n".join(blocks),
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def _cell_width(cell: Cell) -> float:
    """Return the width that a cell needs if it is not wrapped, with its padding."""
    text_ems = width_in_ems(tex(cell.text, cell.may_hold_maths))
    if cell.is_best:
        text_ems *= _BOLD_FACTOR
    under_ems = _SMALL_FACTOR * width_in_ems(tex(cell.under))
    return _FONT_SIZE * max(text_ems, under_ems) + _PADDING


def _column_widths(header: Rows, rows: Rows, max_width: float) -> list[float]:
    """Return each column's width. Long names and headings are to wrap, but numbers never do."""
    widths = []
    for column, cells in enumerate(zip(*rows, strict=True)):
        body_width = max(_cell_width(cell) for cell in cells)
        holds_text = cells[0].value is None
        if holds_text:
            body_width = min(body_width, _MAX_NAME_SHARE * max_width)

        heading_width = max(_cell_width(row[column]) for row in header)
        heading_width = min(heading_width, _MAX_HEADING_SHARE * _WIDTHS["page"])
        widths.append(max(body_width, heading_width))
    return widths


def _split_columns(
    headings: Sequence[Cell], widths: list[float], n_key_columns: int, max_width: float
) -> list[list[int]]:
    """Return each block's column indexes. Those under one heading stay together if they can."""

    def fits(columns: list[int]) -> bool:
        return sum(widths[column] for column in columns) <= max_width

    key_columns = list(range(n_key_columns))
    groups = []
    for group in _group_by_heading(range(n_key_columns, len(widths)), headings):
        if fits(key_columns + group):
            groups.append(group)
        else:
            groups += [[column] for column in group]

    blocks = [key_columns.copy()]
    for group in groups:
        has_data = blocks[-1] != key_columns
        if has_data and not fits(blocks[-1] + group):
            blocks.append(key_columns.copy())
        blocks[-1] += group
    return blocks


def _group_by_heading(columns: Iterable[int], headings: Sequence[Cell]) -> list[list[int]]:
    """Return the columns in groups of neighbours that have the same heading."""
    return [list(group) for _, group in groupby(columns, key=lambda column: headings[column])]


def _split_rows(rows: Rows, widths: list[float]) -> Iterator[_RowBlock]:
    """Yield the rows in blocks that each fit into one float."""
    block: list[Sequence[Cell]] = []
    block_lines = 0
    for row in rows:
        row_lines = _count_lines(row, widths)
        if block and block_lines + row_lines > _MAX_LINES_PER_BLOCK:
            yield _RowBlock(block, block_lines)
            block = []
            block_lines = 0
        block.append(row)
        block_lines += row_lines
    yield _RowBlock(block, block_lines)


def _count_lines(row: Sequence[Cell], widths: list[float]) -> int:
    """Estimate a row's lines: those of its most wrapped cell, and one for intervals."""
    wrapped_lines = max(
        _cell_width(cell) / (width - _PADDING) for cell, width in zip(row, widths, strict=True)
    )
    n_lines = max(1, int(wrapped_lines + 0.5))
    if any(cell.under for cell in row):
        n_lines += 1
    return n_lines


def _tabular(header: Rows, rows: Rows, columns: list[int], widths: list[float]) -> str:
    """Return one block: a `tabular` of these rows, with only these columns."""
    alignments = {column: "l" if rows[0][column].value is None else "r" for column in columns}

    def line_of(row: Sequence[Cell]) -> str:
        return _join_cells(
            _typeset_cell(row[column], widths[column], alignments[column]) for column in columns
        )

    column_spec = "".join(alignments.values())
    lines = [rf"\begin{{tabular}}{{{column_spec}}}", r"\toprule"]
    if len(header) > 1:
        lines += _spanning_headings(header[0], columns, widths)
    lines += [line_of(header[-1]), r"\midrule"]

    for row in rows:
        lines.append(line_of(row))
        unders = [row[column].under for column in columns]
        if any(unders):
            lines.append(_join_cells(_typeset_under(text) for text in unders) + "[2pt]")

    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def _spanning_headings(
    headings: Sequence[Cell], columns: list[int], widths: list[float]
) -> list[str]:
    """Return a line of headings that span their columns, and a line of the rules under them."""
    groups = _group_by_heading(columns, headings)

    cells = []
    for group in groups:
        width = sum(widths[column] for column in group)
        source = _typeset_cell(headings[group[0]], width, alignment="r")
        alignment = "c" if len(group) > 1 else "r"
        cells.append(rf"\multicolumn{{{len(group)}}}{{{alignment}}}{{{source}}}")

    # The first group holds the rows' names and gets no rule. LaTeX numbers columns from 1.
    rules = []
    for group in groups[1:]:
        first = columns.index(group[0]) + 1
        last = columns.index(group[-1]) + 1
        rules.append(rf"\cmidrule(l){{{first}-{last}}}")
    return [_join_cells(cells), "".join(rules)]


def _join_cells(sources: Iterable[str]) -> str:
    return " & ".join(sources) + r" \\"


def _typeset_cell(cell: Cell, width: float, alignment: str) -> str:
    """Return a cell's LaTeX. Text that is wider than its column is wrapped in a `parbox`."""
    source = tex(cell.text, cell.may_hold_maths)
    if cell.value is not None:
        number = _with_minus_signs(source)
        return rf"\textbf{{{number}}}" if cell.is_best else number
    if _cell_width(cell) <= width:
        return source

    if not cell.may_hold_maths:
        source = " ".join(_typeset_word(word, width) for word in cell.text.split(" "))

    box_width = f"{width - _PADDING - 0.5:.0f}pt"
    if alignment == "l":
        return rf"\parbox[t]{{{box_width}}}{{\raggedright {source}\strut}}"
    return rf"\parbox[b]{{{box_width}}}{{\raggedleft {source}\strut}}"


def _typeset_word(word: str, width: float) -> str:
    """Return a word's LaTeX, with places to break it only if it is wider than its column."""
    if _cell_width(Cell(word)) <= width:
        return tex(word)
    # A policy's spec has no spaces, so LaTeX has to be told where it may break.
    pieces = _UNBREAKABLE_PIECE.findall(unicodedata.normalize("NFC", word))
    return r"\allowbreak{}".join(tex(piece) for piece in pieces)


def _typeset_under(text: str) -> str:
    """Return the LaTeX of the small text under a cell."""
    source = _with_minus_signs(tex(text))
    return rf"{{\scriptsize {source}}}" if source else ""


def _with_minus_signs(source: str) -> str:
    """Replace the hyphen before each negative number by a true minus sign."""
    return _MINUS_SIGN.sub("$-$", source)
