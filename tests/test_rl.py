"""What RL does with uncertainty, seeds, choices, its anchor and a lost server."""

import math
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from conftest import TABLETOP
from toy_envs import Dot, record
from toy_tasks import demonstrate, play
from worldsim.data.collect import FIRST_SEED
from worldsim.data.corpus import load_corpus
from worldsim.grounding.lessons import learn_to_see
from worldsim.policy.cloning import clone
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.policy import Policy, load_policy
from worldsim.policy.ppo import PPO, REINFORCE, Settings, advantages
from worldsim.rewards.loading import load_reward
from worldsim.rewards.wrapper import Rewarded

pytestmark = pytest.mark.slow

FAILING_SERVER = """
import os, signal, sys, time
from worldsim.simulator.simulator import load_simulator
from worldsim_server.server import running

engine, steps, last = load_simulator("tabletop"), 0, int(os.environ.get("STEPS", 36 * 64))
working = engine.step

def step(slots, actions):
    global steps
    if last and (steps := steps + len(slots)) > last:
        os.kill(os.getpid(), signal.SIGKILL)
    return working(slots, actions)

engine.step = step
with running(engine, port=int(sys.argv[1])):
    print(flush=True)
    time.sleep(600)
"""


class GoRight(Dot):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(action[0]), *rest


class Mirage(Dot):
    """Going to the right pays well, but the env says that it does not know that part."""

    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        unknown = action[0] > 0.3  # Within reach even once exploration has narrowed.
        reward, doubt = (20.0, 30.0) if unknown else (-float(action[0]), 1.0)
        return observation, reward, terminated, truncated, {"uncertainty": doubt}


@pytest.fixture(scope="module")
def improved(tmp_path_factory):
    """The mean push to the right of an idle policy, after RL."""
    corpus = load_corpus([record(Dot(), tmp_path_factory.mktemp("rl") / "data", 20)])
    torch.manual_seed(0)
    idle = PolicyNetwork(corpus.view)
    learn_to_see(idle.grounding, corpus, seconds=60)
    idle.log_spread.data.fill_(-1.7)
    torch.nn.init.zeros_(idle.embodiment.bias)

    def improve(env, settings, updates=120):
        torch.manual_seed(0)
        network = PolicyNetwork(corpus.view)
        network.load_state_dict(idle.state_dict())
        envs = gym.vector.SyncVectorEnv([env] * 8)
        PPO(network, envs, settings, seed=0).improve(time.monotonic() + 600, updates)
        return np.mean([play(Policy(network), Dot(), seed)[:, 0] for seed in range(4)])

    return improve


def test_reinforce_learns(improved):
    assert improved(GoRight, REINFORCE, updates=75) > 0.3


def test_the_anchor_holds_a_policy_near_its_start(improved):
    free, held = (improved(GoRight, Settings(rate=1e-3, anchor=weight)) for weight in (0, 10))
    assert abs(held) < 0.15 < 0.3 < free


def test_rewards_that_the_world_doubts_are_not_chased(improved):
    heeding = Settings(rate=1e-3, trusted=0.6)
    assert improved(Mirage, heeding) < 0 < improved(Mirage, replace(heeding, trusted=1))


def test_a_clone_learns_what_its_words_mean_from_its_own_successes(demonstrations):
    torch.manual_seed(0)
    network, corpus = load_policy("tabletop-bc").network, load_corpus([demonstrations])
    for weight in network.grounding.language.words.parameters():
        weight.data *= 0.5  # Half forgotten.
    lessons = network.lessons(corpus, corpus.tracks)
    picks = torch.arange(len(lessons.rows))

    def misunderstanding():
        return lessons.hindsight_loss(network.grounding(lessons.percepts(picks, 0)), picks).item()

    before, only_hindsight = misunderstanding(), Settings(critic_rounds=99, anchor=0)
    PPO(network, gym.make_vec(TABLETOP, 48), only_hindsight, seed=0).improve(math.inf, 60)
    assert misunderstanding() < 0.9 * before


def test_a_step_with_no_trust_cuts_off_good_news_but_not_bad():
    rewards, never = torch.tensor([[1.0], [2], [4]]), torch.zeros(3, 1, dtype=torch.bool)
    trust = torch.tensor([[1.0], [0], [1]])
    for sign, wanted in ((1, [1, 0, 4]), (-1, [-7, -6, -4])):
        found = advantages(sign * rewards, torch.zeros(4, 1), never, never, 1, 1, trust)
        assert found[:, 0].tolist() == wanted


def test_rl_never_meets_the_seeds_that_score_it(improved):
    seeds = []

    class Noting(GoRight):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    improved(Noting, Settings(), updates=1)
    given = set(seeds) - {None}
    assert len(given) == 8 and min(given) >= FIRST_SEED


def test_a_discrete_env_is_cloned_and_improved(tmp_path):
    class Keys(Dot):
        action_space = spaces.Discrete(3, start=-1)

        def __init__(self):
            super().__init__(with_state=True)

        def motion(self, action):
            assert self.action_space.contains(action)
            return np.array([action, 0])

        def expert(self):
            return 1 if self.place[0] < 8 else -1

    torch.manual_seed(0)
    corpus = load_corpus([demonstrate(Keys(), tmp_path / "data", 30)])
    network = PolicyNetwork(corpus.view)
    clone(network, corpus, time.monotonic() + 600, updates=200)
    policy, env = Policy(network).for_env(Keys()), Keys()
    agreed = []
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        agreed.append(policy.act(observation) == env.expert())
    assert np.mean(agreed) >= 0.85
    assert sorted(Policy(network).act(observation)) == [0, 0, 1]  # As a world takes it.
    ppo = PPO(network, gym.vector.SyncVectorEnv([Keys] * 2), Settings(), seed=0)
    assert ppo.improve(time.monotonic() + 600, updates=2).steps


@pytest.mark.long
def test_rl_carries_on_across_a_killed_server(cli, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    start = partial(subprocess.Popen, [sys.executable, "-c", FAILING_SERVER, str(port)], stdout=-1)
    with start() as doomed, ThreadPoolExecutor() as pool:
        doomed.stdout.readline()

        def replace_it():
            doomed.wait()
            return start(env=os.environ | {"STEPS": "0"})

        successor = pool.submit(replace_it)
        try:
            where = ["--address", f"127.0.0.1:{port}", "--out", tmp_path / "rl"]
            result = cli("rl", "tabletop-bc", *where, "--updates", 16, "--json")
        finally:
            status = doomed.poll()
            doomed.kill()
            with successor.result() as server:
                server.kill()
    assert status == -signal.SIGKILL
    # One segment from each server. The half that the first never finished is not counted.
    assert 1.8 * 24 * 64 < result["steps"] <= 2 * 24 * 64


def test_a_reward_given_to_rl_says_what_succeeds_in_imagination():
    envs = gym.make_vec("worldsim/Imagined-v0", 2)
    envs = Rewarded(envs, load_reward(lambda _: (2.0, True), envs.world_spec), judges=True)
    envs.reset(seed=0)
    _, rewards, *_, infos = envs.step(np.zeros((2, 2)))
    assert rewards.tolist() == [2, 2] and infos["is_success"].all()


def test_a_longer_task_gets_a_longer_view_and_less_noise():
    usual, long = Settings(), Settings().for_task(160)
    assert usual.for_task(20) == usual
    assert long.discount > usual.discount and long.exploration < usual.exploration
