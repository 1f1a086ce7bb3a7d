"""Tables for the booktabs package that fit a two-column paper.

Columns that do not fit go into a further block below, and blocks into a further float.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from evaluation.report.cross_table import CrossTable
from evaluation.report.tables import Cell, Table
from evaluation.report.tex_text import ems, tex
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError

_WIDTHS = {"column": 226.0, "page": 465.0}  # in points; the article class is the narrowest
_POINTS, _PADDING, _BOLD, _SMALLER = 8.0, 8.0, 1.16, 0.93
_WIDEST_NAME, _WIDEST_HEADING = 0.42, 0.13  # as shares of the table, past which they wrap
_MOST_LINES = 44  # in one float
_UNBROKEN = re.compile(r"[\d.]{1,16}[,/=:]?|[^\d.,/=:\u0250-\U0010ffff]{1,8}[,/=:]?|.")

Cells = Sequence[Sequence[Cell]]


def as_latex(table: Table) -> str:
    sentences = [text.removesuffix(".") for text in (table.title, *table.notes)]
    caption = tex(f"{'. '.join(sentences)}.")
    n_keys = 1 + table.numeric.index(False) if False in table.numeric else 1
    return _floats([list(map(Cell, table.header))], table.rows, n_keys, caption, None, None)


def cross_latex(table: CrossTable, caption: str | None, label: str | None, size: Any) -> str:
    if size is not None:
        validate.choice("size", size, _WIDTHS)
    if label is not None and not re.fullmatch(r"[\w:.+/ -]+", str(label), re.ASCII):
        raise FMABError(f"a LaTeX label holds letters, digits and :._+/- only, not {label!r}")
    if caption is None:
        text = _sentences(table.method, table.given_names)
    else:
        text = tex(str(caption), may_hold_maths=True)
    if table.warnings:
        text = f"{text.removesuffix('.')}. {_sentences(table.warnings, table.given_names)}"
    n_keys = next((i for i, cell in enumerate(table.rows[0]) if cell.value is not None), 1)
    return _floats(table.header, table.rows, n_keys, text, label, size)


def _sentences(text: str, given_names: Sequence[str]) -> str:
    """Typeset our own sentences, in which only the names that the user gave may hold maths."""
    with_maths = sorted((name for name in given_names if "$" in name), key=len, reverse=True)
    if not with_maths:
        return tex(text)
    parts = re.split(f"({'|'.join(map(re.escape, with_maths))})", text)
    return "".join(tex(part, may_hold_maths=part in with_maths) for part in parts)


def _floats(
    header: Cells, rows: Cells, n_keys: int, caption: str, label: str | None, size: str | None
) -> str:
    """The first `n_keys` columns name a row, and are repeated in each block."""
    needed = sum(_column_widths(header, rows, _WIDTHS["page"]))
    size = size or ("column" if needed <= _WIDTHS["column"] else "page")
    widths = _column_widths(header, rows, _WIDTHS[size])
    floats: list[list[str]] = [[]]
    lines = len(caption) // 50  # so far in the last float
    for columns in _column_blocks(header[0], widths, n_keys, _WIDTHS[size]):
        for part, height in _row_blocks(rows, widths):
            if floats[-1] and lines + height > _MOST_LINES:
                floats, lines = [*floats, []], 0
            floats[-1].append(_tabular(header, part, columns, widths))
            lines += height + len(header) + 2
    kind = "table" if size == "column" else "table*"
    heads = [rf"\caption{{{caption}}}" + rf"\label{{{label}}}" * bool(label)]
    heads += [r"\addtocounter{table}{-1}\caption{Continued.}"] * (len(floats) - 1)
    setup = r"\smallskip\centering\fontsize{8}{9.5}\selectfont\setlength{\tabcolsep}{4pt}"
    return "".join(
        "\n".join([rf"\begin{{{kind}}}", head, setup, "\n\\par\\medskip\n".join(blocks)])
        + f"\n\\end{{{kind}}}\n"
        for head, blocks in zip(heads, floats, strict=True)
    )


def _width(cell: Cell) -> float:
    own = ems(tex(cell.text, cell.may_hold_maths)) * (_BOLD if cell.is_best else 1)
    return _POINTS * max(own, _SMALLER * ems(tex(cell.under))) + _PADDING


def _column_widths(header: Cells, rows: Cells, room: float) -> list[float]:
    widths = []
    for column, cells in enumerate(zip(*rows, strict=True)):
        body, heading = max(map(_width, cells)), max(_width(row[column]) for row in header)
        body = min(body, _WIDEST_NAME * room) if cells[0].value is None else body
        widths.append(max(body, min(heading, _WIDEST_HEADING * _WIDTHS["page"])))
    return widths


def _column_blocks(
    headings: Sequence[Cell], widths: list[float], n_keys: int, room: float
) -> list[list[int]]:
    """Columns under one heading stay together if they can."""

    def fits(columns: list[int]) -> bool:
        return sum(widths[each] for each in columns) <= room

    keys = list(range(n_keys))
    blocks = [keys.copy()]
    for _, group in groupby(range(n_keys, len(widths)), headings.__getitem__):
        columns = list(group)
        for part in [columns] if fits(keys + columns) else [[each] for each in columns]:
            if blocks[-1] != keys and not fits(blocks[-1] + part):
                blocks.append(keys.copy())
            blocks[-1] += part
    return blocks


def _row_blocks(rows: Cells, widths: list[float]) -> Iterator[tuple[Cells, int]]:
    part, height = list[Sequence[Cell]](), 0
    for row in rows:
        wrapped = max(
            _width(cell) / (width - _PADDING) for cell, width in zip(row, widths, strict=True)
        )
        lines = max(1, int(wrapped + 0.5)) + any(cell.under for cell in row)
        if part and height + lines > _MOST_LINES - 8:
            yield part, height
            part, height = [], 0
        part, height = [*part, row], height + lines
    yield part, height


def _tabular(header: Cells, rows: Cells, columns: list[int], widths: list[float]) -> str:
    sides = {column: "l" if rows[0][column].value is None else "r" for column in columns}

    def line(texts: Any) -> str:
        return " & ".join(texts) + r" \\"

    def cells(row: Sequence[Cell]) -> str:
        return line(_set(row[column], widths[column], sides[column]) for column in columns)

    lines = [rf"\begin{{tabular}}{{{''.join(sides.values())}}}", r"\toprule"]
    if len(header) > 1:
        spans = [(cell, list(own)) for cell, own in groupby(columns, header[0].__getitem__)]
        lines.append(
            line(
                rf"\multicolumn{{{len(own)}}}{{{'c' if len(own) > 1 else 'r'}}}"
                f"{{{_set(cell, sum(widths[each] for each in own), 'r')}}}"
                for cell, own in spans
            )
        )
        ranges = [(columns.index(own[0]) + 1, columns.index(own[-1]) + 1) for _, own in spans[1:]]
        lines.append("".join(rf"\cmidrule(l){{{first}-{last}}}" for first, last in ranges))
    lines += [cells(header[-1]), r"\midrule"]
    for row in rows:
        lines.append(cells(row))
        if any(row[column].under for column in columns):
            unders = (_signed(tex(row[column].under)) for column in columns)
            lines.append(
                line(rf"{{\scriptsize {each}}}" if each else "" for each in unders) + "[2pt]"
            )
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _set(cell: Cell, width: float, side: str) -> str:
    source = tex(cell.text, cell.may_hold_maths)
    if cell.value is not None:
        return rf"\textbf{{{_signed(source)}}}" if cell.is_best else _signed(source)
    if _width(cell) <= width:
        return source
    if not cell.may_hold_maths:  # a spec has no spaces to break at
        pieces = _UNBROKEN.findall(unicodedata.normalize("NFC", cell.text))
        source = r"\allowbreak{}".join(map(tex, pieces))
    shape = r"[t]{%.0fpt}{\raggedright " if side == "l" else r"[b]{%.0fpt}{\raggedleft "
    return rf"\parbox{shape % (width - _PADDING - 0.5)}{source}\strut}}"


def _signed(source: str) -> str:
    return re.sub(r"(?<!\w)-(?=\d)", "$-$", source)
