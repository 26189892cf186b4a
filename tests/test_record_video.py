"""Gymnasium's own `RecordVideo`, on each kind of env."""

import av
import gymnasium as gym
import numpy as np
import pytest

from fake_engine import ROBOT, CountingEngine
from worldsim_server.server import running

STEPS = 4


@pytest.fixture(params=["Tabletop", "Imagined", "Remote"])
def named(request):
    """An id and its keywords. The remote world has two cameras, and frames of an odd width."""
    kwargs = {"render_mode": "rgb_array", "max_episode_steps": STEPS, "terminate_on_success": False}
    env_id = f"worldsim:worldsim/{request.param}-v0"
    if request.param == "Remote":
        with running(CountingEngine(ROBOT)) as address:
            yield env_id, kwargs | {"address": address}
    else:
        yield env_id, kwargs


def assert_shows(path, frames, fps):
    with av.open(path) as video:
        assert video.streams.video[0].average_rate == fps
        decoded = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode()])
    assert decoded.shape == np.shape(frames)
    # Compression blurs colour, so this asks only that the pictures be much alike.
    assert np.corrcoef(decoded.mean(-1).ravel(), np.mean(frames, -1).ravel())[0, 1] > 0.7


def test_an_episode_is_recorded(named, tmp_path):
    env = gym.wrappers.RecordVideo(gym.make(named[0], **named[1]), tmp_path / "videos")
    env.reset(seed=0)
    frames = [env.render()]
    for _ in range(STEPS):
        env.step(env.action_space.low)
        frames.append(env.render())
    env.close()
    assert_shows(tmp_path / "videos/rl-video-episode-0.mp4", frames, env.metadata["render_fps"])


def test_a_vector_envs_episodes_are_recorded_side_by_side(named, tmp_path):
    envs = gym.wrappers.vector.RecordVideo(
        gym.make_vec(named[0], 2, **named[1]), tmp_path / "videos"
    )
    envs.reset(seed=0)
    frames = [np.hstack(envs.render())]
    for _ in range(2 * STEPS + 1):
        envs.step(envs.action_space.low)
        frames.append(np.hstack(envs.render()))
    envs.close()
    for episode, shown in enumerate(np.split(np.stack(frames), 2)):
        path = tmp_path / f"videos/rl-video-episode-{episode}.mp4"
        assert_shows(path, shown, envs.metadata["render_fps"])
