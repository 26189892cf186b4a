"""A task like Push-T: an outlined thing that points, graded rewards, and bare demonstrations."""

import time
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from toy_tasks import demonstrate
from worldsim.data.corpus import load_corpus
from worldsim.data.formats import open_dataset
from worldsim.data.store import StoreWriter
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.poses import Poses
from worldsim.grounding.stored import Senses
from worldsim.rewards.fitting import fit_reward
from worldsim.rewards.loading import load_reward
from worldsim.rewards.recorded import recorded_rewards
from worldsim.rewards.steps import GradedStepsReward

pytestmark = pytest.mark.long

SIDE, FINE = 64, 4
TEE = np.array([-3 - 7j, -3 + 7j, 1 + 7j, 1 + 2j, 10 + 2j, 10 - 2j, 1 - 2j, 1 - 7j])


class Tee(gym.Env):
    """A disc pushes a T, which is to go to the right."""

    metadata = {"render_fps": 10}  # noqa: RUF012
    action_space = gym.spaces.Box(-1, 1, (2,))
    observation_space = gym.spaces.Dict(pixels=gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tee = complex(*self.np_random.uniform((20, 14), (36, 50)))
        self.disc, self.angle, self.age = self.tee - 16, self.np_random.uniform(-3, 3), 0
        return self.observe(), {}

    def step(self, action):
        self.disc, self.age = self.disc + 3 * complex(*action), self.age + 1
        if abs(apart := self.tee - self.disc) < 14:
            self.tee, self.angle = self.disc + 14 * apart / abs(apart), self.angle + 0.1
        solved = self.tee.real > 50
        return self.observe(), self.tee.real / 50, solved, self.age >= 20, {"is_success": solved}

    def expert(self):
        return self.np_random.uniform((0.4, -0.3), (1, 0.3))

    def observe(self):
        picture = Image.new("RGB", (FINE * SIDE,) * 2, "white")
        draw, corners = ImageDraw.Draw(picture), FINE * (self.tee + TEE * np.exp(1j * self.angle))
        draw.polygon([(z.real, z.imag) for z in corners], (143, 163, 184), (119, 136, 153), 3)
        draw.circle((FINE * self.disc.real, FINE * self.disc.imag), 3 * FINE, (65, 105, 225))
        return {"pixels": np.asarray(picture.reduce(FINE))}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return demonstrate(Tee(), tmp_path_factory.mktemp("tee") / "recorded", 40)


def test_an_outlined_things_heading_is_read(recorded):
    corpus, poses, env = load_corpus([recorded]), Poses(SIDE, SIDE), Tee()
    assert choose_vision(corpus) == "poses" and poses.find(corpus)
    for seed in range(10):
        parts = poses(torch.tensor(env.reset(seed=seed)[0]["pixels"])[None])[0]
        heading = complex(*parts[parts[:, 2].argmax(), 3:])
        assert abs(np.angle(heading / np.exp(1j * env.angle))) < 0.1


def test_a_graded_reward_pays_for_the_rise_in_the_recorded_one(recorded, tmp_path):
    corpus, env = load_corpus([recorded]), Tee()
    torch.manual_seed(0)
    reward = GradedStepsReward(corpus.view, Senses("poses"))
    grades = recorded_rewards([recorded], corpus)
    fit_reward(reward, corpus, tmp_path, None, time.monotonic() + 600, 200, grades)
    reward = load_reward(tmp_path, corpus.view)
    reward.serve_on(torch.device("cpu"))
    frames = [torch.tensor(env.reset(seed=1)[0]["pixels"])[None]]
    frames += [torch.tensor(env.step((1, 0))[0]["pixels"])[None] for _ in range(5)]

    @torch.no_grad()
    def paid(step):
        states = torch.zeros(1, 0)
        return float(step(reward.begin([""], frames[0], frames[0], states), frames[-1], states)[0])

    served = paid(reward.step)
    assert served == pytest.approx(paid(reward.judged), abs=1e-3)
    reward.worth.zero_()
    reward.serve_on(torch.device("cpu"))
    assert served > paid(reward.step) + 0.1 > 0.1


def test_bare_demonstrations_still_count_beside_flagged_rollouts(recorded, tmp_path):
    dataset = open_dataset(recorded)
    with StoreWriter(tmp_path, replace(dataset.info, cameras={"img": (SIDE, SIDE)})) as writer:
        episode = dataset.episode(0)
        frames = {"img": episode.frames["pixels"][:-1]}
        writer.add(type(episode)(frames, episode.actions[:-1]))
    corpus = load_corpus([tmp_path, recorded], mixed=True).labelled()
    assert [track.success is None for track in corpus.tracks] == [True] + [False] * 40
    assert corpus.actions.shape[1] == 2  # The env's unnamed camera is that robot's.
