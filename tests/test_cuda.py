"""The GPU path. Run these wherever there is a GPU; elsewhere they skip."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from worldsim.audit.metrics import psnr
from worldsim.model.train import TrainOptions, train_world

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def roll(device, count, steps=3, **kwargs):
    envs = gym.make_vec(
        "worldsim:worldsim/Imagined-v0", count, device=device, terminate_on_success=False, **kwargs
    )
    first = envs.reset(seed=0)[0]["pixels"]
    for step in range(steps):
        observations, rewards, *_ = envs.step(np.tile([0.8, 0.3 * step - 0.3], (count, 1)))
    envs.close()
    return first, observations["pixels"], rewards


@pytest.mark.parametrize("sampling", [{}, {"steps": 3, "guidance": 1.2}])
def test_graphs_on_the_gpu_agree_with_the_cpu(sampling):
    first, cpu, cpu_rewards = roll("cpu", 13, **sampling)
    _, gpu, gpu_rewards = roll("cuda", 13, **sampling)
    assert psnr(gpu, cpu) > psnr(first, cpu) + 15
    assert np.median(np.abs(gpu_rewards - cpu_rewards)) < 0.02


def test_other_episodes_change_a_frame_by_rounding_at_most():
    alone, together = roll("cuda", 2, steps=1)[1], roll("cuda", 70, steps=1)[1]
    assert psnr(alone, together[:2]) > 50


def test_training_in_graphs_learns(demonstrations, tmp_path):
    options = TrainOptions(minutes=2, updates=600, preset="tiny", device="cuda")
    world = train_world([demonstrations], tmp_path / "world", options)
    assert world.training.energy_scores["1"] < 0.8
