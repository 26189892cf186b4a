"""zarr and npz, and through them what all formats of arrays share."""

import json
import shutil

import numpy as np
import pytest
import zarr

from test_read_support import (
    REAL,
    assert_paired,
    film,
    needs_real,
    numbers_on,
    rows,
    write_npz,
    write_video,
)
from worldsim.data.formats import open_dataset


def write_zarr(path, version=2, **changes):
    """Episodes of 5, 3 and 6 frames, in chunks of 4."""
    group = zarr.open_group(path, mode="w", zarr_format=version)
    arrays = {"img": film(0, 14).astype(np.float32), "action": rows(0, 14), "state": rows(0, 14)}
    for name, values in (arrays | changes).items():
        if values is not None:
            group.create_array(f"data/{name}", data=values, chunks=(4, *values.shape[1:]))
    group.create_array("meta/episode_ends", data=np.array([5, 8, 14]))
    return path


@pytest.mark.parametrize(("version", "zipped"), [(2, False), (2, True), (3, False)])
def test_zarr_episodes_are_cut_at_their_ends(tmp_path, version, zipped):
    path = write_zarr(tmp_path / "a.zarr", version)
    dataset = open_dataset(shutil.make_archive(path, "zip", path) if zipped else tmp_path)
    assert dataset.lengths == [5, 3, 6]
    assert_paired(dataset.episode(1), 5, 3)
    assert_paired(dataset.episode(2), 8, 6)


@pytest.mark.parametrize("chunk", ["img/1.0.0.0", "action/1.0"])
def test_a_missing_chunk_loses_its_episodes_and_is_not_read_as_zeros(tmp_path, chunk):
    (write_zarr(tmp_path) / "data" / chunk).unlink()
    dataset = open_dataset(tmp_path)
    assert dataset.missing == ["0", "1"]
    assert_paired(dataset.episode(0), 8, 6)


@pytest.mark.parametrize(
    ("codec", "message"),
    [
        ("imagecodecs_new", r"with imagecodecs_new.*pip install.*worldsim\[codecs\]"),
        ("pickle", "data/img as a pickle"),
    ],
)
def test_a_codec_that_is_absent_or_unsafe_is_refused(tmp_path, codec, message):
    described = write_zarr(tmp_path) / "data/img/.zarray"
    blobs = {"dtype": "|O", "fill_value": None, "filters": [{"id": "vlen-bytes"}]}
    changed = json.loads(described.read_text()) | blobs | {"compressor": {"id": codec}}
    described.write_text(json.dumps(changed))
    with pytest.raises(ValueError, match=message):
        open_dataset(tmp_path)


def test_umi_pictures_are_jpeg_xl_and_have_no_actions(tmp_path):
    codecs = pytest.importorskip("imagecodecs.numcodecs")
    codecs.register_codecs(verbose=False)
    write_zarr(tmp_path, img=None, action=None, state=None, robot0_eef_pos=rows(0, 14))
    zarr.open_group(tmp_path).create_array(
        "data/camera0_rgb", data=film(1, 14), chunks=(1, 64, 96, 3), compressors=codecs.Jpegxl()
    )
    episode = open_dataset(tmp_path).episode(1)
    assert numbers_on(episode.frames["camera0_rgb"]) == [6, 7, 8]
    assert (episode.actions, episode.states[:, 0].tolist()) == (None, [5, 6, 7])


def test_a_real_robots_videos_are_sampled_at_its_timestamps(tmp_path):
    path = write_zarr(tmp_path / "replay_buffer.zarr", img=None, timestamp=1e9 + np.arange(14) / 10)
    shown = [5, 200, 200, 6, 200, 200, 7, 200]
    write_video(tmp_path / "videos/1/0.mp4", shown, rate=30)
    dataset = open_dataset(path)
    assert (dataset.path, dataset.info.fps, dataset.missing) == (tmp_path, 10, ["0", "2"])
    assert_paired(dataset.episode(0), 5, 3)


@needs_real
def test_push_t():
    dataset = open_dataset(REAL / "zarr_pusht")
    assert (len(dataset), sum(dataset.lengths), dataset.info.state_dim) == (24, 3074, 2)
    episode, start = dataset.episode(1), dataset.lengths[0]
    data = zarr.open_group(REAL / "zarr_pusht/pusht.zarr/data", mode="r")
    np.testing.assert_array_equal(episode.frames["img"][0], data["img"][start])
    np.testing.assert_array_equal(episode.actions[0], data["action"][start])


@pytest.mark.parametrize(
    "layout",
    [
        lambda frames: frames,
        lambda frames: frames.transpose(0, 3, 1, 2) / 255,
        lambda frames: frames[..., 0],
        lambda frames: frames[..., [0, 1, 2, 0]],
    ],
)
@pytest.mark.parametrize("actions", [4, 5])
def test_npz_files_are_episodes_in_any_layout_of_pictures(tmp_path, layout, actions):
    for first in (2, 10):
        labels = {"actions": rows(first, actions), "task": "pour", "success": first > 2, "fps": 5}
        write_npz(tmp_path / f"e{first}.npz", first, 5, images=layout(film(first, 5)), **labels)
    dataset = open_dataset(tmp_path)
    assert_paired(episode := dataset.episode(1), 10, 5)
    assert (episode.instruction, episode.success, dataset.info.fps) == ("pour", True, 5)


@pytest.mark.parametrize(
    "arrays",
    [
        {"episode_ends": [3, 6]},
        {"episode_index": [4, 4, 4, 7, 7, 7]},
        {"is_first": [1, 0, 0, 1, 0, 0]},
        {"dones": [0, 1, 1, 0, 0, 0]},
        {"images": film(0, 6).reshape(2, 3, 64, 96, 3), "actions": rows(0, 6).reshape(2, 3, 2)},
    ],
)
def test_an_npz_of_several_episodes_is_split(tmp_path, arrays):
    dataset = open_dataset(write_npz(tmp_path / "all.npz", 0, 6, **arrays))
    assert dataset.lengths == [3, 3]
    assert_paired(dataset.episode(1), 3, 3)


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ([[[n + k, 0.5] for k in range(3)] for n in range(3)], [[0, 0.5], [1, 0.5]]),
        ([[[2 * n], [2 * n + 1.0]] for n in range(3)], [[0, 1], [2, 3]]),
        ([2, 0, 1], [[0, 0, 1], [1, 0, 0]]),
        ([2000, 900, 1], [[2000], [900]]),
    ],
    ids=["overlapping chunks", "chunks carried out whole", "discrete", "servo positions"],
)
def test_kinds_of_action(tmp_path, actions, expected):
    dataset = open_dataset(write_npz(tmp_path / "a.npz", 0, 3, actions=actions))
    assert dataset.skim(0).actions.tolist() == expected


def test_settings_state_what_the_files_cannot(tmp_path):
    path = write_npz(tmp_path / "a.npz", 1, 4, actions=rows(0, 4))
    (tmp_path / "worldsim.toml").write_text("fps = 12.5\naction_follows_frame = false\n")
    dataset = open_dataset(path)
    assert_paired(dataset.episode(0), 1, 4)
    assert (dataset.info.fps, dataset.problems) == (12.5, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [("fps: 3", "not TOML"), ("rate = 3", "Choose from fps"), ("fps = 0", "positive")],
)
def test_bad_settings_are_refused(tmp_path, text, message):
    (tmp_path / "worldsim.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        open_dataset(write_npz(tmp_path / "a.npz", 0, 2))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"actions": np.array([{}, {}])}, "actions as a pickle"),
        ({"images": np.zeros((2, 5))}, "no pictures, only images, actions"),
        ({"state": rows(0, 7)}, "2 frames.*7 states"),
        ({"episode_ends": [1, 5]}, "do not rise to its 2 frames"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, message):
    with pytest.raises(ValueError, match=message):
        open_dataset(write_npz(tmp_path / "a.npz", 0, 2, **arrays))


def test_a_folder_of_several_datasets_is_refused(tmp_path):
    for name in "ab":
        zarr.open_group(tmp_path / name, mode="w")
    with pytest.raises(ValueError, match=r"holds 2 datasets.*Name each"):
        open_dataset(tmp_path)


def test_what_may_be_dreamers_file_is_not_guessed_at(tmp_path, caplog):
    actions = np.float32([[0, 0], [1, 1], [2, 2]])
    path = write_npz(tmp_path / "run.npz", 0, 3, actions=actions, is_first=[1, 0, 0])
    with pytest.raises(ValueError, match="action_follows_frame"):
        open_dataset(path)
    for follows, expected in {"false": actions[1:], "true": actions[:-1]}.items():
        (tmp_path / "worldsim.toml").write_text(f"action_follows_frame = {follows}")
        np.testing.assert_array_equal(open_dataset(path).episode(0).actions, expected)
    assert caplog.text.count("Hz is assumed") == 1
