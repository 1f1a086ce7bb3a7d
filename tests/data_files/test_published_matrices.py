"""Matrices as they are printed: with summaries, counts and remarks, or on their side."""

import io
import re
import warnings

import numpy as np
import pandas as pd
import pytest

from fmab_gym import FMABError
from helpers import source_of

HEAD, BODY = "site,oats,rye,barley\n", "Ash,6.1,5.2,5.9\nBirch,5.0,5.6,5.3\nCedar,5.8,5.5,6.0\n"
YIELDS = pd.DataFrame(
    [[6.1, 5.2, 5.9], [5.0, 5.6, 5.3], [5.8, 5.5, 6.0]],
    ["Ash", "Birch", "Cedar"],
    ["oats", "rye", "barley"],
)


@pytest.fixture
def read(tmp_path):
    def reading(given, **options):
        if isinstance(given, str):
            (tmp_path / "a.csv").write_text(given, "utf-8")
            given = tmp_path / "a.csv"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            source = source_of(means=given, **options)
        assert len(caught) == len(source.notes)
        return pd.DataFrame(source.means, source.agent_labels, source.arm_labels), source

    return reading


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "Mean,5.63,5.43,5.73\nLSD (0.05),0.9,0.3,0.4"),
        ("", "Grand mean,5.6,5.4,5.7\nCV (%),12%,NS,\nSE,5.5,5.5,5.5"),
        ("", "Total:,16.9,16.3,17.2"),
        ("Mittelwert,5.63,5.43,5.73\nSD,0.5,0.2,0.4\n", "Median,5.8,5.5,5.9"),
        ("units,t/ha,t/ha,t/ha\n", "Source: made up,,,"),
    ],
)
@pytest.mark.parametrize("as_columns", [False, True])
def test_summaries_are_left_out_with_a_note(read, before, after, as_columns):
    rows = [line.split(",") for line in (HEAD + before + BODY + after).splitlines()]
    text = "\n".join(map(",".join, zip(*rows, strict=True) if as_columns else rows))
    table, source = read(text, transpose=as_columns)
    pd.testing.assert_frame_equal(table, YIELDS)
    extra = [line.partition(",")[0] for line in (before + after).splitlines()]
    assert sorted(source.left_out) == sorted(extra)
    assert all(repr(label) in " ".join(source.notes) for label in extra)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Overall,5.7,5.3,5.9\n", ""),  # weighted
        ("", "Total,30.1,28.4,29.9"),  # of more sites than are shown
        ("", "Keskiarvo,5.63,5.43,5.73\nPME,0.9,0.3,0.4"),
        ("Keskiarvo,5.63,5.43,5.73\nPME,0.9,0.3,0.4\n", ""),
        ("Yhteensä,16.9,16.3,17.2\n", ""),
        ("", "LSD (0.05),0.9,0.3,0.4"),
    ],
)
@pytest.mark.parametrize("as_columns", [False, True])
def test_one_sign_alone_is_a_question_whose_two_answers_work(read, before, after, as_columns):
    table = pd.read_csv(io.StringIO(HEAD + before + BODY + after), index_col=0)
    text = (table.T if as_columns else table).to_csv()
    with pytest.raises(ValueError) as caught:
        read(text)
    advice = {key: re.findall(f"--{key} '(.*?)'", str(caught.value)) for key in ("ignore", "keep")}
    assert read(text, ignore=advice["ignore"])[0].equals(YIELDS.T if as_columns else YIELDS)
    assert read(text, keep=advice["keep"])[0].size == table.size
    assert read(table.rename_axis(None))[0].shape == table.shape  # a DataFrame is taken as given


@pytest.mark.parametrize(
    ("head", "doubted"),
    [
        ("control mean,treatment mean,control sd,treatment sd", ["control sd", "treatment sd"]),
        ("mean1,mean2,n1,n2", ["n1", "n2"]),
    ],
)
def test_deviations_and_counts_never_become_arms(read, head, doubted):
    text = f"site,{head}\nOak,4.5,4.7,12,13\nElm,2.1,2.8,6,7\nAsh,5.9,6.2,19,21"
    with pytest.raises(ValueError, match="--ignore '{}' --ignore '{}'.*--data".format(*doubted)):
        read(text)
    assert read(text, ignore=doubted)[0].shape == (3, 2)


def test_no_advice_leads_to_one_arm(read):
    with pytest.raises(ValueError, match="goes in --data") as caught:
        read("site,visitors,rate\nOak,5200,0.03\nElm,6100,0.04")
    assert "--ignore" not in str(caught.value)


def test_a_label_of_both_kinds_is_ignored_on_one_side(read):
    text = "site,1,2,3\n1,0.1,0.9,0.4\n2,0.7,0.2,0.6"
    with pytest.raises(ValueError, match="--ignore-agent '2' or --ignore-arm '2'"):
        read(text, ignore=2)
    assert read(text, ignore_agent=2)[0].to_numpy().tolist() == [[0.1, 0.9, 0.4]]
    assert read(text, ignore_agent=2, transpose=True)[0].shape == (2, 2)
    assert read(text, ignore_arm=2, ignore=3)[0].to_numpy().tolist() == [[0.1], [0.7]]


def test_margins_and_subtotals(read):
    margins = YIELDS.assign(Total=YIELDS.sum(axis=1))
    margins.loc["Mean"] = margins.mean()
    pd.testing.assert_frame_equal(read(margins.to_csv())[0], YIELDS)
    south = "Dale,3.1,4.4,2.9\nElm,3.9,3.0,3.5\nSouth total,7.0,7.4,6.4"
    table, _ = read(HEAD + BODY + "North total,16.9,16.3,17.2\n" + south)
    assert list(table.index) == [*YIELDS.index, "Dale", "Elm"]


def test_keep_and_ignore_have_the_last_word(read):
    text = HEAD + BODY + "Mean,5.63,5.43,5.73"
    table, source = read(text, keep="Mean", ignore=["Birch", "rye"])
    assert table.shape == (3, 2) and not source.notes
    with pytest.raises(ValueError, match="did you mean 'Birch'"):
        read(text, ignore="Brich")


@pytest.mark.parametrize("labels", [["All Saints", "SE", "Cedar"], ["DE", "SD", "SE"]])
def test_places_with_such_names_stay(read, labels):
    assert read(YIELDS.set_axis(labels).to_csv())[0].shape == (3, 3)


def test_a_named_line_that_cannot_be_a_summary_stays(read):
    table, source = read(HEAD + BODY + "Somme,3.1,2.2,7.9")
    assert table.shape == (4, 3) and "kept 'Somme'" in source.notes[0]


@pytest.mark.slow
def test_ordinary_matrices_lose_nothing_and_are_seldom_questioned(read):
    rng, questions = np.random.default_rng(0), 0
    for _ in range(200):
        shape = rng.integers(2, 9, 2)
        means = 5 + rng.normal(size=(shape[0], 1)) + rng.normal(0, 0.5, shape)
        table = pd.DataFrame(means.round(rng.integers(1, 3)))
        try:
            found, _ = read(table.rename(index="s{}".format, columns="v{}".format).to_csv())
            assert found.shape == table.shape
        except FMABError:
            questions += 1
    assert questions <= 10
    assert read(np.array([[0.0, 1.125], [1.0, 0.375], [0.5, 0.75]]))[0].shape == (3, 2)
    assert read("site,a,b,c\nx,0.1,0.2,0.3\ny,0.1,0.2,0.3\nz,0.1,0.2,0.3")[0].shape == (3, 3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("visitors", (5200, 6100, 4800)),
        ("Besucher", (5200, 6100, 4800)),
        ("vuosi", (2020, 2020, 2020)),
        ("n", (4, 6, 5)),
    ],
)
def test_a_column_of_counts_or_years_is_named(read, name, values):
    text = YIELDS.assign(**{name: values}).to_csv()
    with pytest.raises(ValueError, match=f"--ignore '{name}'"):
        read(text)
    pd.testing.assert_frame_equal(read(text, ignore=name)[0], YIELDS)
    assert read(text, keep=name)[0].shape == (3, 4)


def test_options_in_the_rows(read):
    given = YIELDS.T.to_csv(index_label="Variety")
    with pytest.raises(ValueError, match=r"corner.*--transpose"):
        read(given)
    pd.testing.assert_frame_equal(read(given, transpose=True)[0], YIELDS)
    pd.testing.assert_frame_equal(read(given, transpose=False)[0], YIELDS.T)
    assert read([[1, 2, 3]], transpose=True)[0].shape == (3, 1)
    assert read("treatment,control\n0.5,0.2\n0.4,0.1")[0].shape == (2, 2)


def test_a_grouped_frame(read):
    long = YIELDS.rename_axis(index="site", columns="variety").stack().rename("t").reset_index()
    groups = long.groupby(["site", "variety"])
    for given in (groups.mean(), groups["t"].mean()):
        pd.testing.assert_frame_equal(read(given)[0][YIELDS.columns], YIELDS)
    with pytest.raises(ValueError, match="a row for each site and variety"):
        read(groups["t"].agg(["mean", "size"]))
    assert "transpose=True" in read(long.groupby(["variety", "site"]).mean())[1].notes[0]
    assert read(pd.DataFrame({"site": [7, 9], "a": [0.5, 0.1]}))[1].agent_labels == ("7", "9")


def test_remarks_and_percentages(read):
    table, source = read("country,A,B,seen\nFR,3.1%,4.2 %,ok\nDE,4.4%,0,")
    assert table.to_numpy().tolist() == [[0.031, 0.042], [0.044, 0]] and "'seen'" in source.notes[0]
    assert read("country;A;B\nFR;3,1%;4,2%")[0].to_numpy().tolist() == [[0.031, 0.042]]
    for text, cause in [("site,A,B\nx,3.1%,4.2", "all or none"), ("site,A,B\nx,3.1,4kg", "'4kg'")]:
        with pytest.raises(ValueError, match=cause):
            read(text)


def test_remarks_before_the_labels_and_a_row_of_no_units(read):
    table, _ = read("notes,oats,site,rye\n,-,,-\nok,6.1,Ash,5.2\nresown,5.0,Birch,5.6")
    pd.testing.assert_frame_equal(table, YIELDS.iloc[:2, :2])
