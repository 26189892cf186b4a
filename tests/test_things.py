"""Finding things in a dataset, and reading their places from the pixels."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from conftest import TABLETOP
from worldsim.model.layers import to_picture
from worldsim.model.things.discovery import discover
from worldsim.model.things.glimpses import centres, take
from worldsim.model.things.networks import Things
from worldsim.tabletop import PlayActor


@pytest.fixture(scope="module")
def play():
    """Pairs of frames, many with things touching, and the true places in the first of each."""
    env = gym.make(TABLETOP, terminate_on_success=False)
    actor, pairs, places, actions = PlayActor(env), [], [], []
    for seed in range(60):
        frames = [env.reset(seed=seed)[0]["pixels"]]
        actor.reset()
        for _ in range(1 + seed % 12):
            scene, action = env.unwrapped.scene, actor.act(None)
            frames.append(env.step(action)[0]["pixels"])
        actions.append(action)
        pairs.append(frames[-2:])
        places.append([*scene.blocks, scene.pusher])
    frames = [to_picture(torch.tensor(np.stack(each))) for each in zip(*pairs, strict=True)]
    return frames, torch.tensor(np.stack(actions)), places


def found_in(pictures, following, actions):
    usual = pictures.median(0, keepdim=True).values
    return discover(pictures, following, usual, actions), usual


@pytest.mark.parametrize("scenery", ["plain", "patterned", "other colours"])
def test_things_are_placed_to_a_twentieth_of_a_pixel(play, scenery):
    frames, actions, places = play
    if scenery == "patterned":
        empty = frames[0].median(0, keepdim=True).values
        stripes = 0.2 * torch.arange(64.0).sin()
        frames = [torch.where((f == empty).all(1, keepdim=True), f + stripes, f) for f in frames]
    if scenery == "other colours":
        frames = [-0.8 * f.flip(1) for f in frames]
    found, usual = found_in(*frames, actions)
    assert len(found.looks) == 5
    glimpses, middles = take(frames[0], usual, found.looks, found.shading, found.glimpse)
    read = torch.view_as_complex(middles + centres(glimpses) + 0.5).numpy()
    errors = np.abs(read[:, :, None] - np.array(places)[:, None]).min(2)
    assert np.median(errors) < (0.15 if scenery == "patterned" else 0.05)
    assert errors.max() < 0.6


def test_lookalikes_and_moving_cameras_are_left_to_the_denoiser(play):
    frames, actions, _ = play
    twins = [torch.cat([f, f.roll(1, 0)], 3) for f in frames]
    assert not found_in(*twins, actions)[0].glimpse
    flicker = [f + 0.3 * torch.rand(len(f), 1, 1, 1) for f in frames]
    assert not found_in(*flicker, actions)[0].glimpse


def test_so_is_motion_that_the_actions_do_not_cause(play):
    frames, actions, _ = play
    assert not found_in(*frames, actions.roll(1, 0))[0].glimpse


def test_running_into_walls_is_not_such_motion():
    env, pairs, actions = gym.make(TABLETOP, terminate_on_success=False), [], []
    for seed in range(90):
        action = np.random.default_rng(seed).uniform(-1, 1, 2).astype(np.float32)
        env.reset(seed=seed)
        pairs.append([env.step(action)[0]["pixels"] for _ in range(2 + seed % 20)][-2:])
        actions.append(action)
    frames = [to_picture(torch.tensor(np.stack(each))) for each in zip(*pairs, strict=True)]
    assert len(found_in(*frames, torch.tensor(np.stack(actions)))[0].looks) == 5


def test_the_ground_is_not_taken_for_a_thing_where_one_usually_stands(play):
    frames, actions, _ = play
    usual = found_in(*frames, actions)[1].clone()
    usual[..., 30:36, 30:36] = 1
    assert not discover(*frames, usual, actions).glimpse


def test_a_thing_that_the_state_places_is_held_to_it_even_out_of_sight():
    torch.manual_seed(0)
    things, control = Things((32, 32), 2, 9, 5, range(1, 3), 8), torch.rand(200, 5)
    control[:2, 1:3] = torch.tensor([[0.5, 1.3], [-1, 0.5]])  # Half out of view, and all out.
    places = torch.stack([torch.rand(200, 2) + 4, 10 + 16.4 * control[:, 1:3]], 1)
    steps = torch.arange(32.0)
    x, y = ((2.5 - (steps - place[..., None]).abs()).clamp(0, 1) for place in places.unbind(2))
    things.looks.copy_(torch.eye(3)[:2])
    pictures = torch.einsum("nty,ntx,tc->ncyx", y, x, things.looks)

    things.fit_tether(pictures, control)
    assert (things.pull[:, 0] > 0).tolist() == [False, True]
    glimpses, middles = things.take(pictures[:2], control[:2])
    torch.testing.assert_close(middles + centres(glimpses), places[:2], atol=0.1, rtol=0)
    torch.testing.assert_close(glimpses.sum((2, 3)), torch.full((2, 2), 16.0), atol=0.5, rtol=0)
