"""A long table's columns of labels, kept as a code for each row.

A long table repeats a few labels many times. So each distinct label is cleaned, compared and stored
once, and a row has only its position in the list of labels.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fmab_gym.arrays import Array, Bools, Ints
from fmab_gym.data.casting import as_text
from fmab_gym.data.cells import clean_labels, natural_order

# This stands between the parts of a label that spans columns, as in "aspirin / 100 mg".
PART_SEPARATOR = " / "


class Coded(NamedTuple):
    """A column of labels. The column y, x, y has the labels ["x", "y"] and the codes [1, 0, 1].

    Attributes:
        labels: The distinct labels, in natural order.
        codes: For each row, the position of its label.
    """

    labels: list[str]
    codes: Ints

    def renamed(self, names: Sequence[str]) -> "Coded":
        """Return the column with a new name for each label. Labels that get one name are merged."""
        return _sorted_column(names, self.codes)

    def select(self, row_mask: Bools) -> "Coded":
        """Return the column with only these rows, and only the labels that they have."""
        return _sorted_column(self.labels, self.codes[row_mask])


class LabelColumn:
    """Encodes a column of labels, a chunk at a time. Call `add` for each, and then `finish`."""

    def __init__(self) -> None:
        self._code_by_spelling: dict[str, int] = {}
        self._chunks: list[Ints] = []

    def add(self, cells: Any) -> None:
        """Encode a chunk of cells."""
        chunk_codes, spellings = _factorize(cells)
        code_by_spelling = self._code_by_spelling
        for spelling in spellings:
            if spelling not in code_by_spelling:
                code_by_spelling[spelling] = len(code_by_spelling)
        column_codes = np.array([code_by_spelling[spelling] for spelling in spellings], np.int64)
        self._chunks.append(column_codes[chunk_codes])

    def finish(self) -> Coded:
        """Return the whole column. Spellings that differ only in stray spaces become one label."""
        names = clean_labels(self._code_by_spelling)
        return _sorted_column(names, np.concatenate(self._chunks))


def rows_where(cells: Any, test: Callable[[str], bool]) -> Bools:
    """Return a mask of the rows whose cell, as text, passes `test`. Each text is tested once."""
    codes, texts = _factorize(cells)
    return np.array([test(text) for text in texts], bool)[codes]


def join_columns(columns: Sequence[Coded]) -> Coded:
    """Return one column whose labels, such as "aspirin / 100 mg", have a part from each column."""
    joined = columns[0]
    for column in columns[1:]:
        # Each pair of codes becomes one number, so that the distinct pairs can be found at once.
        n_labels = len(column.labels)
        codes, distinct_pairs = pd.factorize(joined.codes * n_labels + column.codes)

        names = []
        for pair in distinct_pairs.tolist():
            first, second = divmod(pair, n_labels)
            names.append(joined.labels[first] + PART_SEPARATOR + column.labels[second])
        joined = _sorted_column(names, codes)
    return joined


def case_variants(labels: Iterable[str]) -> list[list[str]]:
    """Return the groups of labels that differ only in letter case, such as ["Oak", "OAK"]."""
    groups = defaultdict(list)
    for label in labels:
        groups[label.casefold()].append(label)
    return [group for group in groups.values() if len(group) > 1]


def _factorize(cells: Any) -> tuple[Ints, Array]:
    """Return a code for each cell, and the text that each code stands for."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return codes, as_text(distinct)


def _sorted_column(names: Sequence[str], codes: Ints) -> Coded:
    """Return the column whose rows are `names[code]`, with only the names that some row has."""
    used_codes = np.flatnonzero(np.bincount(codes, minlength=len(names)))
    labels = sorted({names[code] for code in used_codes.tolist()}, key=natural_order)
    position_of = {label: position for position, label in enumerate(labels)}
    # An unused name gets the code 0, which no row looks up.
    new_codes = np.array([position_of.get(name, 0) for name in names])
    return Coded(labels, new_codes[codes])
