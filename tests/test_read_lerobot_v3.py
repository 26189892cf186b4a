import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from test_read_support import REAL, assert_paired, encoded, needs_real, numbers_on, write_video
from worldsim.data.formats import open_dataset
from worldsim.data.readers.lerobot_meta import read_metadata

EPISODES = "meta/episodes/chunk-000/file-000.parquet"


def write_table(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, **options)


def write_dataset(root, lengths, files, images=False, edit=lambda row: row, **video):
    """Frames count up through the dataset. `files` gives each camera's file for each episode."""
    features = {key: {"dtype": "video"} for key in files} | {"action": {"dtype": "float32"}}
    info = {
        "codebase_version": "v3.0",
        "fps": 10,
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": features | ({"image": {"dtype": "image"}} if images else {}),
    }
    listed, steps, videos = [], [], {}
    for episode, length in enumerate(lengths):
        numbers = range(len(steps), len(steps) + length)
        row = {"episode_index": episode, "length": length, "data/file_index": 0}
        for key, indices in files.items():
            shown = videos.setdefault((key, indices[episode]), [])
            row[f"videos/{key}/file_index"] = indices[episode]
            row[f"videos/{key}/from_timestamp"] = len(shown) / 10 + 0.0002 * (-1) ** episode
            shown += numbers
            row[f"videos/{key}/to_timestamp"] = len(shown) / 10 - 0.0002 * (-1) ** episode
        listed.append(edit(row))
        for n in numbers:
            picture = {"image": {"bytes": encoded(n), "path": ""}} if images else {}
            steps.append({"episode_index": episode, "action": [n, 1], "task_index": 0} | picture)
    for (key, file), numbers in videos.items():
        write_video(root / f"videos/{key}/chunk-000/file-{file:03d}.mp4", numbers, **video)
    write_table(root / EPISODES, listed)
    write_table(root / "data/chunk-000/file-000.parquet", steps, row_group_size=20)
    write_table(root / "meta/tasks.parquet", [{"task_index": 0, "__index_level_0__": "stack"}])
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


@pytest.mark.parametrize(
    "video",
    [
        {"codec": "libsvtav1", "g": "2", "preset": "12"},
        {"x264-params": "keyint=7:scenecut=0:bframes=3:b-adapt=0:open-gop=1"},
    ],
)
def test_fifty_episodes_in_one_video_are_exact_despite_rounded_offsets(tmp_path, video):
    dataset = open_dataset(write_dataset(tmp_path, [3] * 50, {"top": [0] * 50}, **video))
    for index in (49, *range(9)):
        assert_paired(dataset.episode(index), 3 * index, 3)
    assert (dataset.info.format, dataset.skim(0).instruction) == ("lerobot-v3.0", "stack")


def test_an_episode_in_a_new_file_starts_at_its_first_frame(tmp_path):
    assert_paired(open_dataset(write_dataset(tmp_path, [4, 30], {"top": [0, 1]})).episode(1), 4, 30)


def test_cameras_roll_over_on_their_own(tmp_path):
    dataset = open_dataset(write_dataset(tmp_path, [3, 4, 5], {"a": [0, 1, 1], "b": [0, 0, 1]}))
    for index, numbers in ((1, [3, 4, 5, 6]), (2, [7, 8, 9, 10, 11])):
        assert [numbers_on(f) for f in dataset.episode(index).frames.values()] == [numbers] * 2


def test_pictures_in_a_shared_table_follow_their_episode(tmp_path):
    dataset = open_dataset(write_dataset(tmp_path, [38, 5, 2], {}, images=True))
    assert_paired(dataset.episode(1), 38, 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"videos/top/from_timestamp": 3.0}, r"Episode 1 starts at 3 s of .*file-000.mp4.* 2 s"),
        ({"videos/top/to_timestamp": 1.5}, r"Episode 1 has 10 rows.*file-000.mp4 has 5 frames"),
        ({"length": 9}, "10 rows of episode 1.*says 9"),
    ],
)
def test_an_episode_that_does_not_fit_its_files_is_refused(tmp_path, change, message):
    def edit(row):
        return row | change if row["episode_index"] else row

    dataset = open_dataset(write_dataset(tmp_path, [10, 10], {"top": [0, 0]}, edit=edit))
    with pytest.raises(ValueError, match=message):
        dataset.skim(1)


def test_without_offsets_episodes_follow_each_other(tmp_path):
    def bare(row):
        return {key: row[key] for key in ("episode_index", "length")}

    dataset = open_dataset(write_dataset(tmp_path, [3, 4], {"top": [0, 0]}, edit=bare))
    assert_paired(dataset.episode(1), 3, 4)


def test_a_partial_download_opens_with_what_is_there(tmp_path, caplog):
    write_dataset(tmp_path, [2, 3, 4], {"top": [0, 0, 1]})
    (tmp_path / "videos/top/chunk-000/file-000.mp4").unlink()
    assert_paired(open_dataset(tmp_path).episode(0), 5, 4)
    assert "lacks 2 of 3 episodes" in caplog.text


@needs_real
def test_droid_joins_its_action_columns_and_uses_the_camera_that_is_there():
    dataset = open_dataset(REAL / "lerobot_v30_droid")
    assert (dataset.lengths, dataset.info.cameras) == ([722], {"exterior_image_2_left": (360, 640)})
    table = pq.read_table(REAL / "lerobot_v30_droid/data/chunk-000/file-000.parquet")
    joined = np.stack([table[f"action.{part}_position"] for part in ("gripper", "joint")], axis=1)
    np.testing.assert_allclose(dataset.skim(0).actions, joined[:-1], rtol=1e-6)
    assert "wrist_image_left has no files" in dataset.problems[0]


@needs_real
def test_real_metadata_without_data_says_what_is_missing():
    folder = REAL / "lerobot_v30_so101_metaonly"
    with pytest.raises(ValueError, match=r"metadata but no data.*file-000.parquet is missing"):
        open_dataset(folder)
    for listing in read_metadata(folder).episodes:
        for start, end in (clip.span for clip in listing.clips.values()):
            assert round(30 * (end - start)) == listing.length


@pytest.fixture
def hub(tmp_path):
    """The address of a stand-in for the hub, which holds the dataset `lab/stack`."""
    root = write_dataset(tmp_path / "served", [3, 4], {"top": [0, 0]})
    files = {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*.*")}
    commit, oids = "a" * 40, {name: f"{number:040x}" for number, name in enumerate(files)}
    tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": oids[n]} for n in files]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.partition(f"/resolve/{commit}/")[2]
            about = {
                "id": "lab/stack",
                "sha": commit,
                "siblings": [{"rfilename": n} for n in files],
            }
            body = files.get(name) or json.dumps(tree if "/tree/" in self.path else about).encode()
            self.send_response(200 if "lab/stack" in self.path else 404)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", oids.get(name, ""))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_hub_id_is_downloaded(tmp_path, hub):
    # The hub's library reads its address once, on import, so it needs a process of its own.
    program = (
        "from worldsim.data.formats import open_dataset as o; d = o('lab/stack');"
        "print(d.path, d.episode(1).actions[0, 0], d.path == o('hf:lab/stack').path); o('lab/typo')"
    )
    others = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
    env = others | {"HF_ENDPOINT": hub, "HF_HOME": str(tmp_path / "home"), "no_proxy": "127.0.0.1"}
    env["HF_HUB_DISABLE_TELEMETRY"] = "1"
    done = subprocess.run(
        [sys.executable, "-c", program], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.endswith(f"snapshots/{'a' * 40} 3.0 True\n"), done.stderr
    assert "ValueError: lab/typo does not exist here, and the hub" in done.stderr


@pytest.mark.parametrize("typed", ["data/typo", "typo", "a/b/typo"])
def test_a_mistyped_path_is_refused_without_the_hub(tmp_path, monkeypatch, typed):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ValueError, match=rf"{typed} does not exist\. "):
        open_dataset(typed)
