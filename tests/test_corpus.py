import numpy as np
import pytest

from worldsim.data.action_table import read_actions
from worldsim.data.actions import relative_dimensions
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


def test_fingerprints_stay_as_stored_worlds_know_them(tmp_path):
    actions, states = np.ones((40, 1), np.float32), np.zeros((41, 1), np.float32)
    with_state = write_robot(tmp_path / "state", CAMERAS, actions, states)
    without = write_robot(tmp_path / "pictures", CAMERAS, actions)
    found = [load_corpus([data]).tracks[0].fingerprint for data in (with_state, without)]
    assert found == ["49e1aec0f3e3", "921a39b613ea"]


@pytest.mark.parametrize("fps", [7, 60])
def test_a_rate_that_does_not_divide_is_refused(tmp_path, fps):
    with pytest.raises(ValueError, match="whole multiple"):
        load_corpus([write(tmp_path / "data")], fps=fps)


def test_another_robot_is_refused(tmp_path, demonstrations):
    with pytest.raises(ValueError, match="same robot"):
        load_corpus([demonstrations, write(tmp_path / "data")])


def write_robot(folder, cameras, actions=None, states=None, fps=30):
    """One episode of 41 frames. Frame t of camera k shows 1 + t + 50 k."""
    sizes = [0 if values is None else values.shape[1] for values in (actions, states)]
    numbers = np.arange(1, 42, dtype=np.uint8)[:, None, None, None]
    frames = {
        name: np.tile(numbers + 50 * k, (1, *shape, 3))
        for k, (name, shape) in enumerate(cameras.items())
    }
    with StoreWriter(folder, DatasetInfo(FORMAT, cameras, fps, *sizes)) as writer:
        writer.add(Episode(frames, actions, states))
    return folder


def walk(width, steps=40, seed=0):
    """Random motions, and the positions that they lead through."""
    motions = np.random.default_rng(seed).normal(size=(steps, width)).astype(np.float32)
    return motions, np.vstack([np.zeros((1, width), np.float32), motions.cumsum(0)])


def test_other_robots_get_columns_of_their_own(tmp_path):
    motions, places = walk(3)
    paths = [
        write_robot(tmp_path / "video", {"phone": (8, 8)}, fps=25),
        write(tmp_path / "main"),
        write_robot(tmp_path / "arm", {"front": (8, 8)}, 100 * motions, places),
        write(tmp_path / "more", 2),
        write_robot(tmp_path / "arm again", {"front": (16, 16)}, 100 * motions, places),
    ]
    corpus, alone = load_corpus(paths, fps=10, mixed=True), load_corpus(paths[1::2], fps=10)
    assert (corpus.view, corpus.main_source) == (alone.view, 1)
    assert np.bincount(corpus.sources).tolist() == [41, 41, 41, 82, 41]
    assert corpus.actions.shape == corpus.states.shape == (246, 5)

    own, arm = np.isin(corpus.sources, (1, 3)), np.isin(corpus.sources, (2, 4))
    np.testing.assert_array_equal(corpus.frames[own], alone.frames)
    np.testing.assert_array_equal(corpus.actions[own, :2], alone.actions)
    np.testing.assert_array_equal(corpus.states[own, :2], alone.states)
    assert np.isnan(corpus.actions[~own, :2]).all() and np.isnan(corpus.actions[~arm, 2:]).all()
    assert not corpus.states[~own, :2].any() and not corpus.states[~arm, 2:].any()

    rows = window_rows(corpus.tracks)
    rows = rows[arm[rows]]
    moved = corpus.states[rows + 1, 2:] - corpus.states[rows, 2:]
    np.testing.assert_allclose(corpus.actions[rows, 2:], 100 * moved, atol=1e-3)
    assert corpus.frames[:3, 0, 4, 0].tolist() == [1, 3, 5]  # 25 Hz, at the nearest rate.

    again = load_corpus(paths, corpus.view, mixed=True)
    np.testing.assert_array_equal(again.actions, corpus.actions)
    assert (again.tracks, again.main_source) == (corpus.tracks, 1)


def test_other_cameras_pair_by_name_then_order_and_keep_their_proportions(tmp_path):
    three = write_robot(tmp_path / "three", {"wrist": (8, 8), "side": (12, 4), "back": (8, 8)})
    one = write_robot(tmp_path / "one", {"wrist": (4, 8)})
    corpus = load_corpus([write(tmp_path / "main"), three, one], mixed=True)
    first, second = (split_canvas(corpus.frames[row], CAMERAS) for row in (41, 82))
    assert (first["wrist"] == 1).all()
    assert first["top"][..., 0].tolist() == [[0, 0, 0, 0, 51, 51, 0, 0, 0, 0]] * 6
    assert second["wrist"][:, 0, 0].tolist() == [0, 1, 1, 0]
    assert not second["top"].any()


def test_a_mixture_must_hold_the_robot_of_the_view_given(tmp_path):
    view = load_corpus([write(tmp_path / "main")]).view
    with pytest.raises(ValueError, match="same robot"):
        load_corpus([write_robot(tmp_path / "video", {"phone": (8, 8)})], view, mixed=True)


@pytest.mark.parametrize("with_state", [False, True])
def test_discrete_actions_keep_their_motion_at_a_lower_rate(tmp_path, with_state):
    """Each choice is held for long, so that it varies as little as a target does."""
    effects = np.float32([[0], [1], [-1]])
    choices = np.eye(3, dtype=np.float32)[[1] * 20 + [2] * 20]
    places = np.vstack([effects[0], (choices @ effects).cumsum(0)])
    data = write_robot(tmp_path / "data", CAMERAS, choices, places if with_state else None)
    corpus = load_corpus([data], fps=10)
    rows, shown = window_rows(corpus.tracks), corpus.frames[:, 0, 0, 0] - 1
    moved = places[shown[rows + 1]] - places[shown[rows]]
    np.testing.assert_array_equal(corpus.actions[rows] @ effects, moved)
    assert corpus.view.action_high[1:] == (3, 3)


def kinds_of_action():
    motions, places = walk(1, 2000)
    unrelated = walk(1, 2000, seed=1)[1]
    speeds = np.vstack([places[:1], motions])
    slipping = (motions + 0.2 * walk(1, 2000, seed=2)[0]).cumsum(0)
    angles = np.arange(2001)[:, None] / 20
    circle = np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
    return {
        "motion": (motions, places, True),
        "motion without state": (motions, None, True),
        "motion of what the state omits": (motions, unrelated, True),
        "motion, with velocity in the state": (
            motions,
            np.hstack([np.vstack([places[:1], slipping]), speeds]),
            True,
        ),
        "target": (places[1:], places, False),
        "target without state": (places[1:], None, False),
        "target that jumps": (motions, speeds, False),
        "target on a circle": (circle[1:, :1], circle, False),
        "target that never moves": (np.full_like(motions, 0.37), places, False),
    }


@pytest.mark.parametrize("kind", kinds_of_action())
def test_motions_are_told_from_targets(kind):
    actions, states, is_motion = kinds_of_action()[kind]
    assert relative_dimensions([Episode({}, actions, states)], 1) == (is_motion,)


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
