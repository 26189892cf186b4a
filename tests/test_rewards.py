"""Rewards learned from recorded ones, and rewards that are a user's function."""

import sys
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

from toy_envs import Dot, record
from toy_tasks import Detour, demonstrate
from worldsim.data.corpus import load_corpus
from worldsim.rewards.loading import load_reward
from worldsim.rewards.recorded import recorded_rewards
from worldsim.rewards.steps import STEP_REWARD
from worldsim.rewards.wrapper import Rewarded
from worldsim.simulator.simulator import load_simulator
from worldsim_server.server import running

IMAGINED = "worldsim:worldsim/Imagined-v0"
REMOTE = "worldsim_client:worldsim/Remote-v0"
SOURCE = """
def brightness(observation):
    if observation["instruction"] == "break":
        raise KeyError("no such block")
    return observation["pixels"].mean(), observation["instruction"] == "rest"

number = 3
"""


class Paid(Dot):
    """Pays for being low in the picture, and for each move to the right."""

    def step(self, action):
        before = self.place[0]
        observation, _, *rest = super().step(action)
        return observation, 100 + self.place[1] + 2 * (self.place[0] - before), *rest


def test_recorded_rewards_are_learned_in_their_own_units(cli, tmp_path):
    data, out = record(Paid(), tmp_path / "data", 100), tmp_path / "reward"
    options = ("--method", "recorded", "--vision", "keypoints", "--updates", 250, "--minutes", 10)
    cli("reward", data, "--out", out, *options)
    truth = gym.vector.SyncVectorEnv([Paid] * 16)
    learned = Rewarded(gym.vector.SyncVectorEnv([Paid] * 16), load_reward(out, None))
    actions = np.random.default_rng(0).uniform(-1, 1, (10, 16, 2))  # Past a restart.
    truth.reset(seed=0), learned.reset(seed=0)
    true, predicted = (np.array([envs.step(a)[1] for a in actions]) for envs in (truth, learned))
    assert np.abs(true - predicted).mean() < 0.2 * true[true > 0].std()


def test_steps_to_success_are_learned_by_keypoints(cli, tmp_path):
    data, out = demonstrate(Detour(), tmp_path / "data", 4), tmp_path / "reward"
    cli("reward", data, "--out", out, "--vision", "keypoints", "--updates", 120, "--minutes", 10)
    envs = Rewarded(gym.vector.SyncVectorEnv([Detour] * 2), load_reward(out, None))
    envs.reset(seed=0)
    expert = envs.unwrapped.envs[0].expert
    moving, still = sum(envs.step(np.array([expert(), [0, 0]]))[1] for _ in range(Detour.steps))
    assert moving > 4 * STEP_REWARD and still == pytest.approx(0, abs=1e-5)


def test_rewards_add_up_at_a_lower_rate_and_stay_with_their_frames(tmp_path):
    class Numbered(Dot):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(self.age), *rest

    paths = [record(Dot(), tmp_path / "unpaid", 1), record(Numbered(), tmp_path / "numbered", 1)]
    rewards = recorded_rewards(paths, load_corpus(paths, fps=5))
    np.testing.assert_array_equal(rewards[7:], [1 + 2, 3 + 4, 5 + 6, np.nan, 2 + 3, 4 + 5, np.nan])


def test_data_with_nothing_to_learn_from_is_refused(refused, tmp_path):
    data = record(Dot(), tmp_path / "data", 2)
    message = refused("reward", data, "--method", "recorded", "--out", tmp_path / "reward")
    assert "Every recorded reward is 0" in message


def test_a_recorded_reward_is_served_only_with_a_world_that_it_fits(cli, demonstrations, tmp_path):
    options = ("--method", "recorded", "--vision", "keypoints", "--updates", 2)
    cli("reward", demonstrations, "--out", tmp_path / "fits", *options)
    envs = gym.make_vec(IMAGINED, 3, reward=tmp_path / "fits")
    envs.reset(seed=0)
    rewards = envs.step(np.ones((3, 2)))[1]
    assert ((rewards >= 0) & (rewards <= 1)).all() and len(set(rewards)) == 3
    cli("reward", demonstrations, "--out", tmp_path / "small", "--size", 16, *options)
    with pytest.raises(ValueError, match="the world gives"):
        gym.make(IMAGINED, reward=tmp_path / "small")


def test_a_function_judges_each_episodes_own_observation(tmp_path, monkeypatch):
    (tmp_path / "my_rewards.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    envs = gym.make_vec(IMAGINED, 2, reward="my_rewards:brightness")
    envs.reset(seed=0, options={"instruction": ["work", "rest"]})
    observations, rewards, terminated, _, _ = envs.step(np.ones((2, 2)))
    np.testing.assert_allclose(rewards, observations["pixels"].mean((1, 2, 3)), rtol=1e-6)
    assert terminated.tolist() == [False, True]


def test_a_bad_result_is_refused_and_leaves_the_episode_as_it_was():
    results = []
    env = gym.make(IMAGINED, reward=lambda _: results.pop()() if results else 1.0)
    env.reset(seed=0)
    expected = env.step(np.ones(2))[0]["pixels"]
    env.reset(seed=0)
    for bad in (np.nan, 1e39, np.ones(2), (1.0, 0.5), None, "1"):
        results.append(lambda bad=bad: bad)
        with pytest.raises(ValueError, match="one finite number"):
            env.step(np.ones(2))
    for bad, name in ((lambda: 1 / 0, "ZeroDivisionError"), (sys.exit, "SystemExit")):
        results.append(bad)
        with pytest.raises(ValueError, match=f"raised {name}"):
            env.step(np.ones(2))
    np.testing.assert_array_equal(env.step(np.ones(2))[0]["pixels"], expected)


def test_a_wrong_name_or_function_is_refused_before_serving(refused, tmp_path):
    (file := tmp_path / "rewards.py").write_text(SOURCE)
    for name, cause in (
        (f"{file}:absent", "no attribute 'absent'"),
        (f"{file}:number", "not a function"),
        (f"{tmp_path}/absent.py:f", "FileNotFoundError"),
        ("no_such_module:f", "ModuleNotFoundError"),
        ("math:sqrt", "raised TypeError"),
        (file, "is not a reward"),
    ):
        assert cause in refused("serve", "--port", 0, "--reward", name)


def test_a_server_goes_on_after_its_function_fails(tmp_path, caplog):
    (file := tmp_path / "rewards.py").write_text(SOURCE)
    with running(load_simulator("tabletop", reward=f"{file}:brightness")) as address:
        good, bad = (gym.make(REMOTE, address=address) for _ in range(2))
        with closing(good), closing(bad):
            good.reset(seed=0)
            bad.reset(seed=0, options={"instruction": "break"})
            with pytest.raises((ValueError, ConnectionError)) as failure:
                bad.step(np.ones(2))
            with pytest.raises(ValueError, match="reward"):  # No client can name one.
                good.reset(options={"reward": "math:sqrt"})
            observation, reward, *_ = good.step(np.ones(2))
    assert reward == pytest.approx(observation["pixels"].mean())
    assert "brightness raised KeyError: 'no such block'" in f"{failure.value} {caplog.text}"
