"""The GPU path. Run these wherever there is a GPU; elsewhere they skip.

Most other tests use the GPU too, since it is the default where there is one.
"""

import gymnasium as gym
import numpy as np
import pytest
import torch

from toy_envs import Dot, places, record
from worldsim.audit.metrics import psnr
from worldsim.model.train import TrainOptions, train_world
from worldsim.tabletop import scoring

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
IMAGINED = "worldsim:worldsim/Imagined-v0"


def roll(device, count, length=3, **kwargs):
    envs = gym.make_vec(IMAGINED, count, device=device, terminate_on_success=False, **kwargs)
    first = envs.reset(seed=0)[0]["pixels"]
    for step in range(length):
        observations, rewards, *_ = envs.step(np.tile([0.8, 0.3 * step - 0.3], (count, 1)))
    envs.close()
    return first, observations["pixels"], rewards


@pytest.mark.parametrize("sampling", [{}, {"steps": 3, "guidance": 1.2}])
def test_graphs_on_the_gpu_agree_with_the_cpu(sampling):
    first, cpu, cpu_rewards = roll("cpu", 13, **sampling)
    _, gpu, gpu_rewards = roll("cuda", 13, **sampling)
    assert psnr(gpu, cpu) > psnr(first, cpu) + 15
    assert np.median(np.abs(gpu_rewards - cpu_rewards)) < 0.02


@pytest.mark.parametrize("count", [70, 1100])
def test_other_episodes_change_a_frame_by_rounding_at_most(count):
    alone, together = roll("cuda", 2, length=1)[1], roll("cuda", count, length=1)[1]
    assert psnr(alone, together[:2]) > 50


@pytest.mark.parametrize(("source", "target"), [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_a_snapshot_goes_on_across_devices(source, target):
    one, other = (gym.make(IMAGINED, device=device).unwrapped for device in (source, target))
    one.reset(seed=3)
    before = one.step(np.ones(2))[0]["pixels"]
    np.testing.assert_array_equal(other.restore(one.snapshot())[0]["pixels"], before)
    ours, theirs = (env.step(-np.ones(2))[0]["pixels"] for env in (one, other))
    assert psnr(ours, theirs) > psnr(ours, before) + 15


def test_training_in_graphs_learns(demonstrations, tmp_path):
    options = TrainOptions(minutes=2, updates=600, preset="tiny", device="cuda")
    world = train_world([demonstrations], tmp_path / "world", options)
    assert world.training.energy_scores["1"] < 0.8


def test_a_world_from_the_gpu_runs_on_a_cpu(tmp_path):
    data = record(Dot(with_state=True), tmp_path / "data", 60)
    train_world([data], tmp_path / "world", TrainOptions(updates=400, device="cuda"))
    envs = gym.make_vec(IMAGINED, 8, world=tmp_path / "world", steps=1, device="cpu")
    before, after = envs.reset(seed=0)[0], envs.step(np.tile([0.8, -0.5], (8, 1)))[0]
    assert np.abs(places(after["pixels"]) - places(before["pixels"]) - [1.6, -1]).mean() < 0.3


def test_a_command_on_the_gpu_ends_where_it_does_on_the_cpu():
    ends = []
    for device in ("cpu", "cuda"):
        envs = gym.make_vec(IMAGINED, 13, device=device, action_mode="language")
        envs.reset(seed=0)
        frames = envs.step(["push the red moon to the center"] * 13)[0]["pixels"]
        ends.append([scoring.block_positions(frame)[0] for frame in frames])
    assert np.median(np.abs(np.subtract(*ends))) < 1.5
