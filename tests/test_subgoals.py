"""A policy that follows the plans which a world draws."""

import gymnasium as gym
import numpy as np
import pytest

from conftest import TABLETOP
from toy_envs import Dot, record
from worldsim import load_policy
from worldsim.cli.main import main
from worldsim.policy.evaluation import evaluate
from worldsim.tabletop.scoring import read_scene

pytestmark = pytest.mark.long

COMMANDS = {"point at the red moon": 1, "point at the blue cube": -1}


class Signing(Dot):
    """Another body altogether, which goes right for one command and left for the other."""

    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        self.command = list(COMMANDS)[self.np_random.integers(2)]
        return observation, {"instruction": self.command}

    def motion(self, action):
        return np.array([COMMANDS[self.command], 0])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    work = tmp_path_factory.mktemp("subgoals")
    play = ["collect", TABLETOP, "--policy", "play", "--episodes", 20, "--out", work / "play"]
    videos = record(Signing(), work / "videos", 30, actions=False)
    making = ["subgoals", work / "play", "--world", "tabletop", "--videos", videos]
    for words in (play, [*making, "--updates", 200, "--out", work / "policy"]):
        assert main([str(word) for word in words]) == 0
    return work / "policy"


def test_it_does_tasks_that_its_controller_never_saw(folder):
    policy, envs = load_policy(folder), gym.make_vec(TABLETOP, 12, "sync", family="block_to_block")
    assert evaluate(policy, envs, 12, seed=0)["success"] >= 0.6


def nearest_block_after(policy, instruction):
    env = gym.make(TABLETOP, terminate_on_success=False)
    observation, _ = env.reset(seed=1)
    policy.reset()
    for _ in range(14):
        observation = env.step(policy.act(observation | {"instruction": instruction}))[0]
    scene = read_scene(observation["pixels"])
    return np.abs(np.array(scene.blocks) - scene.pusher).argmin()


def test_words_or_a_watched_video_say_where_it_goes(folder, tmp_path):
    policy = load_policy(folder)
    assert [nearest_block_after(policy, command) for command in COMMANDS] == [0, 1]
    seen = set()
    for seed in range(1, 5):
        env = Signing()
        video = record(env, tmp_path / str(seed), 1, seed=seed, actions=False, labels=False)
        assert policy.watch(video) == env.command
        seen.add(env.command)
    assert len(seen) == 2
    assert nearest_block_after(policy, "") == list(COMMANDS).index(env.command)


def test_it_says_what_it_cannot_do(folder, refused, tmp_path):
    policy = load_policy(folder)
    with pytest.raises(ValueError, match="instruction"):
        nearest_block_after(policy, "")
    with pytest.raises(ValueError, match="cameras"):
        policy.watch(record(Signing((16, 32)), tmp_path / "wide", 1, actions=False))
    with pytest.raises(ValueError, match="cannot watch"):
        load_policy("tabletop-bc").watch(tmp_path / "wide")
    cloning = ["bc", folder.with_name("play"), "--init", folder, "--out", tmp_path / "cloned"]
    assert "cannot be trained further" in refused(*cloning)
