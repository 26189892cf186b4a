import contextlib
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

from fake_engine import ROBOT, CountingEngine
from worldsim_client.sb3 import BatchedVecEnv, as_vec_env
from worldsim_server.server import running

REMOTE = "worldsim_client:worldsim/Remote-v0"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def remote(stack, engine, count, **kwargs):
    envs = gym.make_vec(REMOTE, count, address=stack.enter_context(running(engine)), **kwargs)
    return stack.enter_context(contextlib.closing(envs))


def test_it_matches_sb3s_own_vec_env_with_one_call_a_step(stack):
    engine = CountingEngine(ROBOT)
    ours = BatchedVecEnv(remote(stack, engine, 3))
    address = stack.enter_context(running(CountingEngine(ROBOT)))
    theirs = DummyVecEnv([lambda: stack.enter_context(gym.make(REMOTE, address=address))] * 3)

    def assert_same(our, their):
        for key in ("pixels.top", "pixels.hand", "agent_pos"):
            np.testing.assert_array_equal(our[key.replace(".", "_")], their[key])

    for envs in (ours, theirs):
        envs.seed(5)
        envs.set_options([{"instruction": "lift"}, {}, {"instruction": "drop"}])
    assert_same(ours.reset(), theirs.reset())
    assert data_equivalence(
        *([info["instruction"] for info in e.reset_infos] for e in (ours, theirs))
    )

    random, endings = np.random.default_rng(0), set()
    for _ in range(40):
        upper = random.random((3, 3)) < 0.15
        actions = np.where(upper, ROBOT.action_high, ROBOT.action_low).astype(np.float32)
        our, their = ours.step(np.where(upper, 1.0, -1.0)), theirs.step(actions)
        assert_same(our[0], their[0])
        assert data_equivalence(our[1:3], their[1:3], exact=True)
        for done, info, expected in zip(our[2], our[3], their[3], strict=True):
            if done:
                assert_same(info.pop("terminal_observation"), expected.pop("terminal_observation"))
                endings.add(info["TimeLimit.truncated"])
            assert info == expected
        assert ours.reset_infos == theirs.reset_infos
    assert endings == {True, False}
    assert engine.batch_sizes == [3] * 40


def test_an_instruction_becomes_small_numbers_that_keep_the_order_of_words(stack):
    envs = BatchedVecEnv(remote(stack, CountingEngine(), 3))
    texts = ["push red to blue", "Push red to blue.", "push blue to red"]
    envs.set_options([{"instruction": text} for text in texts])
    first, same, swapped = envs.reset()["instruction"]
    assert first in envs.observation_space["instruction"]
    assert (first == same).all() and (first != swapped).any()


class Aiming(CountingEngine):
    """Rewards a second action value that is high for "up" and low for "down"."""

    def reset(self, slots, starts):
        starts = [replace(start, instruction=("up", "down")[start.seed % 2]) for start in starts]
        return super().reset(slots, starts)

    def step(self, slots, actions):
        signs = np.float32([1 - 2 * (self.episodes[slot].seed % 2) for slot in slots])
        result = super().step(slots, actions)
        return replace(result, reward=signs * actions[:, 1] / 2, success=signs == 0)


def test_ppo_learns_to_follow_instructions_through_a_server(stack):
    torch.set_num_threads(1)
    spec = replace(ROBOT, cameras={"top": (36, 36), "hand": (36, 40)}, max_episode_steps=1)
    envs = as_vec_env(remote(stack, Aiming(spec), 32))
    small = {"features_extractor_kwargs": {"cnn_output_dim": 4}}
    model = PPO("MultiInputPolicy", envs, 3e-3, 8, n_epochs=2, policy_kwargs=small, seed=0)
    model.learn(1500)
    # An episode is worth 1 at best, and 0 to a policy that ignores the instruction.
    assert evaluate_policy(model, envs, 64)[0] > 0.7


@pytest.mark.parametrize("name", ["Imagined-v0", "Tabletop-v0"])
def test_sac_runs_on_a_world_and_on_its_true_env(stack, name):
    where = {"world": "tabletop"} if name == "Imagined-v0" else {}
    batch = gym.make_vec(
        f"worldsim:worldsim/{name}", 2, max_episode_steps=3, render_mode="rgb_array", **where
    )
    envs = stack.enter_context(contextlib.closing(as_vec_env(batch)))
    model = SAC("MultiInputPolicy", envs, buffer_size=20, learning_starts=8, batch_size=4, seed=0)
    model.learn(12)
    assert len(model.ep_info_buffer) == len(model.ep_success_buffer) >= 4
    assert model.replay_buffer.timeouts.any()
    assert envs.render().shape == (128, 64, 3)


def test_what_it_cannot_adapt_is_refused(stack):
    with pytest.raises(ValueError, match="autoreset_mode"):
        as_vec_env(remote(stack, CountingEngine(), 1, autoreset_mode="SameStep"))
    with pytest.raises(ValueError, match="make_vec"):
        as_vec_env(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="Dict observations"):
        as_vec_env(gym.make_vec("CartPole-v1", 2))
