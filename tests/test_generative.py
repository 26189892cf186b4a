"""Where the future is uncertain, the world must sample it, not average it."""

import gymnasium as gym
import numpy as np
import pytest

from toy_envs import Coin, Glide, places, record
from worldsim.model.train import TrainOptions, train_world

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coin")
    options = TrainOptions(updates=900, preset="tiny", device="cpu")
    train_world([record(Coin(), folder / "data", 800)], folder / "world", options)
    return folder / "world"


def two_steps(world, **kwargs):
    envs = gym.make_vec("worldsim:worldsim/Imagined-v0", 300, world=world, **kwargs)
    envs.reset(seed=0)
    return [envs.step(np.zeros((300, 2)))[0]["pixels"] for _ in range(2)]


def test_samples_are_sharp_in_proportion_and_keep_their_way(world):
    first, second = two_steps(world)
    moves, later = (places(frames)[:, 0] - 8 for frames in (first, second))
    assert np.mean(np.abs(np.abs(moves) - 3) < 0.75) > 0.85
    assert np.median(first[..., 0].max((1, 2))) > 220
    assert np.mean(moves > 0) == pytest.approx(Coin.RIGHT, abs=0.1)
    assert np.mean(later * np.sign(moves) > np.abs(moves) + 1.5) > 0.9


def test_one_step_is_a_regressor_and_fails_that(world):
    first, _ = two_steps(world, steps=1)
    assert np.mean(places(first)[:, 0] > 8) != pytest.approx(Coin.RIGHT, abs=0.1)


def test_each_episode_draws_noise_from_its_own_seed(world):
    def frames(count, seed):
        envs = gym.make_vec("worldsim:worldsim/Imagined-v0", count, world=world, steps=4)
        envs.reset(seed=seed, options=Coin().reset(seed=0)[0])
        return envs.step(np.zeros((count, 2)))[0]["pixels"]

    together = frames(5, seed=0)
    np.testing.assert_array_equal(frames(1, seed=3)[0], together[3])
    assert (together[0] != together[1]).any()


def test_four_past_frames_beat_one(tmp_path):
    options = TrainOptions(updates=400, preset="tiny", device="cpu", seed=1)
    train_world([record(Glide(), tmp_path / "data", 400)], tmp_path / "world", options)
    truth = Glide()
    env = gym.make("worldsim:worldsim/Imagined-v0", world=tmp_path / "world", steps=1)
    errors = {1: [], 4: []}
    for seed in range(10**6, 10**6 + 30):
        clip = [truth.reset(seed=seed)[0], *(truth.step(None)[0] for _ in range(4))]
        clip = np.stack([observation["pixels"] for observation in clip])
        for count, found in errors.items():
            env.reset(options={"pixels": clip[4 - count : 4]})
            found.append(np.abs(places(env.step(np.zeros(2))[0]["pixels"]) - places(clip[4])))
    assert np.mean(errors[4]) < 0.5 * np.mean(errors[1])
