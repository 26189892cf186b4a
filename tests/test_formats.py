"""What a release stored must open in every later one. Never remake the files in `stored/`."""

import json
import random
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import worldsim
from worldsim.data.formats import open_dataset
from worldsim.model.world import World
from worldsim.rewards.loading import load_learned
from worldsim.simulator import snapshots
from worldsim.storage.formats import FORMATS
from worldsim.words.network import Words

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module", params=sorted(folder.name for folder in STORED.glob("v*")))
def stored(request):
    return STORED / request.param


@pytest.fixture(scope="module")
def expected(stored):
    return dict(np.load(stored / "expected.npz"))


@pytest.fixture(scope="module")
def env(stored):
    how = {"steps": 2, "terminate_on_success": False, "device": "cpu"}
    return gym.make("worldsim/Imagined-v0", world=stored / "world", **how).unwrapped


def test_the_dataset_is_whole(stored, expected):
    dataset = open_dataset(stored / "dataset")
    episodes = [dataset.episode(index) for index in range(len(dataset))]
    np.testing.assert_array_equal([e.frames["pixels"] for e in episodes], expected["frames"])
    for name in ("actions", "states", "rewards"):
        np.testing.assert_array_equal([getattr(e, name) for e in episodes], expected[name])
    assert [e.instruction for e in episodes] == expected["instructions"].tolist()
    assert [e.success for e in episodes] == expected["successes"].tolist()


def test_the_world_and_its_reward_go_on_from_the_snapshot(stored, expected, env):
    observation, _ = env.restore((stored / "snapshot.bin").read_bytes())
    np.testing.assert_array_equal(observation["pixels"], expected["restored"])
    observation, reward, *_ = env.step(np.array([0.6, 0]))
    np.testing.assert_allclose(observation["pixels"].astype(int), expected["stepped"], atol=3)
    np.testing.assert_allclose(observation["agent_pos"], expected["state"], atol=1e-3)
    assert reward == pytest.approx(expected["reward"], abs=5e-4)


def test_so_do_its_words(stored, expected, env):
    env.restore((stored / "snapshot.bin").read_bytes())
    assert np.abs(env.say("go left")[0]["pixels"].astype(int) - expected["said"]).mean() < 0.5


def test_the_policy_acts_as_it_did(stored, expected, env):
    observation, _ = env.restore((stored / "snapshot.bin").read_bytes())
    action = worldsim.load_policy(stored / "policy").act(observation)
    np.testing.assert_allclose(action, expected["action"], atol=1e-3)


def test_each_current_version_has_a_fixture():
    kept = {
        (path.stem, json.loads(path.read_bytes())["format_version"])
        for path in STORED.rglob("*.json")
        if path.stem in FORMATS
    }
    for kind in ("dataset", "world", "reward", "words", "policy"):
        assert (kind, FORMATS[kind].version) in kept
    marks = {path.read_bytes().partition(b"\n")[0] for path in STORED.rglob("snapshot.bin")}
    assert b"worldsim snapshot %d" % snapshots.VERSION in marks


def weights(model):
    return {name: tensor.numpy() for name, tensor in model.state_dict().items()}


def dataset_content(folder):
    dataset = open_dataset(folder)
    return vars(dataset.info), [vars(dataset.episode(index)) for index in range(len(dataset))]


def world_content(folder):
    world = World.load(folder)
    scheduler = dict(world.sampler.new_scheduler().config)
    scheduler.pop("_use_default_values", None)
    return vars(world.view), weights(world.sampler.dynamics), vars(world.starts), scheduler


def network_content(load):
    return lambda folder: (vars((model := load(folder)).view), model.history, weights(model))


CONTENTS = {
    "dataset": dataset_content,
    "world": world_content,
    "world/reward": network_content(load_learned),
    "world/words": network_content(Words.load),
    "policy": network_content(lambda folder: worldsim.load_policy(folder).network),
}


@pytest.fixture(params=CONTENTS)
def copy(request, tmp_path):
    """A stored folder's copy, and the function that reads all that matters in it."""
    source, nested = STORED / "v1" / request.param, shutil.ignore_patterns("reward", "words")
    return shutil.copytree(source, tmp_path / source.name, ignore=nested), CONTENTS[request.param]


def test_a_newer_format_is_refused(copy):
    folder, read = copy
    manifest = folder / f"{folder.name}.json"
    manifest.write_text(json.dumps({"format_version": FORMATS[folder.name].version + 1}))
    with pytest.raises(ValueError, match=f"newer {folder.name} format.*Upgrade worldsim"):
        read(folder)


def test_so_is_a_newer_snapshot(env):
    with pytest.raises(ValueError, match=r"newer format \(12\).*Upgrade worldsim"):
        env.restore(b"worldsim snapshot 12\n" + bytes(200))


def damaged(good, rng):
    yield from (None, b"", good[: len(good) // 2], good[:-2], bytes(len(good)))
    digits = [at for at, byte in enumerate(good[:3000]) if byte in b"0123456789"] or [0]
    for at in [*rng.choices(range(len(good)), k=6), *rng.choices(digits, k=6)]:
        yield good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]


def test_damage_to_any_file_is_named_or_changes_nothing(copy):
    (folder, read), rng, refusals = copy, random.Random(0), 0
    whole = read(folder)
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        good = file.read_bytes()
        for content in damaged(good, rng):
            file.unlink() if content is None else file.write_bytes(content)
            try:
                found = read(folder)
            except ValueError as error:
                assert str(folder) in str(error) and "\n" not in str(error)
                refusals += 1
            else:
                np.testing.assert_equal(found, whole, file.name)
        file.write_bytes(good)
    assert refusals > 25


def test_line_endings_and_a_macs_litter_are_no_damage(copy):
    folder, read = copy
    whole = read(folder)
    for file in list(folder.rglob("*.json")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
        file.with_name(f"._{file.name}").write_bytes(bytes(40))
    np.testing.assert_equal(read(folder), whole)


def test_saving_into_a_folder_of_the_users_deletes_nothing(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    network = worldsim.load_policy("tabletop-bc").network
    network.save(tmp_path)
    assert (tmp_path / "thesis.tex").read_text() == "mine"
    torch.testing.assert_close(
        worldsim.load_policy(tmp_path).network.state_dict(), network.state_dict()
    )
