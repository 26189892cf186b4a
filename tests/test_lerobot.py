import json
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from test_read_support import (
    POINTER,
    REAL,
    assert_paired,
    encoded,
    needs_real,
    numbers_on,
    write_video,
)
from worldsim.data.formats import open_dataset
from worldsim.data.summary import summarise

TOP = "observation.images.top"
TABLE = "data/chunk-000/episode_000001.parquet"
VIDEO = f"videos/chunk-000/{TOP}/episode_000001.mp4"


def png(number):
    return {"bytes": encoded(number, "png"), "path": None}


def usual_columns(numbers):
    return {
        "action": [[n, 7.0] for n in numbers],
        "observation.state": [[n, -n, 0.5] for n in numbers],
    }


def write_dataset(root, lengths=None, cameras=None, columns=usual_columns, codec="libx264"):
    """Episode e shows and records the numbers from 10 e; each further camera adds 100."""
    lengths, cameras = lengths or {0: 4, 1: 10}, cameras or {TOP: "video"}
    info = {
        "codebase_version": "v2.1",
        "fps": 10,
        "chunks_size": 11,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/"
        "episode_{episode_index:06d}.mp4",
        "features": {key: {"dtype": "float32", "shape": [1]} for key in columns([0])}
        | {key: {"dtype": dtype, "shape": [3, 480, 640]} for key, dtype in cameras.items()},
    }
    for episode, length in lengths.items():
        numbers = np.arange(length) + 10 * episode
        fields = {"episode_chunk": episode // 11, "episode_index": episode}
        table = columns(numbers.tolist()) | {
            "timestamp": np.arange(length) ** 1.5,  # Far from frame_index / fps.
            "frame_index": np.arange(length),
            "task_index": [episode] * length,
        }
        for offset, (key, dtype) in enumerate(cameras.items()):
            if dtype == "image":
                table[key] = [png(n) for n in numbers + 100 * offset]
            else:
                video = root / info["video_path"].format(video_key=key, **fields)
                write_video(video, numbers + 100 * offset, codec)
        path = root / info["data_path"].format(**fields)
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), path)
    meta = {
        "info.json": [info],
        "tasks.jsonl": [{"task_index": e, "task": f"task {e}"} for e in lengths],
        "episodes.jsonl": [
            {"episode_index": e, "length": n, "tasks": ["later", f"task {e}"]}
            for e, n in lengths.items()
        ],
    }
    (root / "meta").mkdir()
    for name, rows in meta.items():
        (root / "meta" / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return root


def edit_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_table(root, change):
    pq.write_table(change(pq.read_table(root / TABLE)), root / TABLE)


def with_column(name, values):
    return lambda table: table.drop_columns(name).append_column(name, pa.array(values))


def assert_refused(root, message):
    """Both ways of reading notice the fault."""
    for read in ("skim", "episode"):
        with pytest.raises(ValueError, match=message):
            getattr(open_dataset(root), read)(1)


@pytest.fixture
def root(tmp_path):
    return write_dataset(tmp_path / "data")


@pytest.mark.parametrize(
    ("dtype", "codec"), [("video", "libx264"), ("video", "libsvtav1"), ("image", None)]
)
def test_each_action_follows_the_frame_with_its_number(tmp_path, dtype, codec):
    dataset = open_dataset(write_dataset(tmp_path, {10: 3, 12: 10}, {TOP: dtype}, codec=codec))
    assert dataset.lengths == [3, 10]
    assert dataset.info.cameras == {"top": (64, 96)}
    assert (dataset.info.action_dim, dataset.info.state_dim, dataset.info.fps) == (2, 3, 10)
    episode = dataset.episode(1)
    assert_paired(episode, 120, 10)
    assert (episode.instruction, episode.success, episode.rewards) == ("task 12", None, None)
    assert summarise(dataset).frames == 13


def test_several_cameras_are_chosen_and_resized_from_threads(tmp_path):
    cameras = {TOP: "video", "wrist_image": "image", "observation.images.side": "video"}
    dataset = open_dataset(write_dataset(tmp_path, cameras=cameras))
    assert list(dataset.episode(0).frames) == ["top", "wrist_image", "side"]
    wanted = {"side": (8, 16), "wrist_image": (4, 8)}
    with ThreadPoolExecutor(2) as pool:
        for frames in pool.map(lambda _: dataset.episode(1, wanted).frames, range(4)):
            assert {name: value.shape[1:3] for name, value in frames.items()} == wanted
            assert numbers_on(frames["wrist_image"]) == list(range(110, 120))
            assert numbers_on(frames["side"]) == list(range(210, 220))


def test_full_size_frames_are_not_held_while_resizing(tmp_path):
    write_dataset(tmp_path, {1: 40})
    write_video(tmp_path / VIDEO, range(40), shape=(240, 320))
    dataset = open_dataset(tmp_path)
    tracemalloc.start()
    dataset.episode(0, {"top": (12, 16)})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * 240 * 320 * 3


def test_depth_maps_are_not_cameras(root):
    features = json.loads((root / "meta/info.json").read_text())["features"]
    depth = {"dtype": "video", "info": {"video.is_depth_map": True}}
    edit_info(root, features=features | {"observation.images.depth": depth})
    assert list(open_dataset(root).info.cameras) == ["top"]


@pytest.mark.parametrize(
    ("columns", "first_action"),
    [
        (lambda ns: {"action.xy": [[n, 2] for n in ns], "action.grip": [9] * len(ns)}, [10, 2, 9]),
        (lambda ns: {"action.grip": [9] * len(ns), "action": ns}, [10]),
        (lambda ns: {"actions": [[[n, 1], [2, 3]] for n in ns]}, [10, 1, 2, 3]),
        (lambda ns: {"action": [[[n + k, 1] for k in range(4)] for n in ns]}, [10, 1]),
        (lambda ns: {}, None),
    ],
)
def test_action_columns_are_found_and_joined_in_declared_order(tmp_path, columns, first_action):
    episode = open_dataset(write_dataset(tmp_path, columns=columns)).episode(1)
    assert (None if episode.actions is None else episode.actions[0].tolist()) == first_action
    assert episode.states is None


@pytest.mark.parametrize(
    ("column", "first", "step"),
    [("next.success", 15, 6), ("next.success", 19, 9), ("success", 15, 5), ("success", 10, None)],
)
def test_success_and_rewards_are_read(tmp_path, column, first, step):
    def columns(numbers):
        return {column: [n >= first for n in numbers], "next.reward": numbers}

    dataset = open_dataset(write_dataset(tmp_path, columns=columns))
    assert (dataset.episode(0).success, dataset.episode(0).success_step) == (False, None)
    assert (dataset.episode(1).success, dataset.episode(1).success_step) == (True, step)
    assert dataset.episode(1).rewards.tolist() == list(range(10, 19))


def test_a_column_of_small_integers_is_a_discrete_action(tmp_path):
    write_dataset(tmp_path, columns=lambda ns: {"action": [n % 2 + n // 10 for n in ns]})
    edit_info(tmp_path, features={"action": {"dtype": "int64"}, TOP: {"dtype": "video"}})
    dataset = open_dataset(tmp_path)
    assert dataset.episode(0).actions.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert (dataset.info.action_low, dataset.info.action_high) == ((0, 0, 0), (1, 1, 1))


def test_v20_reads_and_tasks_may_come_from_the_episode_list(root):
    edit_info(root, codebase_version="v2.0")
    (root / "meta/tasks.jsonl").unlink()
    assert open_dataset(root).info.format == "lerobot-v2.0"
    assert open_dataset(root).episode(0).instruction == "later"


@pytest.mark.parametrize("absent", ["*", "mp4", "parquet"])
def test_a_partial_download_opens_with_a_warning(root, caplog, absent):
    for file in root.rglob(f"episode_000000.{absent}"):
        file.unlink()
    assert numbers_on(open_dataset(root).episode(0).frames["top"])[0] == 10
    assert "lacks 1 of 2 episodes" in caplog.text


def test_files_may_be_links_as_in_the_hub_cache(root):
    (root / VIDEO).symlink_to((root / VIDEO).rename(root.parent / "blob"))
    assert len(open_dataset(root).episode(1).frames["top"]) == 10


@pytest.mark.parametrize("frames", [5, 41])
def test_unequal_rows_and_frames_are_refused_with_both_counts(tmp_path, frames):
    write_dataset(tmp_path, {0: 2, 1: 40})
    write_video(tmp_path / VIDEO, range(frames))
    assert_refused(tmp_path, f"Episode 1 has 40 rows.*000001.mp4 has {frames} frames")


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (TABLE, lambda good: good[:-20], "footer"),
        (TABLE, lambda good: b"", "footer"),
        (TABLE, lambda good: POINTER, "Git LFS pointer"),
        (VIDEO, lambda good: POINTER, "Git LFS pointer"),
        (VIDEO, lambda good: good[:100], "cut short|no video"),
        (VIDEO, lambda good: good[:-200], r"cut short|has \d frames"),
        (VIDEO, lambda good: b"ffconcat version 1.0\nfile episode_000000.mp4\n", "not a video"),
        ("meta/info.json", lambda good: good[:50], "Restore"),
        ("meta/episodes.jsonl", lambda good: good * 2, "twice"),
        ("meta/episodes.jsonl", None, "missing"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(root, name, damage, cause):
    if damage:
        (root / name).write_bytes(damage((root / name).read_bytes()))
    else:
        (root / name).unlink()
    assert_refused(root, f"{name}.*({cause})")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.slice(0, 7), "7 rows.*10"),
        (lambda table: table.take(list(range(9, -1, -1))), "order"),
        (lambda table: table.drop_columns("action"), "lacks the column 'action'"),
        (with_column("action", [[np.nan, 0.0]] * 10), "NaN"),
        (with_column("action", [[0.0]] * 10), r"sizes \(1, 3\)"),
    ],
)
def test_a_bad_table_is_named_with_its_cause(root, change, cause):
    edit_table(root, change)
    assert_refused(root, f"{TABLE}.*{cause}")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codebase_version": "v1.6"}, "v1.6 dataset.*reads v2.0, v2.1, v3.0"),
        ({"fps": 0}, "fps"),
        ({"features": None}, "'features' is missing"),
        ({"features": {}}, "no video or image"),
        ({"data_path": "{file_index}.parquet"}, "unknown field 'file_index'"),
        ({"data_path": f"../data/{TABLE}"}, "outside"),
    ],
)
def test_bad_metadata_is_refused(root, changes, message):
    edit_info(root, **changes)
    assert_refused(root, message)


def test_an_absolute_template_is_refused(root):
    edit_info(root, video_path=str(root / VIDEO))
    assert_refused(root, "outside")


def test_pictures_may_be_files_but_only_inside_the_folder(tmp_path):
    root = write_dataset(tmp_path / "data", cameras={TOP: "image"})
    for folder in (root, tmp_path):
        (folder / "a.png").write_bytes(png(77)["bytes"])
    edit_table(root, with_column(TOP, [{"bytes": None, "path": "a.png"}] * 10))
    assert numbers_on(open_dataset(root).episode(1).frames["top"]) == [77] * 10
    edit_table(root, with_column(TOP, [{"bytes": None, "path": "../a.png"}] * 10))
    with pytest.raises(ValueError, match="outside"):
        open_dataset(root).episode(1)


def test_metadata_without_data_says_what_is_missing(root):
    shutil.rmtree(root / "data")
    shutil.rmtree(root / "videos")
    assert_refused(root, "metadata but no data.*episode_000000.parquet")
    (root / "meta/episodes.jsonl").write_text("")
    assert_refused(root, "no episodes")


@needs_real
@pytest.mark.parametrize(
    ("name", "first", "episodes", "frames", "cameras"),
    [
        ("lerobot_v21_g1", 10, 24, 7812, {"cam_high": (120, 160)}),
        ("lerobot_v21_cr5", 0, 3, 687, {"top": (480, 640)}),
    ],
)
def test_real_recordings(name, first, episodes, frames, cameras):
    dataset = open_dataset(REAL / name)
    summary = summarise(dataset)
    assert (summary.episodes, summary.frames, summary.cameras) == (episodes, frames, cameras)
    episode = dataset.episode(0, dict.fromkeys(cameras, (48, 64)))
    rows = pq.read_table(REAL / name / f"data/chunk-000/episode_{first:06d}.parquet")
    np.testing.assert_array_equal(episode.actions, rows["action"].to_pylist()[:-1])
    assert [value.shape for value in episode.frames.values()] == [(len(rows), 48, 64, 3)]
