import json

import av
import numpy as np
import pytest

from test_read_support import (
    REAL,
    assert_paired,
    needs_real,
    numbered,
    numbers_on,
    rows,
    write_video,
)
from worldsim.data.formats import open_dataset
from worldsim.data.readers import videos


def write_table(path, actions):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps({"actions": actions.tolist()}))
    elif path.suffix == ".npy":
        np.save(path, actions)
    elif path.suffix == ".npz":
        np.savez(path, action=actions)
    else:
        np.savetxt(path, actions, delimiter="," if path.suffix == ".csv" else " ")


@pytest.mark.parametrize(
    ("videos", "table", "cameras"),
    [
        (["run{}.mp4"], "run{}.csv", ["pixels"]),
        (["run{}.MOV"], "run{}_actions.txt", ["pixels"]),
        (["video_{}.m4v"], "actions_{}.npz", ["pixels"]),
        (["videos/{}/a.mp4"], "annotation/{}/a.json", ["pixels"]),
        (["videos/{}/rgb.mp4"], "annotation/{}.json", ["pixels"]),
        (["{}/top.mp4", "{}/wrist.mp4"], "{}/actions.npy", ["top", "wrist"]),
        (["top/e{}.mp4", "wrist/e{}.mp4"], "actions/e{}.csv", ["top", "wrist"]),
        (["e_{}_top.mp4", "e_{}_wrist.mp4"], "e_{}.csv", ["top", "wrist"]),
    ],
)
def test_each_table_finds_its_videos(tmp_path, videos, table, cameras):
    for first, actions in ((2, 4), (10, 3)):
        write_table(tmp_path / table.format(first), rows(first, actions))
        for video in videos:
            write_video(tmp_path / video.format(first), range(first, first + 4))
    dataset = open_dataset(tmp_path)
    assert (list(dataset.info.cameras), dataset.problems) == (cameras, [])
    assert_paired(dataset.episode(0), 2, 4)
    assert_paired(dataset.episode(1), 10, 4)


def test_videos_need_no_tables_and_may_have_captions(tmp_path):
    write_video(tmp_path / "a.mp4", range(3), rate=25)
    (tmp_path / "a.txt").write_text("wipe 2 plates\n")
    for path in (tmp_path, tmp_path / "a.mp4"):
        dataset = open_dataset(path)
        episode = dataset.episode(0)
        assert (dataset.info.fps, episode.actions, episode.instruction) == (
            25,
            None,
            "wipe 2 plates",
        )
        assert numbers_on(episode.frames["pixels"]) == [0, 1, 2]


def test_a_phones_sideways_video_is_upright(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, height=96, width=64)
        stream.set_display_rotation(90)
        sideways = np.rot90(numbered(3), -1).copy()
        container.mux(stream.encode(av.VideoFrame.from_ndarray(sideways, "rgb24")))
        container.mux(stream.encode())
    assert numbers_on(open_dataset(tmp_path).episode(0).frames["pixels"]) == [3]


def test_a_header_tells_actions_from_other_columns(tmp_path):
    write_video(tmp_path / "a.mp4", range(3))
    lines = [f"{n / 10},{n},{n},-1,{n},{n > 1}" for n in range(3)]
    header = "time (s),state_x,action_x,action_y,reward,success"
    (tmp_path / "a.csv").write_text("\n".join([header, *lines]))
    assert_paired(episode := open_dataset(tmp_path).episode(0), 0, 3)
    assert (episode.actions.shape, episode.states.shape) == ((2, 2), (3, 1))
    assert (episode.rewards.tolist(), episode.success_step) == ([0, 1], 2)


def test_columns_in_another_order_are_refused(tmp_path):
    for name, header in (("a", "x,y"), ("b", "y,x")):
        write_video(tmp_path / f"{name}.mp4", range(2))
        (tmp_path / f"{name}.csv").write_text(f"{header}\n0.5,1\n")
    with pytest.raises(ValueError, match=r"b.csv has its columns in the order"):
        open_dataset(tmp_path).skim(1)


def test_a_table_is_not_given_to_a_namesake_in_another_split(tmp_path):
    write_video(tmp_path / "videos/train/0.mp4", range(3))
    write_table(tmp_path / "actions/test/0.csv", rows(0, 3))
    assert open_dataset(tmp_path).skim(0).actions is None


def test_another_ratio_must_be_stated(tmp_path):
    write_video(tmp_path / "a.mp4", range(3))
    write_table(tmp_path / "a.csv", rows(0, 8))
    with pytest.raises(ValueError, match=r"3 frames.*a.csv has 8 actions.*actions_per_frame"):
        open_dataset(tmp_path)
    (tmp_path / "worldsim.toml").write_text("actions_per_frame = 3")
    assert open_dataset(tmp_path).skim(0).actions[:, ::2].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_videos_and_tables_without_partners_are_reported(tmp_path, caplog):
    for video, table in ("aa", "bc"):
        write_video(tmp_path / f"{video}.mp4", range(3))
        write_table(tmp_path / f"{table}.csv", rows(0, 3))
    assert open_dataset(tmp_path).missing == ["b"]
    assert "c.csv" in caplog.text


@pytest.mark.parametrize(
    ("other", "message"),
    [({"rate": 30}, "10 Hz and .*b.mp4 at 30 Hz"), ({"shape": (64, 64)}, "64×64")],
)
def test_videos_that_differ_are_refused(tmp_path, other, message):
    write_video(tmp_path / "a.mp4", range(3))
    write_video(tmp_path / "b.mp4", range(3), **other)
    with pytest.raises(ValueError, match=message):
        open_dataset(tmp_path).episode(1)


@needs_real
def test_language_table():
    episode = open_dataset(REAL / "mp4_languagetable").episode(0, {"pixels": (36, 64)})
    note = json.loads((REAL / "mp4_languagetable/annotation/test/example.json").read_text())
    np.testing.assert_allclose(episode.actions, note["actions"])
    assert episode.frames["pixels"].shape == (18, 36, 64, 3)


def test_episodes_that_share_a_name_are_each_compared_with_few(tmp_path, monkeypatch):
    compared, nearness = [], videos._nearness
    monkeypatch.setattr(videos, "_nearness", lambda *a: compared.append(a) or nearness(*a))
    films = [tmp_path / f"run{k}" / "videos" / "top.mp4" for k in range(200)]
    tables = [tmp_path / f"run{k}" / "actions" / "top.csv" for k in range(200)]
    sides = videos._side_files(tmp_path, films, tables)
    assert [*sides.values()] == [[table] for table in tables] and len(compared) == 200
