"""Policies for users' own robots: several cameras, state, chunks, modes and warm starts."""

import time

import gymnasium as gym
import numpy as np
import pytest
import torch

import worldsim
from conftest import SHARED_DATA
from toy_envs import Dot, record
from toy_tasks import Detour, Rig, demonstrate, play
from worldsim.cli.main import main
from worldsim.data.corpus import load_corpus
from worldsim.data.formats import open_dataset
from worldsim.data.images import resize
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.parts import is_flat
from worldsim.policy.ppo import PPO, Settings

pytestmark = pytest.mark.long

G1 = SHARED_DATA / "lerobot_v21_g1"


def cloned(data, out, *options):
    assert main([str(word) for word in ("bc", data, "--out", out, "--minutes", 10, *options)]) == 0
    return out


def rig_error(policy, rig, **how):
    """The mean miss of each of the three targets, on unseen episodes."""
    misses = [play(policy, rig, seed, **how)[0] - rig.expert() for seed in range(20)]
    return np.abs(misses).mean(0)


@pytest.fixture(scope="module")
def rig_policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    return cloned(demonstrate(Rig(), folder / "data", 60), folder / "bc", "--updates", 150)


@pytest.fixture(scope="module")
def detours(tmp_path_factory):
    return demonstrate(Detour(), tmp_path_factory.mktemp("detour") / "data", 10)


@pytest.fixture(scope="module")
def two_way_policy(detours):
    options = ("--vision", "keypoints", "--chunk", 3, "--modes", 3, "--updates", 200)
    return cloned(detours, detours.parent / "bc", *options)


def test_the_vision_is_chosen_from_the_frames(demonstrations, detours, tmp_path):
    class Textured(Dot):
        def observe(self):
            texture = np.random.default_rng(0).integers(0, 120, (16, 16, 3), np.uint8)
            return {"pixels": np.maximum(super().observe()["pixels"], texture)}

    datasets = demonstrations, detours, record(Textured(), tmp_path / "textured", 3)
    visions = [choose_vision(load_corpus([data])) for data in datasets]
    assert visions == ["parts", "parts", "keypoints"]


@pytest.mark.skipif(not G1.exists(), reason="needs the real recordings")
def test_a_real_camera_is_not_taken_for_flat_colours():
    frames = next(iter(open_dataset(G1).episode(0).frames.values()))
    assert not is_flat(torch.from_numpy(resize(frames[::20], (48, 64))))


def test_a_policy_reads_each_camera_at_full_size_and_the_state(rig_policy):
    def enlarged(observation):
        return {
            k: v.repeat(5, 0).repeat(5, 1) if v.ndim == 3 else v for k, v in observation.items()
        }

    policy = worldsim.load_policy(rig_policy)
    assert (rig_error(policy, Rig(), seen=enlarged) < 0.1).all()  # Guessing misses by 0.5.
    observation, _ = Rig().reset(seed=0)
    for key, remedy in (("pixels.wrist", "same cameras"), ("agent_pos", "agent_pos")):
        with pytest.raises(ValueError, match=remedy):
            policy.act({name: value for name, value in observation.items() if name != key})


def test_a_warm_start_keeps_what_it_knew_and_learns_new_actions(rig_policy, refused, tmp_path):
    moved = Rig(offset=np.array([0, 0, 1.5]))  # Mostly beyond the first recordings' range.
    data = demonstrate(moved, tmp_path / "data", 20)
    barely = worldsim.load_policy(
        cloned(data, tmp_path / "a", "--init", rig_policy, "--updates", 1)
    )
    assert (rig_error(barely, Rig()) < 0.1).all()
    warm = worldsim.load_policy(
        cloned(data, tmp_path / "b", "--init", rig_policy, "--updates", 120)
    )
    assert (rig_error(warm, moved) < 0.15).all()
    assert [stage["episodes"] for stage in warm.network.history] == [60, 20]
    assert "Leave out" in refused(
        "bc", data, "--init", rig_policy, "--chunk", 2, "--out", data / "c"
    )


def test_a_mixture_commits_to_one_way_round_an_obstacle(detours, two_way_policy, tmp_path):
    env, options = Detour(), ("--vision", "keypoints", "--chunk", 3, "--updates", 200)
    play(worldsim.load_policy(cloned(detours, tmp_path / "single", *options)), env, 0)
    assert env.crashed
    actions = play(worldsim.load_policy(two_way_policy), env, 0)
    assert env.solved() and abs(actions[:2, 0].sum()) > 1.8


def test_a_chunk_is_played_out_at_the_robots_rate(two_way_policy):
    policy = worldsim.load_policy(two_way_policy)
    planned = play(policy, Detour(), 0)[:3]
    start, _ = Detour().reset()
    fast = worldsim.load_policy(two_way_policy, control_fps=20)
    # It does not look again until the chunk ends, and a reset drops what is left of one.
    fast.act(start)
    fast.reset()
    actions = np.array([fast.act(start)] + [fast.act(None) for _ in range(5)])
    np.testing.assert_allclose(
        actions, (planned / np.where(policy.view.relative, 2, 1)).repeat(2, 0)
    )
    np.testing.assert_allclose(planned[2], [0, 1], atol=0.15)
    np.testing.assert_array_equal(fast.act(start), actions[0])


def test_each_env_of_a_batch_keeps_its_own_place_in_a_chunk(two_way_policy):
    policy, start = worldsim.load_policy(two_way_policy), Detour().reset()[0]["pixels"]
    batch = {"pixels": np.stack([start, start])}
    flags = ([True, True], [False, False], [False, True])
    first, _, third = (policy.act_batch(batch, np.array(starting)) for starting in flags)
    np.testing.assert_allclose(third[1], first[1], atol=1e-5)
    assert abs(third[0, 0]) < 0.2 < abs(first[0, 0])


def test_ppo_makes_a_chunked_mixture_take_the_way_that_pays(two_way_policy):
    policy = worldsim.load_policy(two_way_policy)
    other_way = -np.sign(play(policy, Detour(), 0)[0, 0])

    class Toll(Detour):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(other_way * (self.place[0] - 8) > 2), *rest

    torch.manual_seed(0)
    ppo = PPO(policy.network, gym.vector.SyncVectorEnv([Toll] * 8), Settings(), seed=0)
    ppo.improve(time.monotonic() + 600, updates=100)
    env = Detour()
    assert other_way * play(policy, env, 0)[0, 0] > 0.8 and env.solved()
