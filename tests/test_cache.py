import errno
import gc
import os
import shutil
import subprocess
import sys
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

from test_corpus import write, write_robot
from worldsim.data import cache
from worldsim.data.corpus import load_corpus
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.store import EPISODES, FORMAT, Store, StoreWriter

SHAPES = {"values": ((1000,), np.uint8)}
# Builds an entry and then holds it, waiting for a line of input at each stage.
OTHER_PROCESS = """
import numpy as np
from worldsim.data.cache import cached

def fill(write):
    write("values", 0, np.full(500, 7))
    input("building\\n")
    write("values", 500, np.full(500, 7))

entry = cached("shared", {"values": ((1000,), np.uint8)}, fill)
input("holding\\n")
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLDSIM_CACHE", str(tmp_path / "cache"))
    return cache.cache_folder()


@pytest.fixture
def reads(monkeypatch):
    """The name of the dataset that each decoded episode came from."""
    names, episode = [], Store.episode

    def counted(self, *args):
        names.append(self.path.name)
        return episode(self, *args)

    monkeypatch.setattr(Store, "episode", counted)
    return names


@pytest.fixture
def other_process():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OTHER_PROCESS], text=True, **pipes) as process:
        assert process.stdout.readline() == "building\n"
        yield process
        process.kill()


def entry(name, value=1):
    return cache.cached(name, SHAPES, lambda write: write("values", 0, np.full(1000, value)))


def keys(root):
    return {path.parent.name for path in root.glob("*/values.npy")}


def test_each_dataset_is_decoded_once_whatever_it_is_mixed_with(tmp_path, reads):
    a, b = write(tmp_path / "a", 2), write(tmp_path / "b")
    first, both, swapped, again = (load_corpus(paths) for paths in ([a], [a, b], [b, a], [a]))
    assert reads == ["a", "a", "b"]
    assert (again.view, again.tracks) == (first.view, first.tracks)
    np.testing.assert_array_equal(both.frames[:82], first.frames)
    np.testing.assert_array_equal(swapped.actions[41:], first.actions)


def test_another_size_or_rate_is_another_entry(tmp_path):
    data = write(tmp_path / "data")
    found = [load_corpus([data], **how).frames for how in ({}, {"size": 20}, {"fps": 10})]
    assert [(frames.shape[2], frames[1, 0, 0, 0]) for frames in found] == [
        (16, 1),
        (40, 1),
        (16, 3),
    ]


def test_a_replaced_source_is_noticed(tmp_path):
    data = write_robot(tmp_path / "data", {"top": (8, 8)}, np.zeros((40, 1), np.float32))
    assert load_corpus([data]).actions[0] == 0
    shutil.rmtree(data)
    write_robot(data, {"top": (8, 8)}, np.ones((40, 1), np.float32))
    assert load_corpus([data]).actions[0] == 1


def test_an_edit_that_keeps_size_and_date_is_noticed(tmp_path):
    data = write(tmp_path / "data")
    load_corpus([data])
    file, before = data / EPISODES, (data / EPISODES).stat()
    file.write_bytes(file.read_bytes()[::-1])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ValueError, match="damaged"):
        load_corpus([data])


def test_flags_beside_a_single_file_are_noticed(tmp_path):
    data = tmp_path / "episode_0.npz"
    np.savez(data, frames=np.zeros((5, 32, 32, 3), np.uint8), actions=np.ones((4, 2)))
    assert load_corpus([data]).tracks[0].success is None
    (tmp_path / "Success.csv").write_text("episode,success\n0,no\n")
    assert load_corpus([data]).tracks[0].success is False


def test_linked_folders_are_watched_and_hidden_ones_are_not(tmp_path, reads):
    data = write(tmp_path / "data")
    for folder in (tmp_path / "videos", data / ".git"):
        folder.mkdir()
    (data / "videos").symlink_to(tmp_path / "videos")
    (data / "loop").symlink_to(data)
    (data / "broken").symlink_to(tmp_path / "nothing")
    counts = []
    for new in (data / "notes", data / ".git/index", tmp_path / "videos/0.mp4"):
        new.touch()
        load_corpus([data])
        counts.append(len(reads))
    assert counts == [1, 1, 2]


@pytest.mark.parametrize("largest_private", [0, 2**30])
def test_torch_takes_the_frames_and_a_write_does_not_last(tmp_path, monkeypatch, largest_private):
    monkeypatch.setattr(cache, "LARGEST_PRIVATE_MAP", largest_private)
    data = write(tmp_path / "data")
    with warnings.catch_warnings(action="error"):
        frames = torch.from_numpy(load_corpus([data]).frames)
    frames[7] = 0
    assert load_corpus([data]).frames[7, 0, 0, 0] == 7


def test_memory_does_not_grow_with_the_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    labels = np.zeros((101, 50), np.float32)
    episode = Episode({"top": np.zeros((101, 32, 32, 3), np.uint8)}, labels[1:], labels)
    peaks = []
    for episodes in (4, 40):
        data = tmp_path / str(episodes)
        with StoreWriter(data, DatasetInfo(FORMAT, {"top": (32, 32)}, 10, 50, 50)) as writer:
            for _ in range(episodes):
                writer.add(episode)
        tracemalloc.start()
        assert len(load_corpus([data, data]).frames) == 202 * episodes
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("name", ["values.npy", "cache.json"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 20)])
def test_a_damaged_entry_is_rebuilt(root, name, harm):
    harm(root / entry("a").key / name)
    assert (entry("a", 2).arrays["values"] == 2).all()


def test_the_least_recently_used_entry_goes_first(root, monkeypatch):
    monkeypatch.setenv("WORLDSIM_CACHE_GB", "2.5e-6")
    older, newer = entry("older").key, entry("newer").key
    for age, key in enumerate((older, newer)):
        os.utime(root / key / "used", (age, age))
    entry("older")
    (root / "not ours").mkdir()
    assert {older, entry("third").key} == keys(root)
    assert (root / "not ours").is_dir()


def test_an_entry_stays_while_any_view_of_it_lives(root, monkeypatch):
    monkeypatch.setenv("WORLDSIM_CACHE_GB", "0")
    first = entry("first")
    key, view = first.key, torch.from_numpy(first.arrays["values"][10:])
    del first
    gc.collect()
    assert {key, entry("second").key} == keys(root)
    del view
    assert {entry("third").key} == keys(root)


def test_a_second_process_waits_for_the_first_and_never_evicts_it(root, monkeypatch, other_process):
    monkeypatch.setenv("WORLDSIM_CACHE_GB", "0")
    entry("while it builds")
    print(file=other_process.stdin, flush=True)
    assert (entry("shared").arrays["values"] == 7).all()
    assert other_process.stdout.readline() == "holding\n"
    entry("while it holds")
    assert len(keys(root)) == 2


@pytest.mark.parametrize("name", ["shared", "another"])
def test_a_killed_build_is_neither_used_nor_kept(root, other_process, name):
    other_process.kill()
    other_process.wait()
    made = entry(name)
    assert (made.arrays["values"] == 1).all()
    assert keys(root) == {made.key}


def test_a_disk_without_room_is_refused_before_anything_is_evicted(root):
    kept = entry("kept").key
    with pytest.raises(ValueError, match=r"needs 1e\+09 GB .* WORLDSIM_CACHE"):
        cache.cached("vast", {"values": ((10**18,), np.uint8)}, print)
    assert keys(root) == {kept}


def test_a_disk_that_fills_up_leaves_nothing_behind(root):
    def fill(write):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(ValueError, match=r"is full\. Free some space"):
        cache.cached("a", SHAPES, fill)
    assert not keys(root)


@pytest.mark.parametrize("name", ["WORLDSIM_CACHE", "WORLDSIM_CACHE_GB"])
def test_a_bad_setting_is_named(monkeypatch, name):
    monkeypatch.setenv(name, __file__)
    with pytest.raises(ValueError, match=name):
        entry("a")
