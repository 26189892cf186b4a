"""What users may count on from the world in the package."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

from conftest import TABLETOP
from worldsim.audit.metrics import psnr
from worldsim.model.context import stacked
from worldsim.model.layers import to_picture
from worldsim.model.runners import onnx_runner
from worldsim.model.world import World
from worldsim.tabletop import PlayActor
from worldsim.tabletop.scoring import block_positions, intact

COUNT = 16


def imagined(count=COUNT):
    return gym.make_vec(
        "worldsim:worldsim/Imagined-v0",
        count,
        device="cpu",
        terminate_on_success=False,
        max_episode_steps=500,
    )


@pytest.fixture(scope="module")
def world():
    torch.set_num_threads(2)  # So that its episodes are spread over threads.
    envs = imagined()
    torch.set_num_threads(1)
    return envs


def both(world, make_actor, steps):
    """The imagined, true and first frames, after the same actions from the same starts."""
    firsts, lasts, actions = [], [], []
    truth = gym.make(TABLETOP, terminate_on_success=False)
    world.reset(seed=0)
    for seed in range(COUNT):
        firsts.append(truth.reset(seed=seed)[0]["pixels"])
        world.reset(options={"pixels": firsts[-1], "reset_mask": np.arange(COUNT) == seed})
        act = make_actor(truth)
        for _ in range(steps):
            actions.append(act())
            observation = truth.step(actions[-1])[0]
        lasts.append(observation["pixels"])
    for action in np.reshape(actions, (COUNT, steps, 2)).swapaxes(0, 1):
        frames = world.step(action)[0]["pixels"]
    return frames, np.stack(lasts), np.stack(firsts)


def test_it_has_the_true_spaces(world):
    truth = gym.make(TABLETOP)
    assert world.single_observation_space == truth.observation_space
    assert world.single_action_space == truth.action_space


def test_it_follows_true_physics_under_hard_play(world):
    def playing(truth):
        actor = PlayActor(truth)
        actor.reset()
        return lambda: 3 * actor.act(None)

    guessed, true, first = both(world, playing, 8)
    assert psnr(guessed, true) > psnr(first, true) + 6
    assert np.mean([intact(frame) for frame in guessed]) > 0.9


def test_walls_hold(world):
    def ramming(truth):
        scene = truth.unwrapped.scene
        way = min((block - scene.pusher for block in scene.blocks), key=abs)
        return lambda: np.array([way.real, way.imag], np.float32) / abs(way)

    guessed, _, _ = both(world, ramming, 40)
    assert all(intact(frame) for frame in guessed)
    places = np.array([block_positions(frame) for frame in guessed]).view(float)
    assert 2 < places.min() < 6 and 58 < places.max() < 62


def test_zero_actions_leave_the_scene_still():
    for count, steps in ((2, 500), (64, 5)):
        world = imagined(count)
        first = world.reset(seed=5)[0]["pixels"]
        for _ in range(steps):
            last = world.step(np.zeros((count, 2)))[0]["pixels"]
        np.testing.assert_array_equal(first, last)


def test_frames_owe_nothing_to_the_rest_of_the_batch(world):
    actions = np.random.default_rng(0).uniform(-1, 1, (12, COUNT, 2)).repeat(5, 0)
    alone = imagined(1)
    world.reset(seed=0)
    alone.reset(seed=3)
    for action in actions:
        among, apart = world.step(action), alone.step(action[3:4])
        np.testing.assert_array_equal(among[0]["pixels"][3], apart[0]["pixels"][0])
        assert among[1][3] == apart[1][0]


def test_moving_things_round_alike_alone_and_in_a_batch(world):
    """Frames hide nearly all rounding, so comparing those would seldom catch it."""
    torch.manual_seed(0)
    model = World.load("tabletop").sampler.dynamics
    survey = onnx_runner(model).survey
    for seed in range(0, 3 * COUNT, COUNT):
        frames = torch.tensor(world.reset(seed=seed)[0]["pixels"])
        recent = to_picture(stacked(torch.stack([frames, frames], 1)))
        inputs = recent + 0.05 * torch.randn_like(recent), torch.randn(COUNT, model.controls)
        alone = [survey(*(part[[row]] for part in inputs))[-1] for row in range(COUNT)]
        assert torch.equal(survey(*inputs)[-1], torch.cat(alone))


def test_many_threads_may_be_the_first_to_need_the_scheduler():
    program = """
from concurrent.futures import ThreadPoolExecutor
from worldsim.model.world import World
sampler = World.load("tabletop").sampler
print(len(list(ThreadPoolExecutor(8).map(lambda _: sampler.new_scheduler(), range(8)))))
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"8"]


def test_a_server_steps_without_importing_the_compiler():
    program = """
import sys
from worldsim.cli.arguments import build_parser
from worldsim.cli.serving import load_engines
from worldsim_client.backend import Start
import numpy as np
engine = load_engines(build_parser().parse_args(["serve", "tabletop"]))["tabletop"]
slots = engine.open(1)
engine.reset(slots, [Start(0)])
engine.step(slots, np.ones((1, 2), np.float32))
print("torch._dynamo" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False"]
