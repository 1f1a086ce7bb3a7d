"""Dashes, which printed tables have for empty cells."""

import pytest

from fmab_gym import FMABError
from helpers import problem_of, source_of

pytestmark = pytest.mark.filterwarnings("ignore:a.csv:")
each_dash = pytest.mark.parametrize("dash", ["-", "--", "---", "\u2013", "\u2014", "\u2212"])


@pytest.fixture
def save(tmp_path):
    def saving(text):
        (tmp_path / "a.csv").write_text(text, "utf-8")
        return tmp_path / "a.csv"

    return saving


@each_dash
def test_a_dash_is_an_empty_cell_of_a_matrix(save, dash):
    path = save(f"site,a,b\nx,1.5,{dash}\ny,2.5,3.5")
    with pytest.raises(FMABError, match=r"row 2, column 3.*--missing unavailable"):
        source_of(means=path)
    observed = source_of(means=path, missing="unavailable").observed
    assert observed.tolist() == [[True, False], [True, True]]


@each_dash
def test_a_line_of_dashes_is_left_out(save, dash):
    path = save(f"site,a,b,c\nunit,{dash},{dash},{dash}\nx,1.5,{dash},2\ny,2.5,{dash},3.5")
    source = source_of(means=path)
    assert source.means.tolist() == [[1.5, 2], [2.5, 3.5]]
    assert source.left_out == ("b", "unit")


@each_dash
def test_a_dash_is_no_reward_unless_it_is_one_of_two_outcomes(save, dash):
    path = save(f"agent,arm,reward\nx,a,1\nx,a,2\nx,a,{dash}\nx,b,4")
    assert source_of(data=path).means.tolist() == [[1.5, 4]]
    path = save(f"agent,arm,reward\nx,a,+\nx,a,{dash}\nx,b,+")
    assert source_of(data=path, success="+").means.tolist() == [[0.5, 1]]


@each_dash
def test_a_dash_is_no_link(save, dash):
    path = save(f",p,q,r\np,{dash},1,{dash}\nq,1,{dash},1\nr,{dash},1,{dash}")
    assert list(problem_of(n_agents=3, graph=path).graph.edges()) == [(0, 1), (1, 2)]


def test_an_en_dash_before_a_number_is_a_minus_sign(save):
    path = save("site,a,b\nx,\u20131.5,2\ny,\u20130.5,3.5")
    assert source_of(means=path).means.tolist() == [[-1.5, 2], [-0.5, 3.5]]
