"""Every command that writes: stopped at each step of its writing, and on a full disk."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count

import av
import gymnasium as gym
import pytest
from PIL import Image

import worldsim
from test_formats import CONTENTS, STORED, dataset_content
from toy_tasks import Told
from worldsim.data.corpus import load_corpus
from worldsim.storage import atomic
from worldsim.storage.formats import read_manifest, write_manifest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
V1, CHANGES = STORED / "v1", {"open", "os.rename", "os.mkdir", "os.remove", "os.rmdir"}


class Errand(Told):
    """As the stored dataset's env."""

    def __init__(self):
        super().__init__({"go left": (-0.6, 0)})
        self.with_state = True
        self.observation_space = gym.spaces.Dict(
            {**self.observation_space, "agent_pos": gym.spaces.Box(0, 16, (2,))}
        )

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"is_success": self.age == self.steps and self.turn % 2 == 0}


gym.register("Errand-v0", Errand, disable_env_checker=True)

BRIEF = "--updates 2"
COMMANDS = {  # What each one replaces, and its words.
    "collect": ("dataset", "collect Errand-v0 --episodes 3"),
    "explore": ("dataset", "collect Errand-v0 --explore thompson --frames 9"),
    "export": ("export", "export {data}"),
    "inspect": ("sheet.png", "inspect {data}"),
    "train": ("world", f"train {{data}} --preset tiny {BRIEF}"),
    "reward": ("world", f"reward {{data}} --vision keypoints {BRIEF}"),
    "words": ("world", f"words {{data}} --vision keypoints {BRIEF}"),
    "bc": ("policy", f"bc {{data}} --init {{policy}} {BRIEF}"),
    "rl": ("policy", f"rl {{policy}} --env Errand-v0 {BRIEF}"),
    "label": ("dataset", f"label {{data}} --with {{data}} {BRIEF}"),
    "subgoals": ("policy", f"subgoals {{data}} --world {{world}} {BRIEF}"),
    "hindsight": ("dataset", f"hindsight {{world}} --with {{data}} --episodes 2 {BRIEF}"),
    "rounds": (
        "rounds",
        "rounds {data} --world {world} --env Errand-v0 --policy {policy} --rounds 1 --rollouts 4 "
        "--minutes 0.01",
    ),
    "rollout": ("clip.mp4", "rollout --world {world} --episodes 1"),
    "audit": ("report", "audit {world} --data {data} --steps 1"),
    "credentials": ("credentials", "credentials"),
}


def opens(kind, path):
    if kind in ("dataset", "export"):
        dataset_content(path)
    elif kind in CONTENTS:
        for part in (name for name in CONTENTS if name.startswith(kind)):
            if (
                folder := path.parent / part.replace(kind, path.name, 1)
            ) == path or folder.exists():
                CONTENTS[part](folder)
    elif kind == "sheet.png":
        Image.open(path).load()
    elif kind == "clip.mp4":
        with av.open(path) as video:
            assert list(video.decode(video=0))
    elif kind == "credentials":
        assert (path / "token").read_text() == (path / "client" / "token").read_text()
    else:
        read_manifest(path, kind)
        for stage in path.glob("round-*/policy"):
            worldsim.load_policy(stage)


def prepare(name, folder, cli):
    """Earlier output with a file of the user's in it, and the command that replaces it."""
    kind, line = COMMANDS[name]
    out = folder / f"déjà vu [1] {kind}"
    words = [
        w.format(data=V1 / "dataset", world=V1 / "world", policy=V1 / "policy")
        for w in line.split()
    ]
    option = {"inspect": "--sheet", "reward": "--world", "words": "--world"}.get(name, "--out")
    words += [option, out, "--overwrite"]
    if (V1 / kind).exists():
        shutil.copytree(V1 / kind, out)
    elif kind in ("rounds", "report"):
        write_manifest(out, kind, {})
    else:
        cli(*words)
    if out.is_dir():
        (out / "my notes.txt").write_text("mine")
    return kind, out, words


def listing(path):
    files = [path] if path.is_file() else path.rglob("[!.]*")
    seen = (file for file in files if file.is_file() and ".unfinished" not in str(file))
    return {file: (file.stat().st_ino, file.stat().st_size) for file in seen}


_watchers = []


def _on_event(event, _):
    if event in CHANGES and _watchers and threading.current_thread() is threading.main_thread():
        watcher = _watchers.pop()  # It opens files itself.
        try:
            watcher()
        finally:
            _watchers.append(watcher)


sys.addaudithook(_on_event)


@contextmanager
def before_each_change(watcher):
    """What it sees on disk is what `kill -9` would leave at that moment."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_the_output_is_whole_at_every_moment(name, cli, tmp_path):
    kind, out, words = prepare(name, tmp_path, cli)
    states, faults = [listing(out)], []

    def check():
        if (state := listing(out)) == states[-1]:
            return
        states.append(state)
        try:
            opens(kind, out)
        except Exception as error:
            faults.append(error)

    with before_each_change(check):
        cli(*words)
    assert len(states) > 1 and not faults
    assert out.is_file() or (out / "my notes.txt").read_text() == "mine"
    assert not list(tmp_path.rglob(".*"))


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk]).returncode:
        pytest.skip("needs the right to mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_disk_gets_one_message_and_loses_nothing(name, cli, refused, small_disk):
    kind, out, words = prepare(name, small_disk, cli)
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(2**22))
    before = listing(out)
    message = refused(*words)
    assert "The disk is full" in message and str(out) in message
    assert listing(out) == before and not list(small_disk.rglob(".*"))
    opens(kind, out)


def write(folder, text):
    with atomic.atomic_folder(folder, ["a", "b"]) as staged:
        for name in "ab":
            (staged / name).write_text(text)


def write_until_killed(folder, changes, can_exchange):
    numbers = count()
    if not can_exchange:
        atomic._exchanged = lambda *_: False
    with before_each_change(lambda: next(numbers) == changes and os.kill(os.getpid(), 9)):
        write(folder, "new")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("can_exchange", [True, False])
def test_the_next_writer_puts_right_what_a_killed_one_left(tmp_path, can_exchange):
    for changes in count():
        write(folder := tmp_path / str(changes) / "folder", "old")
        (folder / "notes").write_text("mine")
        arguments = folder, changes, can_exchange
        process = multiprocessing.get_context("fork").Process(
            None, write_until_killed, args=arguments
        )
        process.start()
        process.join()
        assert folder.exists() or not can_exchange
        with pytest.raises(ZeroDivisionError), atomic.atomic_folder(folder, ["a", "b"]):
            raise ZeroDivisionError
        found = {file.name: file.read_text() for file in folder.iterdir()}
        assert found.pop("notes") == "mine" and found["a"] == found["b"]
        assert list(folder.parent.iterdir()) == [folder]
        if not process.exitcode:
            break
    assert changes > 8 and found["a"] == "new"


def test_two_commands_cannot_share_an_output(refused, tmp_path):
    with atomic.exclusive(tmp_path / "policy", "command"):
        assert "Another writer" in refused("bc", V1 / "dataset", "--out", tmp_path / "policy")


def test_a_place_that_cannot_be_written_is_refused_before_any_work(refused, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert "file/policy" in refused("bc", "no such data", "--out", tmp_path / "file" / "policy")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert "you are in it" in refused("bc", "no such data", "--out", ".")


def test_a_tilde_that_the_shell_left_is_home(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cli("export", V1 / "dataset", "--out=~/exported")
    assert (tmp_path / "exported" / "meta").is_dir()


def test_learning_keeps_half_its_time_however_long_reading_took(cli, tmp_path, monkeypatch):
    def slowly(*arguments, **options):
        time.sleep(2)
        return load_corpus(*arguments, **options)

    monkeypatch.setattr("worldsim.cli.labelled.load_corpus", slowly)
    words = "bc", V1 / "dataset", "--init", V1 / "policy", "--out", tmp_path / "policy"
    assert cli(*words, "--minutes", 0.05, "--updates", 5, "--json")["updates"] == 5
