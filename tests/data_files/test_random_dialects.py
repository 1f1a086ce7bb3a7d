"""Random tables, written in random dialects, read back as they were."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import source_of

NAMES = [
    "NA",
    "null",
    "São Paulo",
    "a,b",
    "x;y",
    'the "best"',
    "St. Mary's",
    "12",
    "007",
    "=1+1",
    "plot 9",
]
LABELS = st.lists(st.sampled_from(NAMES), min_size=2, max_size=5, unique=True)
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t"),
        "decimal": st.sampled_from(".,"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "line_end": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "titles": st.sampled_from([[], [["Field trial"], []], [["Trial; north, 2024"], ["draft"]]]),
        "padding": st.sampled_from(["", " "]),
        "empty_columns": st.integers(0, 2),
        "empty_rows": st.booleans(),
        "index": st.booleans(),
    }
)


def write(folder, rows, dialect):
    def cell(value):
        text = (
            f"{value:.4f}".replace(".", dialect["decimal"]) if isinstance(value, float) else value
        )
        return f"{dialect['padding']}{text}{dialect['padding']}"

    buffer = io.StringIO()
    writer = csv.writer(
        buffer,
        delimiter=dialect["delimiter"],
        quoting=dialect["quoting"],
        lineterminator=dialect["line_end"],
    )
    writer.writerows(dialect["titles"])
    for number, row in enumerate(rows):
        index = [str(number) if number else ""] * dialect["index"]
        writer.writerows(
            [
                [*index, *map(cell, row), *[""] * dialect["empty_columns"]],
                *[[]] * dialect["empty_rows"],
            ]
        )
    path = folder / "table.csv"
    path.write_bytes(buffer.getvalue().encode(dialect["encoding"]))
    return path


def random_values(seed, *shape):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) * 10.0 ** rng.integers(-1, 5)).round(4)


@pytest.mark.slow
@settings(max_examples=300)
@given(LABELS, LABELS, DIALECTS, st.integers(0, 99), st.permutations(range(3)))
def test_observations(tmp_path, agents, arms, dialect, seed, order):
    values = random_values(seed, len(agents), len(arms), 2)
    rows = [("Agent", "ARM", "reward")]
    rows += [(agents[i], arms[m], float(value)) for (i, m, _), value in np.ndenumerate(values)]
    source = source_of(data=write(tmp_path, [[row[k] for k in order] for row in rows], dialect))
    positions = np.ix_(
        [*map(source.agent_labels.index, agents)], [*map(source.arm_labels.index, arms)]
    )
    np.testing.assert_allclose(source.means[positions], values.mean(axis=2), rtol=1e-12)


@pytest.mark.slow
@settings(max_examples=300)
@given(LABELS, LABELS, DIALECTS, st.integers(0, 99), st.booleans())
def test_means(tmp_path, agents, arms, dialect, seed, labelled):
    values = random_values(seed, len(agents), len(arms))
    rows = values.tolist()
    if labelled:
        rows = [["site", *arms], *([agent, *row] for agent, row in zip(agents, rows, strict=True))]
    source = source_of(
        means=write(tmp_path, rows, dialect | {"index": dialect["index"] and labelled})
    )
    np.testing.assert_array_equal(source.means, values)
    assert (source.agent_labels, source.arm_labels) == (
        (tuple(agents), tuple(arms)) if labelled else (None, None)
    )
