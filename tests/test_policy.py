"""Cloning, the learned reward, PPO and scoring."""

import math
import time

import gymnasium as gym
import numpy as np
import pytest
import torch

import worldsim
from conftest import TABLETOP
from toy_envs import Dot, record
from worldsim.data.corpus import load_corpus, window_rows
from worldsim.grounding.geometry import swerve
from worldsim.grounding.lessons import learn_to_see
from worldsim.grounding.parts import Parts
from worldsim.policy.evaluation import evaluate
from worldsim.policy.experience import Curves
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.ppo import PPO, Settings, advantages
from worldsim.rewards.steps import STEP_REWARD, StepsReward
from worldsim.rewards.wrapper import Rewarded
from worldsim.storage.formats import locate
from worldsim.tabletop import FAMILIES, oracle_action, scoring
from worldsim.training.exporting import Exported


@pytest.mark.long
def test_a_policy_cloned_from_few_demonstrations_beats_chance(cli, demonstrations, tmp_path):
    cli("bc", demonstrations, "--out", tmp_path / "bc", "--updates", 700, "--minutes", 10)
    result = cli("eval", tmp_path / "bc", "--env", TABLETOP, "--episodes", 60, "--json")
    assert result["interval"][0] > 0.15
    assert result["interval"][0] < result["success"] < result["interval"][1]
    assert (result["episodes"], list(result["by_family"])) == (60, list(FAMILIES))


def test_shipped_policies_rank_as_the_docs_say(cli):
    names = ("tabletop-bc", "tabletop-bc-all", "tabletop-rl")
    results = cli("eval", *names, "--env", TABLETOP, "--episodes", 180, "--json")["policies"]
    cloned, on_everything, improved = (results[name]["success"] for name in names)
    assert cloned > 0.6 and on_everything > 0.6 and improved > cloned + 0.05


def test_scores_do_not_depend_on_the_batch():
    policy = worldsim.load_policy("tabletop-bc")
    few, many = (
        evaluate(policy, gym.make_vec(TABLETOP, n), 6, 0, ["point", "separate"]) for n in (1, 5)
    )
    assert few == many


def test_a_policy_follows_the_words_at_any_frame_size():
    policy, env = worldsim.load_policy("tabletop-rl"), gym.make(TABLETOP, family="point")

    def points(seed, text=None):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        for _ in range(12):
            large = observation["pixels"].repeat(3, 0).repeat(3, 1)
            action = policy.act(
                {"pixels": large, "instruction": text or observation["instruction"]}
            )
            observation, _, terminated, _, _ = env.step(action)
            if terminated:
                return True
        return False

    told, misled = (
        sum(points(seed, text) for seed in range(20)) for text in (None, "Point at the STAR!")
    )
    assert told >= 16 and misled <= 12


def test_at_a_faster_rate_each_motion_is_spread():
    observation, _ = gym.make(TABLETOP).reset(seed=0)
    fast = worldsim.load_policy("tabletop-bc", control_fps=30)
    spread = [fast.act(observation) for _ in range(3)]
    np.testing.assert_allclose(
        np.sum(spread, 0), worldsim.load_policy("tabletop-bc").act(observation), atol=1e-6
    )
    with pytest.raises(ValueError, match="whole multiple"):
        worldsim.load_policy("tabletop-bc", control_fps=25)


def test_other_cameras_and_actions_are_refused():
    policy = worldsim.load_policy("tabletop-bc")
    with pytest.raises(ValueError, match="same cameras"):
        policy.act({"pixels": np.zeros((48, 64, 3), np.uint8)})
    with pytest.raises(ValueError, match="continuous action"):
        policy.for_env(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="actions run from"):
        policy.for_env(
            gym.wrappers.RescaleAction(gym.make(TABLETOP), np.float32(0), np.float32(512))
        )


def test_the_reward_favours_progress_on_the_task_that_was_set():
    reward = StepsReward.load(locate("tabletop") / "reward")
    envs = Rewarded(gym.make_vec(TABLETOP, 40, terminate_on_success=False), reward)
    tables = envs.unwrapped.envs

    def returns(order):
        envs.reset(seed=0)
        for table, task in zip(tables, [tables[k].unwrapped.task for k in order], strict=True):
            table.unwrapped.task = task  # The oracle now works on it, and the words stay.
        return sum(envs.step(np.array([oracle_action(t) for t in tables]))[1] for _ in range(8))

    right, wrong = returns(np.arange(40)), returns(np.roll(np.arange(40), 1))
    assert np.median(right) > 5 * STEP_REWARD
    assert np.median(wrong) < np.median(right) / 3


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    rewards, values = torch.ones(3, 2), torch.tensor([[0.0, 0], [10, 10], [7, 7], [7, 7]])
    ended = torch.tensor([[True, True], [False, False], [False, False]])
    gains = advantages(rewards, values, ended & torch.tensor([True, False]), ended, 0.5, 1.0)
    assert gains[0].tolist() == [1, 6]
    assert gains[1, 0] == (1 + 3.5 - 10) + 0.5 * (1 + 3.5 - 7)


def test_ppo_learns_from_reward_alone_on_any_vector_env(tmp_path):
    class GoRight(Dot):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(action[0] - action[1]), *rest

    torch.manual_seed(0)
    corpus = load_corpus([record(Dot(), tmp_path / "data", 20)])
    network = PolicyNetwork(corpus.view)
    learn_to_see(network.grounding, corpus, seconds=60)
    network.log_spread.data.fill_(-1.5)
    ppo = PPO(network, gym.vector.SyncVectorEnv([GoRight] * 8), Settings(), seed=0)
    curves = ppo.improve(time.monotonic() + 600, updates=250)
    assert curves.total_reward[-1][1] > curves.total_reward[0][1] + 3


def test_a_curve_drops_its_early_points_but_never_its_last():
    curves = Curves(30, [(10, 1.0), (20, 0.5), (30, 0.6)], [(10, 3.0), (20, 1.0), (30, 2.0)])
    assert curves.after(20) == Curves(30, [(20, 0.5), (30, 0.6)], [(20, 1.0), (30, 2.0)])
    assert curves.after(99) == Curves(30, [(30, 0.6)], [(30, 2.0)])
    assert Curves().after(99) == Curves()


@pytest.mark.parametrize(
    ("obstacle", "degrees"),
    [((4, 0.01), -30), ((4, -0.01), 30), ((4, 2.1), 0), ((-4, 0), 0), ((12, 0), 0), ((9.5, 0), 0)],
)
def test_the_way_turns_to_pass_only_what_lies_between(obstacle, degrees):
    obstacles = torch.tensor([[obstacle, (1.0, 0)]])  # The second is no obstacle: it has no gap.
    turn = swerve(torch.tensor([[10.0, 0]]), obstacles, torch.tensor([[2.0, 0]]))
    assert turn.rad2deg().item() == pytest.approx(degrees, abs=0.5)


def test_a_standstill_is_shaken_only_in_a_policy_that_cloned_nothing():
    policy = worldsim.load_policy("tabletop-rl")
    observation, _ = gym.make(TABLETOP).reset(seed=0)

    def actions():
        policy.reset()
        return np.array([policy.act(observation) for _ in range(8)])

    steady = actions()
    assert (steady == steady[0]).all()
    policy.network.history = [{"stage": "new", "taught": False}]
    shaken = actions()
    np.testing.assert_array_equal(shaken, actions())
    assert (shaken == steady).all(1).tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize("seed", range(4))
def test_parts_find_every_block_whatever_the_seed(demonstrations, seed):
    torch.manual_seed(seed)
    corpus, parts = load_corpus([demonstrations]), Parts(64, 64)
    rows = torch.from_numpy(window_rows(corpus.tracks))
    parts.learn(torch.from_numpy(corpus.frames), rows, math.inf)
    frames = corpus.frames[::40]
    found = 32 * (parts(torch.from_numpy(frames))[..., :2].numpy() + 1) @ [1, 1j]
    blocks = np.array([scoring.block_positions(frame) for frame in frames])
    assert abs(found[:, None] - blocks[..., None]).mean(0).min(1).max() < 0.5


class Swerve(torch.nn.Module):
    def forward(self, way, obstacles, gaps):
        return (swerve(way, obstacles, gaps),)


def test_an_exported_subject_is_no_obstacle_to_itself():
    (turn,) = Exported(Swerve())(torch.ones(1, 2), torch.zeros(1, 3, 2), torch.zeros(1, 3))
    assert turn.item() == 0
