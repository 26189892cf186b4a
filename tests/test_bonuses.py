"""Each bonus does what sets it apart, and PPO takes it as it should."""

import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

from benchmarks.exploration.noise import PixelError
from conftest import TABLETOP
from toy_envs import Dot, record
from worldsim import load_policy
from worldsim.data.corpus import load_corpus
from worldsim.exploration.counts import Counts, UpperConfidence, upper_confidence
from worldsim.exploration.density import pseudo_count
from worldsim.exploration.icm import Curiosity
from worldsim.exploration.methods import BONUSES, method
from worldsim.exploration.simhash import SimHash
from worldsim.exploration.uncertainty import Uncertainty
from worldsim.grounding.stored import Senses
from worldsim.policy.bonus import Bonus, Sight, Steps, shrunk
from worldsim.policy.newcomer import newcomer
from worldsim.policy.ppo import PPO, Settings

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def bare(pictures):
    return Sight(255 * pictures, torch.zeros(len(pictures), 0, 5), torch.zeros(len(pictures), 0))


def moves(count, left=4, right=7, noise=0.0):
    """A square's steps from between `left` and `right`. The picture's top may be noise."""
    places = torch.rand(count, 2) * torch.tensor([right - left, 2]) + torch.tensor([left, 10])
    actions, env, sights = 2 * torch.rand(count, 2) - 1, Dot((16, 24)), []
    for ends in (places, places + 1.5 * actions):
        frames = [vars(env).update(place=end.numpy()) or env.observe()["pixels"] for end in ends]
        pictures = shrunk(torch.tensor(np.stack(frames))) / 255
        pictures[:, :, : int(16 * noise)].uniform_()
        sights.append(bare(pictures))
    return Steps(sights[0], actions, sights[1])


@pytest.mark.parametrize("name", BONUSES)
def test_the_unseen_outscores_the_familiar(name, monkeypatch):
    monkeypatch.setattr("worldsim.exploration.simhash.LEARNING_STEPS", 1000)
    bonus = method(name)(moves(256, right=20))
    lessons = [moves(256) for _ in range(4)]
    for steps in 12 * lessons:
        bonus(steps)
    assert bonus(moves(32, 16, 20)).mean() > 1.5 * bonus(moves(32)).mean()


def test_counts_are_exact_and_take_fixed_memory():
    counts, cells = Counts(), torch.randint(-3, 3, (5000, 4))
    _, which, truth = cells.unique(dim=0, return_inverse=True, return_counts=True)
    assert torch.equal(counts.visit(cells).long(), truth[which])
    assert counts._tables.nbytes == 16 * 2**20


def regret(pulls, seed, margin):
    random, odds = np.random.default_rng(seed), np.array([0.3, 0.7])
    counts, wins, lost = np.zeros(2), np.zeros(2), []
    for pull in range(pulls):
        margins = upper_confidence(torch.tensor(counts), pull).numpy()
        arm = (wins / counts.clip(1) + (margins if margin else np.isinf(margins))).argmax()
        counts[arm], wins[arm] = counts[arm] + 1, wins[arm] + (random.random() < odds[arm])
        lost.append(odds.max() - odds[arm])
    return np.cumsum(lost)


def test_ucb_regret_is_sublinear_where_greed_locks_on():
    for seed in range(3):
        lost = regret(3000, seed, margin=True)
        assert lost[-1] < 2 * lost[749] < 100
    assert max(regret(200, seed, margin=False)[-1] for seed in range(20)) > 70


def test_ucb_pays_for_moving_a_thing():
    before = replace(bare(torch.zeros(100, 3, 8, 8)), parts=torch.zeros(100, 2, 5) + 0.05)
    after = replace(before, parts=before.parts.clone())
    after.parts[0, 1, 0] = after.parts[1, 0, 0] = 0.3
    steps = Steps(before, torch.zeros(100, 2), after)
    pushed, roamed, *rested = UpperConfidence(steps)(steps)
    assert pushed > 3 * roamed > 3 * max(rested)


def test_a_model_of_frequencies_gives_true_counts():
    count = pseudo_count(torch.tensor(3 / 10).double().log(), torch.tensor(4 / 11).double().log())
    assert count == pytest.approx(3, abs=1e-4)
    assert pseudo_count(torch.tensor(-2.0), torch.tensor(-3.0)) == math.inf


def test_simhash_bits_differ_by_the_angle():
    zero, (one, other) = bare(torch.zeros(1, 3, 4, 4)), torch.eye(48)[:2].view(2, 1, 3, 4, 4)
    hashing = SimHash(Steps(zero, torch.zeros(1, 2), zero), bits=4096)
    for angle in (0.3, 1.0, 2.5):
        turned = math.cos(angle) * one + math.sin(angle) * other
        differing = (hashing.codes(one) != hashing.codes(turned)).float().mean()
        assert differing == pytest.approx(angle / math.pi, abs=0.025)
    visit = Steps(zero, torch.zeros(1, 2), bare(one))
    assert [hashing(visit).item() for _ in range(4)][::3] == [1, 0.5]


def test_curiosity_tires_of_noise_where_pixel_error_does_not():
    lessons = [moves(256, noise=0.4) for _ in range(60)]
    left = {}
    for kind in (Curiosity, Uncertainty, PixelError):
        bonus = kind(lessons[0])
        paid = [float(bonus(steps).mean()) for steps in lessons[: 20 if kind is PixelError else 60]]
        left[kind] = paid[-1] / max(paid[:10]) if kind is not PixelError else paid[-1]
    assert left[Curiosity] < 0.5
    assert left[Uncertainty] < 0.5
    assert left[PixelError] > 0.95 * (6 / 16) / 12  # The noise's own variance.


def test_an_imagined_env_gives_its_own_uncertainty():
    steps = replace(moves(8), uncertainty=torch.rand(8))
    assert torch.equal(Uncertainty(steps)(steps), steps.uncertainty)


class Rightwards(Bonus):
    def __init__(self, first):
        pass

    def __call__(self, steps):
        return steps.actions[:, 0]


def learner(tmp_path, bonus):
    network = newcomer(load_corpus([record(Dot(), tmp_path / "d", 4)]), Senses("motion"), False)
    return PPO(network, gym.vector.SyncVectorEnv([Dot] * 8), Settings(narrows=False), 0, bonus)


def test_an_ending_stops_the_rewards_return_but_not_the_bonuss(tmp_path):
    ppo = learner(tmp_path, Rightwards)
    segment = ppo._gatherer.gather(5, torch.ones(2))
    segment = replace(segment, rewards=torch.rand(5, 8))
    stop = torch.zeros(5, 8, dtype=torch.bool).index_fill(0, torch.tensor(2), True)
    returns = []
    for each in (segment, replace(segment, terminated=stop, ended=stop)):
        ppo._wages._sums, ppo._wages._variance = torch.zeros(()), torch.zeros(())
        returns.append(ppo._credit(each, 1)[1])
    assert not torch.allclose(returns[0][:, 0], returns[1][:, 0])
    assert torch.equal(returns[0][:, 1], returns[1][:, 1])


def test_a_bonus_alone_steers_the_policy(tmp_path):
    ppo = learner(tmp_path, Rightwards)
    ppo.improve(math.inf, 120)
    assert ppo._gatherer.gather(5, torch.full((2,), 0.01)).actions[..., 0].mean() > 0.4


@pytest.mark.parametrize("env", [TABLETOP, "worldsim/Imagined-v0"])
def test_rl_takes_a_bonus_on_true_and_imagined_envs(cli, monkeypatch, tmp_path, env):
    monkeypatch.setattr("worldsim.cli.commands.rl.RL_ENVS", 4)
    weights = []
    for name, bonus in (("plain", []), ("curious", ["--bonus", "uncertainty"])):
        cli("rl", "tabletop-bc", "--env", env, "--updates", 35, "--out", tmp_path / name, *bonus)
        weights.append(load_policy(tmp_path / name).network.actor[0].weight)
    assert not torch.equal(*weights)
