import json
import os
import subprocess

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

from worldsim.data import export
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.formats import open_dataset
from worldsim.data.store import EPISODES, FORMAT, StoreWriter

LEROBOT = os.environ.get("WORLDSIM_LEROBOT_PYTHON")
CAMERAS = {"top": (16, 24), "wrist/left": (15, 9)}
KEYS = ["observation.images.top", "observation.images.wrist_left"]
# Frames, instruction, success and the frame that first shows it.
OUTCOMES = [
    (5, "lift it", True, 3),
    (4, "pousse à gauche", False, None),
    (3, "lift it", True, 1),
    (6, "", True, None),
    (2, "wave", False, None),
]
ROWS = sum(length for length, *_ in OUTCOMES)
GREY = 12  # Between one frame's number and the next.
READ_WITH_LEROBOT = """
import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset

def plain(key, value):
    if key in dataset.meta.video_keys:
        return 255 * value.mean().item()
    return value if isinstance(value, str) else value.tolist()

found = []
for root in sys.argv[1:]:
    for backend in ("torchcodec", "pyav"):
        dataset = LeRobotDataset("local/export", root, video_backend=backend)
        rows = [{k: plain(k, v) for k, v in dataset[i].items()} for i in range(len(dataset))]
        found.append([rows, dataset.meta.stats["action"]["mean"].tolist()])
print(json.dumps(found))
"""


def numbered(folder, fps=10, action_dim=2):
    """Frame n of the dataset shows n, as do its state and the action and reward that leave it."""
    first = 0
    with StoreWriter(folder, DatasetInfo(FORMAT, CAMERAS, fps, action_dim, 3)) as writer:
        for length, *outcome in OUTCOMES:
            numbers = np.arange(first, first := first + length, dtype=np.float32)
            greys = (GREY * numbers).astype(np.uint8)[:, None, None, None]
            frames = {name: np.tile(greys, (1, *shape, 3)) for name, shape in CAMERAS.items()}
            actions, states = (np.tile(numbers[:, None], width) for width in (action_dim, 3))
            writer.add(Episode(frames, actions[:-1], states, *outcome, numbers[:-1]))
    return folder


def expected_actions():
    """The last row of an episode repeats the action before it."""
    actions = np.arange(ROWS)
    actions[np.cumsum([length for length, *_ in OUTCOMES]) - 1] -= 1
    return actions


@pytest.fixture(autouse=True)
def _small_files(monkeypatch):
    monkeypatch.setattr(export, "FILE_SECONDS", 0.7)
    monkeypatch.setattr(export, "FILES_IN_CHUNK", 2)


@pytest.fixture
def exported(tmp_path, cli):
    cli("export", numbered(tmp_path / "data"), "--out", tmp_path / "out")
    return tmp_path / "out"


def test_a_row_holds_a_frame_and_the_action_that_leaves_it(exported):
    rows = pq.read_table(exported / "data").to_pydict()
    assert rows["index"] == [state[0] for state in rows["observation.state"]] == list(range(ROWS))
    assert [action[0] for action in rows["action"]] == expected_actions().tolist()
    assert rows["next.reward"][:6] == [0, 1, 2, 3, 0, 5]
    assert rows["next.success"][:6] == [False, False, True, True, True, False]
    for key in KEYS:
        files, shown = sorted((exported / "videos" / key).glob("*/*.mp4")), []
        for file in files:
            with av.open(file) as video:
                shown += [frame.to_ndarray(format="rgb24").mean() for frame in video.decode()]
        assert [file.parent.name for file in files] == ["chunk-000", "chunk-000", "chunk-001"]
        np.testing.assert_allclose(shown, GREY * np.arange(ROWS), atol=3)


@pytest.mark.parametrize(("fps", "action_dim"), [(10, 2), (29.97, 1)])
def test_an_export_reads_back_as_it_was(tmp_path, cli, fps, action_dim):
    cli("export", numbered(tmp_path / "data", fps, action_dim), "--out", tmp_path / "out")
    before, after = open_dataset(tmp_path / "data"), open_dataset(tmp_path / "out")
    assert (after.info.format, after.info.fps) == ("lerobot-v3.0", fps)
    assert (list(after.lengths), list(after.problems)) == (before.lengths, [])
    for index in range(len(before)):
        old, new = vars(before.episode(index)), vars(after.episode(index))
        for a, b in zip(old["frames"].values(), new["frames"].values(), strict=True):
            np.testing.assert_allclose(b.astype(int), a, atol=3)
        np.testing.assert_equal(new | {"frames": None}, old | {"frames": None})


def test_what_is_not_recorded_is_not_invented(tmp_path, cli):
    flags = [True, None, False]
    with StoreWriter(tmp_path / "data", DatasetInfo(FORMAT, {"top": (8, 8)}, 10, 0, 0)) as writer:
        for flag in flags:
            writer.add(Episode({"top": np.zeros((2, 8, 8, 3), np.uint8)}, success=flag))
    cli("export", tmp_path / "data", "--out", tmp_path / "out")
    after = open_dataset(tmp_path / "out")
    episodes = [after.episode(index) for index in range(3)]
    assert [episode.success for episode in episodes] == flags
    assert all(e.actions is e.states is e.rewards is None for e in episodes)


def test_statistics_cover_the_whole_dataset(exported):
    stats = json.loads((exported / "meta/stats.json").read_text())
    for name in ("min", "max", "mean", "std"):
        expected = getattr(np.arange(ROWS), name)()
        np.testing.assert_allclose(stats["observation.state"][name], [expected] * 3)
        np.testing.assert_allclose(stats[KEYS[0]][name], np.full((3, 1, 1), GREY * expected / 255))


@pytest.mark.skipif(not LEROBOT, reason="WORLDSIM_LEROBOT_PYTHON names no Python with LeRobot")
def test_the_real_lerobot_loads_it(tmp_path, exported, cli):
    cli("export", numbered(tmp_path / "odd", 29.97, action_dim=1), "--out", tmp_path / "odd-out")
    printed = subprocess.run(
        [LEROBOT, "-c", READ_WITH_LEROBOT, exported, tmp_path / "odd-out"],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")},
        stdout=subprocess.PIPE,
        check=True,
    )
    found = json.loads(printed.stdout.splitlines()[-1])
    assert len(found) == 4
    for rows, mean_action in found:
        for key in KEYS:
            np.testing.assert_allclose([row[key] for row in rows], GREY * np.arange(ROWS), atol=3)
        assert [np.ravel(row["action"])[0] for row in rows] == expected_actions().tolist()
        assert [row["task"] for row in rows] == [t for n, t, *_ in OUTCOMES for _ in range(n)]
        assert mean_action[0] == pytest.approx(expected_actions().mean())


def test_imagined_episodes_are_exported(tmp_path, cli):
    world = json.dumps({"world": "tabletop", "max_episode_steps": 2})
    data, out = tmp_path / "data", tmp_path / "out"
    cli("collect", "worldsim/Imagined-v0", "--env-kwargs", world, "--episodes", 1, "--out", data)
    cli("export", data, "--out", out)
    episode = open_dataset(data).episode(0)
    actions = pq.read_table(out / "data")["action"].to_pylist()
    np.testing.assert_array_equal(actions[:-1], episode.actions)
    assert pq.read_table(out / "meta/tasks.parquet")["task"].to_pylist() == [episode.instruction]


def test_only_an_earlier_export_is_replaced_and_only_when_asked(tmp_path, exported, cli, refused):
    data = tmp_path / "data"
    (exported / "data" / "stale").touch()
    (exported / "README.md").write_text("mine")
    assert "--overwrite" in refused("export", data, "--out", exported)
    cli("export", data, "--out", exported, "--overwrite")
    assert not (exported / "data" / "stale").exists()
    assert (exported / "README.md").read_text() == "mine"
    assert "not a LeRobot" in refused("export", data, "--out", exported / "meta", "--overwrite")
    for out in (data, data / "inside", tmp_path):
        assert "overlaps" in refused("export", data, "--out", out, "--overwrite")


def test_a_failed_export_leaves_the_earlier_one(tmp_path, exported, monkeypatch, refused):
    def listing():
        return sorted(tmp_path.rglob("*"))

    before, store = listing(), type(open_dataset(tmp_path / "data"))
    episode = store.episode

    def failing(self, index, cameras=None):
        if index == 2 and cameras:  # The first of a new file.
            raise ValueError(f"{EPISODES} is damaged.")
        return episode(self, index, cameras)

    monkeypatch.setattr(store, "episode", failing)
    assert "damaged" in refused("export", tmp_path / "data", "--out", exported, "--overwrite")
    assert listing() == before
