import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from worldsim.data.actors import RandomActor, SmoothRandomActor
from worldsim.data.collect import DEFAULT_STEP_LIMIT, collect
from worldsim.data.formats import open_dataset

BOX = spaces.Box(np.float32([-1, 0]), np.float32([1, 5]))


class CountingEnv(gymnasium.Env):
    """Shows the step's number, in buffers that it reuses, and remembers what it was given."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, steps=3, action_space=BOX, observe=None, info=None, render_mode=None):
        self.action_space, self.render_mode, self.steps = action_space, render_mode, steps
        self.observe = observe or (lambda frame, state: {"pixels": frame, "agent_pos": state})
        self.info = info or (lambda step: {})
        self.frame, self.state = np.zeros((4, 6, 3), np.uint8), np.zeros(1, np.float32)
        self.seeds, self.actions = [], []

    def reset(self, *, seed=None, options=None):
        self.frame[:], self.state[:], self.seed = 0, 0, seed
        return self.observe(self.frame, self.state), self.info(0)

    def step(self, action):
        self.frame += 1
        self.state += 1
        self.actions.append(action)
        step = int(self.state[0])
        if step == 1:
            self.seeds.append(self.seed)
        observation = self.observe(self.frame, self.state)
        return observation, step / 2, step == self.steps, False, self.info(step)

    def render(self):
        return self.frame


class Scripted:
    def __init__(self, *actions):
        self.actions = actions

    def reset(self):
        self.remaining = iter(self.actions)

    def act(self, obs):
        return next(self.remaining)


def record(path, env, actor=None, **options):
    collect(env, actor or RandomActor(env.action_space, 0), path / "data", **options)
    return open_dataset(path / "data")


def test_an_episode_is_recorded_as_it_happened(tmp_path, capsys):
    env = CountingEnv(info=lambda step: {"instruction": "count", "is_success": step == 2})
    dataset = record(tmp_path, env, Scripted([0.5, 1], [-7, 9], [0, 2]), episodes=2)
    episode = dataset.episode(1)
    assert episode.frames["pixels"][:, 0, 0, 0].tolist() == [0, 1, 2, 3]
    assert episode.states.tolist() == [[0], [1], [2], [3]]
    assert episode.actions.tolist() == [[0.5, 1], [-1, 5], [0, 2]]
    np.testing.assert_array_equal(episode.actions, env.actions[3:])
    assert episode.rewards.tolist() == [0.5, 1, 1.5]
    assert (episode.instruction, episode.success, episode.success_step) == ("count", True, 2)
    info = dataset.info
    assert (info.fps, info.action_low, info.action_high) == (20, (-1, 0), (1, 5))
    printed = capsys.readouterr()
    assert not printed.out and "2/2" in printed.err


@pytest.mark.parametrize(("info", "success"), [({}, None), ({"is_success": False}, False)])
def test_failure_differs_from_no_report(tmp_path, info, success):
    episode = record(tmp_path, CountingEnv(info=lambda step: info), episodes=1).episode(0)
    assert (episode.success, episode.success_step) == (success, None)


def test_labels_and_actions_can_be_left_out(tmp_path):
    env = CountingEnv(info=lambda step: {"instruction": "count", "is_success": True})
    dataset = record(tmp_path, env, episodes=1, actions=False, labels=False)
    kept = {name for name, value in vars(dataset.episode(0)).items() if value is not None}
    assert kept == {"frames", "states", "instruction"}
    assert (dataset.episode(0).instruction, dataset.info.action_dim) == ("", 0)


@pytest.mark.parametrize(
    ("observe", "cameras", "instruction"),
    [
        (lambda frame, state: frame, {"pixels": (4, 6)}, ""),
        (lambda frame, state: state, {"pixels": (4, 6)}, ""),
        (
            lambda frame, state: {"pixels": {"a": frame, "b": frame[:2]}, "instruction": "go"},
            {"a": (4, 6), "b": (2, 6)},
            "go",
        ),
    ],
)
def test_pictures_come_from_the_observation_or_the_render(tmp_path, observe, cameras, instruction):
    dataset = record(tmp_path, CountingEnv(observe=observe, render_mode="rgb_array"), episodes=1)
    assert (dataset.info.cameras, dataset.episode(0).instruction) == (cameras, instruction)
    for frames in dataset.episode(0).frames.values():
        assert frames[:, 0, 0, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("steps", "frames", "lengths"),
    [(3, 8, [4, 4]), (3, 9, [4, 4]), (3, 10, [4, 4, 2]), (None, 7, [7])],
)
def test_a_frame_budget_is_never_exceeded(tmp_path, steps, frames, lengths):
    assert record(tmp_path, CountingEnv(steps), frames=frames).lengths == lengths


def test_endless_episodes_stop_at_the_envs_limit_or_ours(tmp_path):
    limited = gymnasium.make(
        EnvSpec("Counting-v0", CountingEnv, max_episode_steps=5, disable_env_checker=True),
        steps=None,
    )
    dataset = record(tmp_path / "a", limited, episodes=1)
    assert (dataset.lengths, dataset.info.max_episode_steps) == ([6], 5)
    assert record(tmp_path / "b", CountingEnv(None), episodes=1).lengths == [DEFAULT_STEP_LIMIT + 1]


@pytest.mark.parametrize("actor", [RandomActor, SmoothRandomActor])
def test_appending_continues_the_recording_and_repeats_nothing(tmp_path, actor):
    whole, parts, other = CountingEnv(), CountingEnv(), CountingEnv()
    collect(whole, actor(BOX, 0), tmp_path / "whole", episodes=4)
    for _ in range(2):
        assert collect(parts, actor(BOX, 0), tmp_path / "parts", episodes=2, append=True) == 2
    collect(other, actor(BOX, 0), tmp_path / "other", episodes=4, seed=1)
    assert parts.seeds == whole.seeds
    np.testing.assert_array_equal(parts.actions, whole.actions)
    assert len({tuple(action) for action in parts.actions}) == 12
    assert len({*whole.seeds, *other.seeds}) == 8
    assert all(2**31 <= seed < 2**32 for seed in whole.seeds)


def test_an_interrupt_keeps_the_finished_episodes(tmp_path):
    def interrupt(step):
        if len(env.actions) == 8:
            raise KeyboardInterrupt
        return {}

    env = CountingEnv(info=interrupt)
    with pytest.raises(KeyboardInterrupt):
        record(tmp_path, env, episodes=5)
    assert record(tmp_path, CountingEnv(1), episodes=1, append=True).lengths == [4, 4, 2]


def test_discrete_actions_are_stored_one_hot(tmp_path):
    env = CountingEnv(action_space=spaces.Discrete(3, start=1))
    episode = record(tmp_path, env, Scripted(3, 1, 2), episodes=1).episode(0)
    assert episode.actions.tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


def test_infinite_bounds_and_a_missing_rate_are_not_recorded_as_fact(tmp_path, caplog):
    env = CountingEnv(action_space=spaces.Box(0, np.inf, (2, 2)))
    env.metadata = {}
    info = record(tmp_path, env, episodes=1).info
    assert (info.action_dim, info.action_low, info.action_high, info.fps) == (4, None, None, 10)
    assert "no render_fps" in caplog.text


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (CountingEnv(observe=lambda frame, state: state), {}, "render_mode"),
        (CountingEnv(action_space=spaces.MultiDiscrete([2, 2])), {}, "Only Box and Discrete"),
        (CountingEnv(), {"actor": Scripted([np.nan, 0])}, "does not fit"),
        (CountingEnv(), {"actor": Scripted([0])}, "does not fit"),
        (CountingEnv(action_space=spaces.Discrete(2)), {"actor": Scripted(2)}, "does not fit"),
        (CountingEnv(), {"episodes": None}, "one of"),
        (CountingEnv(), {"frames": 5}, "one of"),
        (CountingEnv(), {"episodes": 0}, "--episodes is 0"),
        (CountingEnv(), {"episodes": None, "frames": 1}, "--frames is 1"),
        (CountingEnv(), {"seed": -1}, "--seed is -1"),
    ],
)
def test_a_mistake_gets_one_error_and_writes_no_dataset(tmp_path, env, options, message):
    with pytest.raises(ValueError, match=message):
        record(tmp_path, env, **{"episodes": 1} | options)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    "space",
    [
        BOX,
        spaces.Box(np.float32([-np.inf, 3, -np.inf]), np.float32([np.inf, np.inf, -4])),
        spaces.Discrete(9),
    ],
)
def test_smooth_actions_fit_the_space_and_persist(space):
    actor = SmoothRandomActor(space, 0)
    actions = [actor.act(None) for _ in range(400)]
    assert all(space.contains(action) for action in actions)
    for series in np.reshape(actions, (400, -1)).T:
        assert np.corrcoef(series[1:], series[:-1])[0, 1] > 0.6
