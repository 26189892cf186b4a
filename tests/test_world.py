"""A world trained on a small env: what it learns, how it samples, and how it is stored."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch

from toy_envs import Dot, places, record
from worldsim.data.corpus import load_corpus, window_rows
from worldsim.model.dynamics import Dynamics
from worldsim.model.noise import gaussian
from worldsim.model.runners import onnx_runner
from worldsim.model.sampler import Sampling
from worldsim.model.train import TrainOptions, train_world
from worldsim.model.transitions import Recordings
from worldsim.model.world import World

pytestmark = pytest.mark.slow

SHAPE = (14, 20)  # Not square, and not a multiple of the networks' stride.


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return record(Dot(SHAPE, with_state=True), tmp_path_factory.mktemp("dot") / "data", 150)


@pytest.fixture(scope="module")
def world(data):
    options = TrainOptions(minutes=10, updates=400, preset="tiny", device="cpu")
    train_world([data], data.parent / "world", options)
    return data.parent / "world"


def imagine(world, action, count=8, seed=0, **kwargs):
    envs = gym.make_vec("worldsim:worldsim/Imagined-v0", count, world=world, device="cpu", **kwargs)
    before = envs.reset(seed=seed)[0]
    return before, envs.step(np.tile(action, (count, 1)))[0]


def test_it_has_the_true_spaces(world):
    env, truth = gym.make("worldsim:worldsim/Imagined-v0", world=world), Dot(SHAPE, with_state=True)
    assert env.action_space == truth.action_space
    assert all(
        env.observation_space[key] == space for key, space in truth.observation_space.items()
    )


@pytest.mark.parametrize("steps", [1, 3, 10])
def test_pixels_and_state_follow_the_action(world, steps):
    before, after = imagine(world, [0.8, -0.5], steps=steps)
    assert np.abs(places(after["pixels"]) - places(before["pixels"]) - [1.6, -1]).mean() < 0.35
    assert np.abs(after["agent_pos"] - before["agent_pos"] - [1.6, -1]).mean() < 0.2


def test_guidance_scales_the_effect_of_the_action(world):
    def moved(guidance):
        before, after = imagine(world, [0.8, 0], guidance=guidance, steps=1)
        return (places(after["pixels"]) - places(before["pixels"]))[:, 0].mean()

    assert moved(0) + 0.4 < moved(0.5) < moved(1) - 0.2


def test_noise_is_standard_normal_and_independent():
    noise = gaussian(torch.arange(4), torch.arange(4096).view(1, 64, 64).expand(4, -1, -1))
    assert abs(noise.mean()) < 0.02 and abs(noise.std() - 1) < 0.02
    assert (torch.corrcoef(noise.reshape(12, -1)) - torch.eye(12)).abs().max() < 0.06


def test_onnx_runtime_agrees_with_torch(world, data):
    loaded, corpus = World.load(world), load_corpus([data])
    rows = torch.from_numpy(window_rows(corpus.tracks)[:24])
    inputs = Recordings(corpus, torch.device("cpu")).context(rows), rows, Sampling(3, 1.5)
    reference, fast = (
        loaded.sampler(*inputs),
        loaded.sampler(*inputs, onnx_runner(loaded.sampler.dynamics)),
    )
    assert (reference.frames.int() - fast.frames.int()).abs().max() <= 1
    torch.testing.assert_close(reference.states, fast.states, atol=1e-3, rtol=0)


@pytest.mark.parametrize("video", [False, True])
def test_the_networks_round_a_row_alike_alone_and_in_a_batch(world, video):
    """Frames hide nearly all rounding, so comparing those would seldom catch it."""
    torch.manual_seed(0)
    config = World.load(world).sampler.dynamics.config
    model = Dynamics.from_config(config, things=0, patch=4 if video else 2).eval()
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.05)
    runner, control = onnx_runner(model), torch.randn(5, model.controls)
    recent, history, place, noisy = (
        torch.randn(5, channels, 16, 24) for channels in (6, 12, model.place.shape[2], 3)
    )
    calls = {
        runner.survey: (recent, control),
        runner.denoiser: (history, place, control, noisy, torch.rand(5, 1)),
    }
    for network, inputs in calls.items():
        together, alone = network(*inputs), network(*(part[2:3] for part in inputs))
        assert all(torch.equal(a[2:3], b) for a, b in zip(together, alone, strict=True))


def test_training_on_keeps_the_same_episodes_held_out(world, data, cli, tmp_path):
    cli(
        "train",
        data,
        "--init",
        world,
        "--out",
        tmp_path / "more",
        "--updates",
        1,
        "--minutes",
        0.05,
    )
    assert World.load(tmp_path / "more").seen == World.load(world).seen
    assert not any(str(world) in path.read_text() for path in (tmp_path / "more").rglob("*.json"))


@pytest.mark.parametrize(
    "name",
    [
        "world.json",
        "starts.npz",
        "dynamics/config.json",
        "dynamics/diffusion_pytorch_model.safetensors",
    ],
)
def test_a_cut_file_is_named(world, tmp_path, name):
    path = shutil.copytree(world, tmp_path / "world") / name
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match=f"Cannot read .*{name.split('/')[0]}"):
        World.load(tmp_path / "world")


def test_a_newer_format_is_refused(world, tmp_path):
    path = shutil.copytree(world, tmp_path / "world") / "world.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        World.load(path.parent)


def test_rl_refuses_a_world_with_no_reward(world, refused, tmp_path):
    assert "no reward" in refused("rl", "tabletop-bc", "--world", world, "--out", tmp_path / "rl")
