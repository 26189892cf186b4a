"""Policies whose task is a picture, and the tabletop's long task."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from conftest import TABLETOP
from toy_envs import Dot
from worldsim import load_policy
from worldsim.data.collect import collect
from worldsim.tabletop.oracle import as_action, push_towards

pytestmark = pytest.mark.long

ARRANGE = "worldsim/Arrange-v0"


def test_the_long_task_pays_the_share_of_distance_removed():
    env = gym.make(ARRANGE)
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=3)
    table = env.unwrapped

    def distance():
        return np.abs(np.subtract(table.scene.blocks, table.goal.blocks)).sum()

    before = distance()
    moves = (as_action(push_towards(table.scene, 0, table.goal.blocks[0])) for _ in range(25))
    total = sum(env.step(move)[1] for move in moves)
    assert total == pytest.approx(1 - distance() / before) and total > 0.05


def test_a_goal_picture_says_which_block_goes_where(cli, refused, demonstrations, tmp_path):
    cli("bc", demonstrations, "--goal", "--out", tmp_path / "policy", "--updates", 400)
    scores = cli("eval", tmp_path / "policy", "--env", ARRANGE, "--episodes", 8, "--json")
    assert scores["return"] > 0.1
    assert "under 'goal'" in refused("eval", tmp_path / "policy", "--env", TABLETOP)


class Straight:
    def __init__(self):
        self._random = np.random.default_rng(0)

    def reset(self):
        self._way = self._random.uniform(-0.5, 0.5, 2)

    def act(self, observation):
        return self._way


def test_so_it_does_through_keypoints(cli, tmp_path):
    env, out = Dot(), tmp_path / "policy"
    collect(env, Straight(), tmp_path / "data", episodes=80)
    cli("bc", tmp_path / "data", "--goal", "--vision", "keypoints", "--out", out, "--updates", 300)
    policy = load_policy(out)
    for way in ([1, 0], [-1, 0], [0, 1]):
        env.place = np.array([8, 8])
        seen = env.observe()
        env.place += 3 * np.array(way)
        assert policy.act(seen | {"goal": env.observe()["pixels"]}) @ way > 0.1
