"""Rows and columns of a matrix that are of another kind or scale than the rest."""

import re

import numpy as np
import pandas as pd
import pytest

from fmab_gym import FMABError
from helpers import source_of

pytestmark = pytest.mark.filterwarnings("ignore:a.csv:")
YIELDS = [[4.3, 5.1, 4.9], [6.2, 5.7, 6.4], [3.8, 4.6, 5.3], [5.5, 6.1, 4.7]]
SCORES = [[0.61, 0.74, 0.58], [0.67, 0.71, 0.66], [0.52, 0.79, 0.69], [0.73, 0.64, 0.81]]
RATINGS = [[3, 5, 2], [4, 1, 4], [2, 2, 5], [5, 3, 1]]
KILOGRAMS = [[7310, 6840, 7020], [5980, 6410, 6150], [8120, 7660, 8430], [6540, 7190, 6370]]


@pytest.fixture
def save(tmp_path):
    """Save a matrix under labels that say nothing, and return the options that read it."""

    def saving(matrix, labelled=True, transpose=False):
        table = pd.DataFrame(matrix).rename(index="s{}".format, columns="v{}".format)
        if transpose:
            table = table.T
        path = tmp_path / "a.csv"
        table.to_csv(path, header=labelled, index=labelled)
        return {"means": path, "header": labelled, "row_labels": labelled, "transpose": transpose}

    return saving


@pytest.mark.slow
@pytest.mark.parametrize(
    ("means", "stranger", "reason"),
    [
        (YIELDS, [31, 18, 44, 27], "only whole numbers"),
        (YIELDS, [30, 30, 30, 30], "only whole numbers"),
        (YIELDS, [2, 9, 4, 6], "only whole numbers"),
        (YIELDS, [11, 12, 13, 14], "counts up"),
        (YIELDS, [3, 4, 5, 6], "counts up"),
        (YIELDS, [410.5, 388.2, 402.9, 395.1], "larger scale"),
        (SCORES, [1.5, 2.7, 6.9, 13.2], "larger scale"),
        (RATINGS, [21, 22, 23, 24], "counts up"),
        (RATINGS, [840, 212, 577, 390], "larger scale"),
        (KILOGRAMS, [12, 30, 8, 17], "smaller scale"),
    ],
)
@pytest.mark.parametrize("role", ["agent", "arm"])
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("transpose", [True, False])
def test_a_stranger_is_asked_about_and_both_answers_work(
    save, means, stranger, reason, role, labelled, transpose
):
    whole = np.insert(np.array(means, float), 1, stranger, axis=1)
    if role == "agent":
        whole = whole.T
        means = np.transpose(means)
    options = save(whole, labelled, transpose)
    with pytest.raises(FMABError, match=reason) as caught:
        source_of(**options)
    (kept,) = re.findall("--keep '(.*?)'", str(caught.value))
    ((flag, ignored),) = re.findall(r"--(ignore\S*) '(.*?)'", str(caught.value))
    without = source_of(**options, **{flag.replace("-", "_"): ignored})
    np.testing.assert_array_equal(without.means, means)
    np.testing.assert_array_equal(source_of(**options, keep=kept).means, whole)


def test_one_question_names_every_stranger(save):
    ids = [90417, 11382, 57730, 20964]
    sizes = [12.5, 47.1, 130.8, 355.2]
    with pytest.raises(FMABError, match="--ignore 'v0' --ignore 'v1'"):
        source_of(**save(np.column_stack([ids, sizes, SCORES])))


def test_arrays_and_data_frames_are_taken_as_given(tmp_path):
    whole = np.column_stack([[310, 180, 440, 270], SCORES])
    np.save(tmp_path / "a.npy", whole)
    for given in (whole, pd.DataFrame(whole, columns=[*"abcd"]), tmp_path / "a.npy"):
        np.testing.assert_array_equal(source_of(means=given, transpose=False).means, whole)


def test_empty_cells_hide_no_stranger(save):
    whole = np.column_stack([[310, np.nan, 440, 270], YIELDS])
    whole[0, 2] = np.nan
    with pytest.raises(FMABError, match="--ignore 'v0'"):
        source_of(**save(whole), missing="unavailable")


@pytest.mark.parametrize(
    "means",
    [
        pytest.param(np.multiply(YIELDS, [[1], [1], [7], [1]]), id="a rich site"),
        pytest.param(np.multiply(YIELDS, [1, 12, 1]), id="a much better arm"),
        pytest.param(np.multiply(YIELDS, [1, 0.001, 1]), id="an arm that fails"),
        pytest.param(np.multiply(SCORES, [0.0001, 0.1, 0.0002]), id="rare clicks"),
        pytest.param(np.column_stack([[0, 0, 0, 0], YIELDS]), id="a control of zeros"),
        pytest.param(np.column_stack([[0, 1, 1, 0], SCORES]), id="a control of 0 and 1"),
        pytest.param(np.column_stack([[100] * 4, np.multiply(SCORES, 111)]), id="a ceiling"),
        pytest.param(np.column_stack([[-90, -70, -85, -60], YIELDS]), id="a penalty"),
        pytest.param(np.vstack([[5, 6, 4], YIELDS]), id="a site that rounds"),
        pytest.param(np.column_stack([[2, 3, 4, 5], RATINGS]), id="ratings that count up"),
        pytest.param([[1, 0.25], [2, 0.5]], id="two by two"),
        pytest.param([[0.5, 40.5]], id="one agent"),
    ],
)
@pytest.mark.parametrize("labelled", [True, False])
def test_means_that_only_differ_are_not_asked_about(save, means, labelled):
    np.testing.assert_allclose(source_of(**save(means, labelled)).means, means)


@pytest.mark.slow
def test_random_means_are_seldom_asked_about(save):
    rng = np.random.default_rng(0)
    questions = 0
    for _ in range(50):
        shape = rng.integers(2, 9, 2)
        sites = rng.uniform(2, 10, (shape[0], 1))
        for means in [
            (sites * rng.lognormal(0, 0.2, shape)).round(1),
            rng.normal(0, 10, shape).round(2),
            rng.integers(1, 6, shape),
            rng.beta(0.5, 200, shape).round(5),
        ]:
            try:
                source_of(**save(means, labelled=False))
            except FMABError:
                questions += 1
    assert questions <= 2


def test_headings_in_camel_case(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("ward,meanA,sdA,meanB,sdB\nx,7.5,1.2,8.1,1.9\ny,6.4,2.2,6.9,1.4")
    with pytest.raises(FMABError, match="--ignore 'sdA' --ignore 'sdB'"):
        source_of(means=path)
    path.write_text("ward,stdCare,newCare\nx,7.5,8.1\ny,6.4,6.9")
    assert source_of(means=path).arm_labels == ("stdCare", "newCare")


def test_a_size_on_the_scale_of_the_scores_is_told_by_the_average_that_skips_it(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(
        "system,Avg. result,read,write,count,billions\n"
        "p,50.3,41.2,60.5,49.2,7.2\nq,61.1,55.0,70.1,58.2,34.4\nr,58.4,62.3,51.8,61.1,70.6"
    )
    with pytest.raises(FMABError, match="'billions' is not counted in 'Avg"):
        source_of(means=path, transpose=True)
    tasks = ("read", "write", "count")
    assert source_of(means=path, transpose=True, ignore="billions").agent_labels == tasks
    kept = source_of(means=path, transpose=True, keep="billions")
    assert kept.agent_labels == (*tasks, "billions")
    assert kept.left_out == ("Avg. result",)
