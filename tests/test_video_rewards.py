"""Rewards that are learned from video without actions."""

import math
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from toy_envs import Dot, record
from worldsim.cli.main import main
from worldsim.data.collect import collect
from worldsim.data.corpus import load_corpus
from worldsim.grounding.stored import BUILT_IN, Senses
from worldsim.rewards.arrow import Arrow
from worldsim.rewards.loading import load_learned
from worldsim.rewards.state_to_go import CONTEXT, EMBEDDING, StateToGo
from worldsim.rewards.time_contrastive import TimeContrastive, learn_time_contrastive
from worldsim.rewards.watching import total_reward
from worldsim.storage.formats import locate
from worldsim.training.loop import Plan, fit

pytestmark = pytest.mark.long


class Crossing(Dot):
    steps = 8

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place[0] = self.np_random.uniform(2, 5)
        return self.observe(), {}


class TwoCameras(Crossing):
    """The second camera lies on its side, and sees other colours."""

    def __init__(self):
        super().__init__(with_state=True)
        picture, state = self.observation_space["pixels"], self.observation_space["agent_pos"]
        parts = {"pixels.a": picture, "pixels.b": picture, "agent_pos": state}
        self.observation_space = spaces.Dict(parts)

    def observe(self):
        seen = super().observe()
        first = seen.pop("pixels")
        return seen | {"pixels.a": first, "pixels.b": np.rot90(first)[..., ::-1].copy()}


class Rightwards:
    def __init__(self):
        self._random = np.random.default_rng(0)

    def reset(self):
        pass

    def act(self, observation):
        return np.array([0.55, 0]) + self._random.normal(0, 0.1, 2)


def film(env, out, episodes, seed=0):
    collect(env, Rightwards(), out, episodes=episodes, seed=seed, actions=False)
    return out


def videos_in(folder):
    corpus = load_corpus([folder])
    return [torch.tensor(corpus.frames[t.rows.start : t.rows.stop]) for t in corpus.tracks]


@pytest.fixture(scope="module")
def crossings(tmp_path_factory):
    return film(Crossing(), tmp_path_factory.mktemp("videos") / "crossings", 40)


@pytest.mark.parametrize("method", ["stg", "tcn"])
def test_unseen_experts_are_paid_more_than_any_other_order_or_policy(
    cli, crossings, tmp_path, method
):
    how = ["--method", method, "--vision", "motion", "--updates", 100]
    cli("reward", crossings, *how, "--out", tmp_path / "reward")
    reward = load_learned(tmp_path / "reward")
    experts = videos_in(film(Crossing(), tmp_path / "unseen", 8, seed=1))
    aimless = videos_in(record(Crossing(), tmp_path / "aimless", 8))
    shuffle = torch.randperm(9, generator=torch.manual_seed(0))
    for rivals in (aimless, [v.flip(0) for v in experts], [v[shuffle] for v in experts]):
        paid = np.array([[total_reward(reward, v) for v in each] for each in (experts, rivals)])
        assert np.mean(paid[0][:, None] > paid[1]) > 0.8  # Some starts are simply luckier.


def test_an_untrained_stg_prefers_no_direction(crossings):
    video, view, gaps = videos_in(crossings)[0], load_corpus([crossings]).view, []
    for seed in range(8):
        torch.manual_seed(seed)
        reward = StateToGo(view, Senses("motion")).eval()
        gaps.append(total_reward(reward, video) - total_reward(reward, video.flip(0)))
    assert min(gaps) < 0 < max(gaps)


def test_the_transformer_cannot_see_what_it_predicts(crossings):
    reward = StateToGo(load_corpus([crossings]).view, BUILT_IN).eval()
    past = torch.randn(1, CONTEXT, EMBEDDING)
    other = torch.cat([past[:, :-1], torch.randn(1, 1, EMBEDDING)], 1)
    assert torch.allclose(reward.predict(past)[:, :-1], reward.predict(other)[:, :-1], atol=1e-6)


def test_tcn_aligns_two_cameras_and_mimics_the_robot(tmp_path):
    torch.manual_seed(0)
    corpus = load_corpus([film(TwoCameras(), tmp_path / "seen", 40)])
    unseen = load_corpus([film(TwoCameras(), tmp_path / "unseen", 8, seed=1)])
    frames = torch.tensor(unseen.frames)
    reward = TimeContrastive(corpus.view, Senses("keypoints"), 9, joints=2)

    def time_error(first, second):
        nearest = torch.cdist(first.view(8, 9, -1), second.view(8, 9, -1)).argmin(2)
        return float((nearest - torch.arange(9)).abs().float().mean())

    def embedded():
        parts, nothing = reward.grounding.parts(frames), torch.zeros(len(frames), 0)
        task = torch.zeros(len(frames), reward.grounding.task_width)
        views = reward.by_view(reward.grounding.relate(task, parts, parts, nothing))
        return time_error(*(view.contiguous() for view in views.unbind(1)))

    raw, untrained = time_error(*(v.float().contiguous() for v in frames.chunk(2, 2))), embedded()
    learn_time_contrastive(reward, corpus, frames[:9], math.inf, 150)
    assert embedded() < min(raw, untrained) / 3
    assert np.abs(reward.mimic(frames).numpy() - unseen.states)[:, 0].mean() < 1


@pytest.fixture(scope="module", params=["stg", "tcn"])
def world(request, demonstrations, tmp_path_factory):
    folder = shutil.copytree(locate("tabletop"), tmp_path_factory.mktemp("worlds") / "world")
    how = ["--method", request.param, "--updates", "10", "--minutes", "0.08", "--overwrite"]
    assert main(["reward", str(demonstrations), "--world", str(folder), *how]) == 0
    return folder


def test_a_world_pays_them_afresh_in_each_episode(world):
    env, reward = gym.make("worldsim/Imagined-v0", world=world), load_learned(world / "reward")
    for seed in range(2):
        observation, info = env.reset(seed=seed)
        steps = [env.step(np.float32([0.5, -0.3])) for _ in range(6)]
        frames = np.stack([observation["pixels"], *(step[0]["pixels"] for step in steps)])
        wanted = total_reward(reward, torch.tensor(frames), info["instruction"])
        assert wanted and sum(step[1] for step in steps) == pytest.approx(wanted, abs=1e-3)
        assert not any(step[2] for step in steps)


@pytest.mark.parametrize("method", ["stg", "tcn"])
def test_videos_that_cannot_be_used_are_refused(refused, crossings, tmp_path, method):
    class Brief(Crossing):
        steps = 2

    def message(data, *where):
        where = where or ("--out", tmp_path / "reward")
        return refused("reward", data, "--method", method, *where)

    assert "too short" in message(film(Brief(), tmp_path / "brief", 3))
    (broken := tmp_path / "broken.mp4").write_bytes(b"not a video")
    assert "broken.mp4" in message(broken)
    wide = film(Crossing((16, 32)), tmp_path / "wide", 2)
    world = shutil.copytree(locate("tabletop"), tmp_path / "world")
    assert "cameras" in message(wide, "--world", world, "--overwrite")
    shown = message(crossings, "--show", wide, "--out", tmp_path / "reward")
    assert ("cameras" if method == "tcn" else "--method tcn") in shown
    assert not (tmp_path / "reward").exists()


def test_the_arrow_of_time_sees_a_player_among_traffic():
    def step(time, climb):
        frames = torch.zeros(2, 16, 16)
        for frame, passed in zip(frames, (0, 1), strict=True):
            frame[2::4, 8 + (time + passed) % 8] = 2
            frame[13 - time % 11 - passed * climb, 2] = 1
        return frames

    torch.manual_seed(0)
    arrow = Arrow(16, 16)
    up, still, down = (torch.stack([step(t, climb) for t in range(22)]) for climb in (1, 0, -1))
    fit(arrow, [lambda: {"arrow": arrow.loss(up)}], Plan("Arrow", math.inf, 150, rate=0.02))
    assert (arrow.progress(up) > arrow.progress(still) + 1).all()
    assert (arrow.progress(still) > arrow.progress(down) + 1).all()
