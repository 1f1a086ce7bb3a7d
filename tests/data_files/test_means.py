import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fmab_gym.data.number_reader import NumberReader
from helpers import make_env, source_of

MEANS = [[0.5, 1.25, -2.0], [3.0, 0.75, 1e-3]]
AGENTS, ARMS = ("NA", "Zürich"), ("rye", "oat, wild", "112")
FRAME = pd.DataFrame(MEANS, AGENTS, ARMS)


def read(tmp_path, content, name="means.csv", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return parts(path, **options)


def parts(means, **options):
    source = source_of(means=means, **options)
    return source.means.tolist(), source.agent_labels, source.arm_labels


@pytest.mark.parametrize(
    ("text", "agents", "arms"),
    [
        ("0.5,1.25,-2\n3,0.75,1e-3", None, None),
        ("# saved by NumPy\n5e-1 1.25  -2\n3 0.75 1e-3\n", None, None),
        ("sep=;\n0,5;1,25;\u22122\n3;0,75;0,001", None, None),
        ("Trial 7\n\n 0.5 ,1.25,-2,,\r\n,,,,\r\n3,0.75,0.001,,\r\n", None, None),
        ("a\tb\tc\r0,5\t1,25\t-2\r3\t0,75\t0,001", None, ("a", "b", "c")),
        ("Yields, 2024\na,b,c\n0.5,1.25,-2\n3,0.75,0.001", None, ("a", "b", "c")),
        ("x,0.5,1.25,-2\nNA,3,0.75,0.001", ("x", "NA"), None),
        (",0,1,2\n0,0.5,1.25,-2\n1,3,0.75,0.001", None, None),
        ('"","V1","V2","V3"\n"1",0.5,1.25,-2\n"2",3,0.75,0.001', ("1", "2"), ("V1", "V2", "V3")),
        ('"a" "b" "c"\n"x y" 0.5 1.25 -2\n"z" 3 0.75 0.001', ("x y", "z"), ("a", "b", "c")),
        ("a,b,c,site\n0.5,1.25,-2,x\n3,0.75,0.001,y", ("x", "y"), ("a", "b", "c")),
        ("Site,10,20,30\n7,0.5,1.25,-2\n9,3,0.75,0.001", ("7", "9"), ("10", "20", "30")),
        (",site,a,b,c\n0,x,0.5,1.25,-2\n1,y,3,0.75,0.001", ("x", "y"), ("a", "b", "c")),
    ],
)
def test_layouts(tmp_path, text, agents, arms):
    assert read(tmp_path, text) == (MEANS, agents, arms)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_utf_8_and_byte_order_marks(tmp_path, encoding):
    assert read(tmp_path, FRAME.to_csv().encode(encoding)) == (MEANS, AGENTS, ARMS)


@pytest.mark.parametrize(
    ("encoding", "town"), [("cp1252", "Zürich"), ("cp1251", "Тверь"), ("utf-16-be", "Oak")]
)
def test_any_other_encoding_must_be_named(tmp_path, encoding, town):
    content = FRAME.set_axis(["NA", town]).to_csv().encode(encoding)
    with pytest.raises(ValueError, match=r"not UTF-8 text.*--encoding"):
        read(tmp_path, content)
    assert read(tmp_path, content, encoding=encoding) == (MEANS, ("NA", town), ARMS)


def test_other_formats(tmp_path):
    labelled = (MEANS, AGENTS, ARMS)
    FRAME.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    np.save(tmp_path / "a.npy", np.asfortranarray(MEANS))
    assert parts(tmp_path / "a.xlsx") == parts(FRAME) == parts(FRAME.reset_index()) == labelled
    assert (
        parts(tmp_path / "a.npy")
        == read(tmp_path, json.dumps(MEANS), "a.json")
        == (MEANS, None, None)
    )
    for text, options in [
        (json.dumps({"means": MEANS, "agents": AGENTS, "arms": ARMS}), {}),
        (FRAME.to_json(orient="split"), {}),
        (FRAME.reset_index().to_json(orient="records"), {}),
        (FRAME.to_json(), {"header": True}),
        (FRAME.to_json(orient="index"), {"row_labels": True}),
    ]:
        assert read(tmp_path, text, "a.json", **options) == labelled


def test_a_workbook_with_two_sheets_needs_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        (2 * FRAME).to_excel(book, sheet_name="old"), FRAME.to_excel(book, sheet_name="new")
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="notes", index=False, header=False)
    with pytest.raises(ValueError, match=r"\(old, new\).*--sheet"):
        parts(tmp_path / "a.xlsx")
    assert parts(tmp_path / "a.xlsx", sheet="new")[0] == MEANS


@pytest.mark.parametrize(
    ("text", "flag", "option", "when_true", "when_false"),
    [
        ("1,2\n0.5,0.25", "--header", "header", [[0.5, 0.25]], [[1, 2], [0.5, 0.25]]),
        ("7,0.5\n8,0.25", "--row-labels", "row_labels", [[0.5], [0.25]], [[7, 0.5], [8, 0.25]]),
    ],
)
def test_an_ambiguous_layout_names_the_option_that_settles_it(
    tmp_path, text, flag, option, when_true, when_false
):
    settled = {"header": False, "row_labels": False}
    with pytest.raises(ValueError, match=flag):
        read(tmp_path, text, **settled | {option: None})
    assert read(tmp_path, text, **settled | {option: True})[0] == when_true
    assert read(tmp_path, text, **settled)[0] == when_false


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "a,b\n\n0.5,0.2\n0.1,oops", "row 4, column 2: 'oops'"),
        ("a.csv", "0.5,oops\n0.1,0.2", "row 1, column 2"),
        ("a.csv", "0.5,0.2\n0.1", "row 2, column 2: the mean is missing"),
        ("a.csv", "0.5\n0.1,0.2\n0.1,0.2", "row 1, column 2"),
        ("a.csv", ",0.5\n0.1,0.2", "row 1, column 1"),
        ("a.csv", "NA,NA\n0.1,0.2", "row 1, column 1"),
        ("a.csv", "x,0.5\ny,0.1,0.2\nz,0.1,0.2", "row 1, column 3"),
        ("a.csv", "0.5,inf\n0.1,0.2", "finite"),
        ("a.csv", "0.5;0,2\n0.1;0.2", "row 1, column 2.*decimal mark"),
        ("a.csv", "a;b\n1.250;2.500", "--decimal"),
        ("a.csv", "a,a\n0.5,0.2", "'a' appears 2 times"),
        ("a.csv", 'a,b\n"0.5,0.2\n0.1,0.2', "quote"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "\n\n", "empty"),
        ("a.pkl", pickle.dumps(MEANS), "not UTF-8 text"),
        ("a.npy", pickle.dumps(MEANS), "never opened"),
        ("a.xlsx", "a,b", "Excel"),
        ("a.json", "[[1, 2], [3]]", "row 2 is not as long"),
        ("a.json", "[[1, true]]", "not a finite number"),
        ("a.json", "[1, 2]", "table"),
        ("a.json", '{"a": {"x": 1}, "b": {"x": 2}}', "--row-labels"),
        ("a.json", "[[1, 2]", "not valid JSON"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content, name)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(ValueError, match="past the limit"):
        parts(tmp_path / "huge.csv")


def test_a_table_that_loses_no_line_is_parsed_once(tmp_path, monkeypatch):
    chunk_sizes = []
    add = NumberReader.add

    def recording_add(reader, cells, locate):
        chunk_sizes.append(len(cells))
        add(reader, cells, locate)

    monkeypatch.setattr(NumberReader, "add", recording_add)
    assert read(tmp_path, FRAME.to_csv())[0] == MEANS
    assert chunk_sizes == [FRAME.size]


def test_a_line_that_is_left_out_has_no_say_in_the_decimal_mark(tmp_path):
    with pytest.raises(ValueError, match="--decimal"):
        read(tmp_path, "site;a;b\nx;1.250;2.500\ny;1.750;3.500\nMean;1.5;3.0")


def test_an_array_is_read_without_pandas():
    code = (
        "import sys\n"
        "from fmab_gym.options.setting import make_setting\n"
        "make_setting(means=[[0.1, 0.9], [0.4, 0.6]], transpose=True)\n"
        "print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_labels_reach_the_env_and_a_networkx_graph():
    env = make_env(means=FRAME, shuffle_arms=True).unwrapped
    env.reset(seed=2)
    assert env.arm_labels != list(ARMS)
    pd.testing.assert_frame_equal(
        FRAME[env.arm_labels], pd.DataFrame(env.local_means, env.agent_labels, env.arm_labels)
    )
