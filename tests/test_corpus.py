import numpy as np
import pytest

from worldsim.data.action_table import read_actions
from worldsim.data.corpus import load_corpus, window_rows
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.store import FORMAT, StoreWriter
from worldsim.data.view import split_canvas

CAMERAS = {"top": (6, 10), "wrist": (4, 4)}


def write(folder, episodes=1, success_step=None, fps=30):
    """Frame t shows t. The first action is a target for the state, and the second its motion."""
    with StoreWriter(folder, DatasetInfo(FORMAT, CAMERAS, fps, 2, 2)) as writer:
        for seed in range(episodes):
            states = np.random.default_rng(seed).normal(size=(41, 2)).cumsum(0).astype(np.float32)
            actions = np.stack([states[1:, 0], np.diff(states[:, 1])], 1)
            numbers = np.arange(41, dtype=np.uint8)[:, None, None, None]
            frames = {name: np.tile(numbers, (1, *shape, 3)) for name, shape in CAMERAS.items()}
            flag = None if success_step is None else True
            writer.add(Episode(frames, actions, states, "go", flag, success_step))
    return folder


def test_a_lower_rate_keeps_every_frame_and_all_motion(tmp_path):
    corpus = load_corpus([write(tmp_path / "data")], fps=10)
    assert corpus.view.relative == (False, True)
    rows, shown = window_rows(corpus.tracks), corpus.frames[:, 0, 0, 0].astype(int)
    assert sorted(shown) == list(range(41))
    assert set(shown[rows + 1] - shown[rows]) == {3}
    reached = corpus.states[rows + 1] - corpus.states[rows] * [0, 1]
    np.testing.assert_allclose(corpus.actions[rows], reached, atol=1e-5)


def test_each_phase_succeeds_at_its_first_frame_after_the_success(tmp_path):
    corpus = load_corpus([write(tmp_path / "data", success_step=10)], fps=10)
    assert [corpus.frames[track.goal_row, 0, 0, 0] for track in corpus.tracks] == [12, 10, 11]


def test_cameras_share_one_canvas(tmp_path):
    corpus = load_corpus([write(tmp_path / "data")])
    parts = split_canvas(corpus.frames, corpus.view.cameras)
    assert {name: part.shape[1:3] for name, part in parts.items()} == CAMERAS
    assert all((part[7] == 7).all() for part in parts.values())


@pytest.mark.parametrize(("episodes", "held_out"), [(1, 0), (3, 1), (4, 2), (35, 3)])
def test_whole_episodes_are_held_out(tmp_path, episodes, held_out):
    splits = load_corpus([write(tmp_path / "data", episodes)], fps=10).split()
    trained, kept = ({track.fingerprint for track in tracks} for tracks in splits)
    assert (len(trained), len(kept), trained & kept) == (episodes - held_out, held_out, set())


@pytest.mark.parametrize("fps", [7, 60])
def test_a_rate_that_does_not_divide_is_refused(tmp_path, fps):
    with pytest.raises(ValueError, match="whole multiple"):
        load_corpus([write(tmp_path / "data")], fps=fps)


def test_another_robot_is_refused(tmp_path, demonstrations):
    with pytest.raises(ValueError, match="same robot"):
        load_corpus([demonstrations, write(tmp_path / "data")])


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1\n0,0.25\n",
        "\ufeffx,y\r\n0.5, -1\r\n\r\n0, .25\r\n,\r\n",
        "My actions, take 2\n\nX;Y\n0,5;-1\n0;0,25",
        "0.5\t−1\n0\t0,25\n",
        "# from numpy\n5.0e-01 -1.0e+00\n0.0e+00 2.5e-01\n",
        '"0,5","-1"\n"0","0,25"\n',
    ],
)
def test_action_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "a.CSV").write_text(text, encoding="utf-8")
    assert read_actions(tmp_path / "a.CSV", 2).tolist() == [[0.5, -1], [0, 0.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n", "Line 1"),
        ("0,1\n0,\n", "Line 2"),
        ("0.5,O.5\n0,1\n", "Line 1"),
        ("nan,1\n", "finite"),
        ("x,y\n", "rows of 2"),
    ],
)
def test_a_bad_action_table_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_actions(tmp_path / "a.csv", 2)
