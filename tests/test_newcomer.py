"""RL from nothing."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from conftest import TABLETOP
from toy_envs import Dot, Glide, record
from worldsim import load_policy
from worldsim.data.corpus import load_corpus
from worldsim.grounding.stored import Senses
from worldsim.policy.evaluation import evaluate
from worldsim.policy.newcomer import newcomer
from worldsim.policy.policy import Policy
from worldsim.policy.ppo import PPO, Settings
from worldsim.rewards.loading import load_learned
from worldsim.storage.formats import locate

pytestmark = pytest.mark.long


class WhichWay(Glide):
    """It pays for naming the way that the square glides, which no one frame shows."""

    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        Dot.reset(self, seed=seed)
        self.velocity = np.array([self.np_random.choice([-1, 1]), 0])
        return self.observe(), {}

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.age > 1 and action == (self.velocity[0] > 0)), *rest


def test_a_new_policy_learns_to_see_motion_and_to_choose(tmp_path):
    torch.manual_seed(0)
    network = newcomer(load_corpus([record(WhichWay(), tmp_path / "d", 4)]), Senses("motion"), True)
    envs = gym.vector.SyncVectorEnv([WhichWay] * 8)
    assert evaluate(Policy(network), envs, 40, seed=0)["return"] < 2
    PPO(network, envs, Settings(), seed=0).improve(math.inf, 300)
    network.save(tmp_path / "policy")
    assert evaluate(load_policy(tmp_path / "policy"), envs, 40, seed=0)["return"] > 2.5


def test_it_takes_a_rewards_vision_and_words(cli, refused, tmp_path):
    reward = locate("tabletop") / "reward"
    where = ["--env", TABLETOP, "--reward", reward, "--updates", 1, "--out", tmp_path / "new"]
    assert "reward's size" in refused("rl", "new", *where, "--size", 32)
    assert "`new` policy" in refused("rl", "tabletop-bc", *where, "--vision", "motion")
    cli("rl", "new", *where)
    ours, theirs = load_policy(tmp_path / "new").network, load_learned(reward)
    for part in ("parts", "language"):
        weights = [getattr(model.grounding, part).state_dict() for model in (ours, theirs)]
        torch.testing.assert_close(*weights)
    assert "from nothing" in (tmp_path / "new" / "README.md").read_text(encoding="utf-8")


def test_it_trains_on_atari(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("worldsim.cli.commands.rl.RL_ENVS", 2)  # Each takes long to load its game.
    monkeypatch.setattr("worldsim.policy.newcomer.PLAY_FRAMES", 50)
    game, out = ["--env", "ale_py:ALE/Breakout-v5"], tmp_path / "player"
    assert cli("rl", "new", *game, "--size", 52, "--updates", 2, "--out", out, "--json")["steps"]
    env = gym.make(game[1])
    policy, frame = load_policy(out).for_env(env), env.reset(seed=0)[0]
    assert {int(policy.act(frame)) for _ in range(40)} == set(range(env.action_space.n))
