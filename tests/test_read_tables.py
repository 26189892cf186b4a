"""Tables that people type: actions, and success.csv."""

import pytest

from test_read_support import film, write_npz
from worldsim.data.action_table import read_action_table
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.formats import open_dataset
from worldsim.data.store import StoreWriter
from worldsim.data.success import read_flags

NAMES = ["run_00", "run_01", "run_02"]


@pytest.fixture
def table(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "success.csv").write_bytes(text.encode(encoding))
        return tmp_path / "success.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "frame,x,y\n0,0.5,-1\n1,0,0.25\n",
        ",0,1\n0,0.5,-1.0\n1,0.0,0.25\n",
        "Run 3\nfps;10\n\nStep;X;Y;\n;m;m;\n0;0,5;−1;\n1;0;0,25;\n",
        "[[ 0.5  -1.  ]\n [ 0.    0.25]]",
        "# time x y\n0.0 0.5 -1\n0.1 0 0.25\n",
        "x,y,checked\n0.5,-1,by me\n0,0.25,\n",
        "these are my actions\n0.5 -1\n0 0.25\n",
        "x | y\r0.5 | -1\r0 | 0.25",
    ],
)
def test_counters_titles_and_units_are_not_actions(table, text):
    assert read_action_table(table(text))["action"].tolist() == [[0.5, -1], [0, 0.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n0.5,1.0\n0.0,0.5\n", "Line 1.*header or an action"),
        ('x,y\n0.5,"1,200"\n', "Line 2.*thousands"),
        ("x\n0,5\n", "Line 2"),
        ("#DIV/0!,1\n0.5,1\n", "Line 1"),
        ("x,y\nabout 3,1\n0.5,1\n", "Line 2"),
        ("0,5 1,5\n", "Line 1"),
        ("step,x\n1,0.5\n0,0.5\n", "Line 3.*sorted"),
    ],
)
def test_an_unclear_action_table_is_refused(table, text, message):
    with pytest.raises(ValueError, match=message):
        read_action_table(table(text))


@pytest.mark.parametrize(
    "text",
    [
        "episode,success\n0,1\n2,0\n",
        "0 yes\n2 no",
        "\ufeffMon, 2\r\n\r\nNotes;Success?;Episode #\r\nok, so;TRUE;0.0\r\n;;1\r\n;Fail;2\r\n",
        'file\tresult\tnotes\nvideos/RUN_00.mp4\tsuccess\t"two\nlines"\nrun_02\tfailure\n',
        "index,episode_index,is_success\n1,ep 0,True\n0,episode_2,False\n",
    ],
)
def test_flags_as_people_type_them(table, text):
    assert read_flags(table(text), NAMES) == {"run_00": True, "run_02": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,yes\n2,no\n3,no\n", "Line 3.*no episode '3'.*run_00 to run_02"),
        ("walk_01,yes\n", "no episode 'walk_01'"),
        ("episode,success\n0,maybe\n", "Line 2.*not a flag"),
        ("0,yes\nrun_00,no\n", "Line 2.*says otherwise"),
        ("episode,failed\n0,1\n", "Line 1.*`episode,success`"),
        ("episode,success\n", "flags no episode"),
    ],
)
def test_unclear_flags_are_refused(table, text, message):
    with pytest.raises(ValueError, match=message):
        read_flags(table(text), NAMES)


def test_a_number_that_fits_two_episodes_is_refused(table):
    with pytest.raises(ValueError, match="both a/demo_0 and b/demo_0"):
        read_flags(table("0,yes"), ["a/demo_0", "b/demo_0"])


def test_another_encoding_gets_its_remedy(table):
    with pytest.raises(ValueError, match="Save it as CSV UTF-8"):
        read_flags(table("0,yes", "utf-16"), NAMES)


def test_typed_flags_beside_a_file_replace_the_recorded_ones(tmp_path, table):
    path = write_npz(tmp_path / "a.npz", 0, 4, episode_ends=[2, 4], success=[0, 1, 0, 1])
    table("1,no")
    dataset = open_dataset(path)
    outcomes = [(e.success, e.success_step) for e in map(dataset.episode, range(2))]
    assert outcomes == [(True, 1), (False, None)]
    assert "no flag to 1 of 2 episodes" in dataset.problems[-1]


def test_a_store_takes_typed_flags_too(tmp_path):
    with StoreWriter(tmp_path / "data", DatasetInfo("", {"top": (64, 96)}, 5, 0, 0)) as writer:
        writer.add(Episode({"top": film(0, 2)}))
    (tmp_path / "data/Success.CSV").write_text("0,yes")
    assert open_dataset(tmp_path / "data").skim(0).success is True
