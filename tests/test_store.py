import json
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worldsim.data import store
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.formats import open_dataset
from worldsim.data.store import StoreWriter

INFO = DatasetInfo("worldsim", {"top": (4, 6)}, 10.0, 2, 3, (-1.0, -2.0), (1.0, 2.0), 60)


def make_episode(seed, length=5, info=INFO):
    rng = np.random.default_rng(seed)

    def floats(*shape):
        return rng.standard_normal(shape, np.float32) if shape[-1] else None

    return Episode(
        {n: rng.integers(0, 256, (length, *s, 3), np.uint8) for n, s in info.cameras.items()},
        floats(length - 1, info.action_dim),
        floats(length, info.state_dim),
        instruction=f"task {seed}",
        rewards=floats(length - 1),
    )


def write(path, seeds, **options):
    with StoreWriter(path, INFO, **options) as writer:
        for seed in seeds:
            writer.add(make_episode(seed))
    return path


def assert_holds(path, episodes):
    dataset = open_dataset(path)
    np.testing.assert_equal(
        [vars(dataset.episode(index)) for index in range(len(dataset))],
        [vars(make_episode(e) if isinstance(e, int) else e) for e in episodes],
    )


@st.composite
def datasets(draw):
    side, dim = st.integers(1, 9), st.integers(0, 3)
    cameras = draw(st.dictionaries(st.text(), st.tuples(side, side), min_size=1, max_size=3))
    info = DatasetInfo("worldsim", cameras, draw(st.floats(1, 100)), draw(dim), draw(dim))
    episodes = [
        replace(
            make_episode(seed, length, info),
            instruction=draw(st.text()),
            success=draw(st.none() | st.booleans()),
            success_step=draw(st.none() | st.integers(0, length - 1)),
        )
        for seed, length in enumerate(draw(st.lists(side, min_size=1, max_size=3)))
    ]
    return info, episodes


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(datasets())
def test_any_episodes_come_back_exactly(tmp_path_factory, dataset):
    info, episodes = dataset
    path = tmp_path_factory.mktemp("store") / "data"
    for episode in episodes:
        with StoreWriter(path, info, append=True) as writer:
            writer.add(episode)
    assert open_dataset(path).info == info
    assert open_dataset(path).lengths == [len(next(iter(e.frames.values()))) for e in episodes]
    assert_holds(path, episodes)


@pytest.mark.parametrize("brightening", [0, 3])
def test_frames_that_change_little_take_little_room(tmp_path, brightening):
    episode = make_episode(0, 50, info := replace(INFO, cameras={"top": (32, 32)}))
    frames = episode.frames["top"]
    frames[:] = frames[0] + brightening * np.arange(50, dtype=np.uint8)[:, None, None, None]
    with StoreWriter(tmp_path / "data", info) as writer:
        writer.add(episode)
    assert (tmp_path / "data/episodes.bin").stat().st_size < frames.nbytes / 10
    assert_holds(tmp_path / "data", [episode])


def test_cameras_are_chosen_and_resized(tmp_path):
    dataset = open_dataset(write(tmp_path / "data", [0]))
    assert dataset.episode(0, {"top": (2, 3)}).frames["top"].shape == (5, 2, 3, 3)
    np.testing.assert_equal(vars(dataset.skim(0)), vars(replace(make_episode(0), frames={})))
    with pytest.raises(ValueError, match=r"no camera 'side'.*top"):
        dataset.episode(0, {"side": (2, 3)})


def test_existing_output_is_kept_unless_asked(tmp_path):
    path = write(tmp_path / "data", [0])
    with pytest.raises(ValueError, match="already exists"):
        write(path, [1])
    with pytest.raises(ValueError, match="only one"):
        write(path, [1], append=True, overwrite=True)
    with pytest.raises(ValueError, match="not a dataset"):
        write(tmp_path, [1], overwrite=True)
    assert_holds(write(path, [1], append=True), [0, 1])


def test_overwrite_waits_for_the_first_new_episode(tmp_path):
    path = write(tmp_path / "data", [0, 1])
    with pytest.raises(KeyboardInterrupt), StoreWriter(path, INFO, overwrite=True):
        raise KeyboardInterrupt
    assert_holds(path, [0, 1])
    assert_holds(write(path, [2], overwrite=True), [2])


@pytest.mark.parametrize(
    "change",
    [
        {"cameras": {"top": (6, 4)}},
        {"action_dim": 0},
        {"state_dim": 4},
        {"fps": 5.0},
        {"action_high": (9.0, 9.0)},
    ],
)
def test_appending_another_kind_of_data_is_refused(tmp_path, change):
    path = write(tmp_path / "data", [0])
    writer = StoreWriter(path, replace(INFO, **change), append=True)
    with pytest.raises(ValueError, match=f"Cannot append.*{next(iter(change))}"), writer:
        pass
    assert_holds(write(path, [1], append=True), [0, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frames": {"side": np.zeros((5, 4, 6, 3), np.uint8)}}, "cameras"),
        ({"frames": {"top": np.zeros((5, 6, 4, 3), np.uint8)}}, r"shape \(5, 6, 4, 3\)"),
        ({"frames": {"top": np.zeros((5, 4, 6, 3), np.float32)}}, "float32"),
        ({"frames": {"top": np.zeros((0, 4, 6, 3), np.uint8)}}, "no frames"),
        ({"actions": np.zeros((5, 2))}, r"actions of shape \(5, 2\)"),
        ({"states": None}, "no states"),
        ({"rewards": np.full(4, np.nan)}, "NaN"),
    ],
)
def test_a_misfit_episode_is_refused_and_writing_goes_on(tmp_path, change, message):
    with StoreWriter(tmp_path / "data", INFO) as writer:
        writer.add(make_episode(0))
        with pytest.raises(ValueError, match=message):
            writer.add(replace(make_episode(1), **change))
        writer.add(make_episode(2))
    assert_holds(tmp_path / "data", [0, 2])


def test_there_is_one_writer_at_a_time(tmp_path):
    with StoreWriter(tmp_path / "data", INFO) as writer:
        writer.add(make_episode(0))
        with pytest.raises(ValueError, match="Another writer"):
            write(tmp_path / "data", [1], append=True)
        assert_holds(tmp_path / "data", [0])
    with pytest.raises(ValueError, match="not open"):
        writer.add(make_episode(1))


KILLED_WRITER = """
import os, signal, sys
from worldsim.data.store import Store, StoreWriter
data = Store(sys.argv[1])
with StoreWriter(data.path, data.info, append=True) as writer:
    writer.add(data.episode(0))
    writer.add(data.episode(0))
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_writer_leaves_finished_episodes_and_an_appendable_store(tmp_path):
    path = write(tmp_path / "data", [0])
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITER, path], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert_holds(path, [0, 0, 0])
    for name in (store.INDEX, store.EPISODES):  # As if it had died earlier and earlier.
        (path / name).write_bytes((path / name).read_bytes()[:-7])
        assert_holds(path, [0, 0])
    assert_holds(write(path, [1], append=True), [0, 0, 1])


@pytest.mark.parametrize("name", [store.MANIFEST, store.INDEX, store.EPISODES])
def test_cut_altered_and_missing_files_are_named(tmp_path, name):
    path = write(tmp_path / "data", [0, 1])
    good = (path / name).read_bytes()
    damaged = [b"", good[: len(good) // 2], good[:-2]]
    for at in np.linspace(0, len(good) - 1, 40).astype(int):
        damaged.append(good[:at] + bytes([good[at] ^ 0x41]) + good[at + 1 :])
    for content in damaged:
        (path / name).write_bytes(content)
        with pytest.raises(ValueError, match=name):
            assert_holds(path, [0, 1])
    (path / name).unlink()
    with pytest.raises(ValueError, match=name):
        open_dataset(path)


def test_a_damaged_episode_spares_the_others(tmp_path):
    path = write(tmp_path / "data", [0, 1])
    (path / store.EPISODES).write_bytes((path / store.EPISODES).read_bytes()[:-4] + b"oops")
    assert open_dataset(path).episode(0).instruction == "task 0"
    with pytest.raises(ValueError, match="episode 1 is damaged"):
        open_dataset(path).skim(1)


@pytest.mark.parametrize(
    ("edit", "message"), [({"format_version": 99}, "Upgrade"), ({"fps": 11.0}, "checksum")]
)
def test_a_newer_or_edited_manifest_is_refused(tmp_path, edit, message):
    manifest = write(tmp_path / "data", [0]) / store.MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | edit))
    with pytest.raises(ValueError, match=message):
        open_dataset(manifest.parent)


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "does not exist"), (".", "not a dataset"), ("a.txt", "not a")]
)
def test_what_is_not_a_dataset_gets_one_error(tmp_path, name, message):
    (tmp_path / "a.txt").touch()
    with pytest.raises(ValueError, match=message):
        open_dataset(tmp_path / name)


def test_reading_a_store_loads_no_heavy_library(tmp_path):
    program = (
        "import sys, worldsim.data.collect, worldsim.data.formats as formats;"
        "formats.open_dataset(sys.argv[1]).episode(0);"
        "assert not {'torch', 'av', 'pyarrow.parquet'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, write(tmp_path / "data", [0])], check=True)


@pytest.mark.parametrize("name", [store.INDEX, store.EPISODES])
def test_a_power_cut_loses_only_what_was_not_yet_flushed(tmp_path, name):
    path = write(tmp_path / "data", [0])
    manifest, size = (path / store.MANIFEST).read_bytes(), (path / name).stat().st_size
    write(path, [1, 2], append=True)
    (path / store.MANIFEST).write_bytes(manifest)
    content = (path / name).read_bytes()
    (path / name).write_bytes(content[:size].ljust(len(content), b"\0"))
    assert_holds(path, [0])
    assert_holds(write(path, [3], append=True), [0, 3])
