"""Gymnasium behaviour, checked on every engine both in process and over gRPC.

To run it on another host, import * from here and override the fixture `serve`. If that host runs
its engines in other processes, override `watched` with a skip.
"""

import contextlib
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

from fake_engine import PLAIN, ROBOT, CountingEngine
from worldsim.simulator.simulator import load_simulator
from worldsim.simulator.snapshots import Snapshot
from worldsim_client.backend import HISTORY
from worldsim_client.spaces import decode_instruction, pixel_keys
from worldsim_server.server import running

# Tests of `make` run on all of these. An engine must give the same results in any batch.
ENGINES = {
    "plain": partial(CountingEngine, PLAIN),
    "robot": partial(CountingEngine, ROBOT),
    "tabletop": partial(load_simulator, "tabletop", device="cpu"),
}


class Maker:
    """Makes envs of one engine through Gymnasium, as a user would, and closes them afterwards."""

    def __init__(self, engine, serve, stack):
        self.engine, self.spec, self._stack = engine, engine.spec, stack
        if serve:
            self._id = "worldsim_client:worldsim/Remote-v0"
            self._kwargs = {"address": stack.enter_context(serve(engine))}
        else:
            self._id, self._kwargs = "worldsim:worldsim/Imagined-v0", {}
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            patch.setattr("worldsim.simulator.envs._load_engine", lambda *_: engine)

    def env(self, **kwargs):
        return self._stack.enter_context(gym.make(self._id, **self._kwargs, **kwargs))

    def vector(self, count, **kwargs):
        envs = gym.make_vec(self._id, count, **self._kwargs, **kwargs)
        self._stack.callback(envs.close)
        return envs

    def actions(self, *leading):
        """In the middle of the bounds."""
        middle = np.mean([self.spec.action_low, self.spec.action_high], 0, np.float32)
        return np.tile(middle, (*leading, 1))

    def history(self, count):
        random = np.random.default_rng(count)
        pixels = {
            name: random.integers(256, size=(count, *size, 3), dtype=np.uint8)
            for name, size in self.spec.cameras.items()
        }
        options = {"pixels": pixels, "actions": self.actions(count - 1)}
        if self.spec.state_dim:
            options["agent_pos"] = random.random((count, self.spec.state_dim), np.float32)
        return options


@pytest.fixture(params=[None, running], ids=["in_process", "remote"])
def serve(request):
    """Takes an engine, and gives a context manager that yields its address."""
    return request.param


@pytest.fixture
def maker_of(serve):
    with contextlib.ExitStack() as stack:
        yield lambda engine: Maker(engine, serve, stack)


@pytest.fixture(scope="module", params=list(ENGINES))
def engine(request):
    return ENGINES[request.param]()


@pytest.fixture
def make(maker_of, engine):
    return maker_of(engine)


@pytest.fixture
def robot(maker_of):
    """For tests that need to know what the engine returns."""
    return maker_of(CountingEngine(ROBOT))


@pytest.fixture
def watched(robot):
    """For tests that look inside the engine."""
    return robot


def assert_same(ours, theirs):
    assert data_equivalence(ours, theirs, exact=True), f"{ours}\n!=\n{theirs}"


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_passes_gymnasiums_checker(make):
    check_env(make.env(render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_env_matches_sync_vector_env(make, mode):
    common = {"max_episode_steps": 4, "render_mode": "rgb_array"}
    ours = make.vector(3, autoreset_mode=mode, **common)
    sync = make.vector(
        3, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **common
    )
    assert ours.metadata == sync.metadata
    assert (ours.observation_space, ours.action_space) == (
        sync.observation_space,
        sync.action_space,
    )
    assert_same(ours.reset(seed=5), sync.reset(seed=5))
    ours.action_space.seed(0)
    for step in range(1, 19):
        actions = ours.action_space.sample()
        if step in (2, 3, 13):  # The counting engine then ends one env early.
            actions[step % 3, 0] = 1e6
        result = ours.step(actions)
        assert_same(result, sync.step(actions))
        ended = result[2] | result[3]
        if mode is AutoresetMode.DISABLED and ended.any():
            options = {"reset_mask": ended}
            assert_same(ours.reset(options=options), sync.reset(options=options))
        if step == 4:
            seeds, options = [None, 9, 3], {"reset_mask": np.array([True, False, True])}
            assert_same(*(envs.reset(seed=seeds, options=options) for envs in (ours, sync)))
        if step == 12:
            assert_same(ours.reset(), sync.reset())
    assert_same(ours.render(), sync.render())


@pytest.mark.parametrize("extra", [None, -2, 2])
def test_time_limit_is_the_worlds_unless_given(make, extra):
    limit = make.spec.max_episode_steps + (extra or 0)
    kwargs = {"terminate_on_success": False} | ({"max_episode_steps": limit} if extra else {})
    env, envs = make.env(**kwargs), make.vector(1, **kwargs)
    with gym.make(env.spec) as remade:
        for each, action in [
            (env, make.actions()),
            (remade, make.actions()),
            (envs, make.actions(1)),
        ]:
            each.reset(seed=0)
            truncations = [bool(each.step(action)[3]) for _ in range(limit)]
            assert truncations == [False] * (limit - 1) + [True]


def test_time_limit_can_be_turned_off(robot):
    env, envs = robot.env(max_episode_steps=-1), robot.vector(1, max_episode_steps=-1)
    for each, action in [(env, robot.actions()), (envs, robot.actions(1))]:
        each.reset()
        assert not any(each.step(action)[3] for _ in range(2 * ROBOT.max_episode_steps))


@pytest.mark.parametrize("terminate", [True, False])
def test_step_reports_the_engines_results(robot, terminate):
    env = robot.env(terminate_on_success=terminate)
    _, info = env.reset(options={"instruction": "wave"})
    assert info == {"instruction": "wave", "is_success": False}
    assert env.step(robot.actions())[1:4] == (1.0, False, False)
    _, *ending, info = env.step([1, -0.5, 0.2])
    assert ending == [2.0, terminate, False]
    assert info == {"instruction": "wave", "is_success": True, "uncertainty": 0.5}


def test_actions_outside_the_bounds_are_clipped(make):
    env, results = make.env(), []
    for action in (make.spec.action_high, np.full(len(make.spec.action_high), 1e300)):
        env.reset(seed=1)
        results.append(env.step(action))
    assert_same(*results)


@pytest.mark.parametrize("vector", [False, True])
def test_refusals_leave_episodes_and_seeds_as_they_were(make, vector):
    env, twin = (make.vector(2) if vector else make.env() for _ in range(2))
    action = make.actions(2) if vector else make.actions()
    assert_same(env.reset(seed=3), twin.reset(seed=3))
    last_is_nan = action.copy()
    last_is_nan.flat[-1] = np.nan
    for bad in (last_is_nan, action + np.inf, action[..., :-1], action[None], "left", None):
        with pytest.raises(ValueError, match="action"):
            env.step(bad)
    for bad in ({"seed": -1}, {"seed": 0.5}, {"seed": 8, "options": {"pixels": np.zeros(3)}}):
        with pytest.raises(ValueError, match=r"seed|pixels"):
            env.reset(**bad)
    assert_same(env.step(action), twin.step(action))
    assert_same(env.reset(), twin.reset())


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize("seed", [None, 8])
def test_a_reset_that_the_engine_refuses_uses_no_seed(watched, monkeypatch, vector, seed):
    def refuse(slots, starts):
        raise ValueError("Not today.")

    env, twin = (watched.vector(2) if vector else watched.env() for _ in range(2))
    assert_same(env.reset(seed=3), twin.reset(seed=3))
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="Not today"):
        patch.setattr(watched.engine, "reset", refuse)
        env.reset(seed=seed)
    assert_same(env.reset(), twin.reset())


def test_step_before_reset_is_refused(make):
    for env, action in [(make.env(), make.actions()), (make.vector(2), make.actions(2))]:
        with pytest.raises(ValueError, match=r"Call reset\(\) before step"):
            env.step(action)
        env.reset()
        assert env.step(action)[0] in env.observation_space


def test_an_ended_env_must_be_reset_when_autoreset_is_disabled(robot):
    envs = robot.vector(2, autoreset_mode="Disabled")
    envs.reset()
    envs.step([[0, 0, 0.2], [1, 0, 0.2]])
    with pytest.raises(ValueError, match=r"Envs \[1\] have ended"):
        envs.step(robot.actions(2))
    envs.reset(options={"reset_mask": np.array([False, True])})
    assert envs.step(robot.actions(2))[1].tolist() == [2, 1]


@pytest.mark.parametrize("count", [1, 2, HISTORY + 2])
def test_an_episode_starts_from_given_frames(make, count):
    env, options = make.env(), make.history(count) | {"instruction": "pousse ça"}
    observation, info = env.reset(options=options)
    for name, key in pixel_keys(make.spec.cameras).items():
        assert_same(observation[key], options["pixels"][name][-1])
    assert decode_instruction(observation["instruction"]) == info["instruction"] == "pousse ça"
    assert env.step(make.actions())[0] in env.observation_space


def test_an_observation_can_start_an_episode(make):
    env, keys = make.env(), pixel_keys(make.spec.cameras).values()
    observation, info = env.reset(seed=0)
    pixels = {key: observation[key] for key in keys} if len(keys) > 1 else observation["pixels"]
    options = {"pixels": pixels, "first_frame": pixels, "agent_pos": observation.get("agent_pos")}
    again, _ = env.reset(seed=1, options=options | {"instruction": info["instruction"]})
    assert_same(again, observation)


def test_a_long_history_is_cut_but_keeps_its_first_frame(watched):
    options = watched.history(HISTORY + 2)
    options["actions"][:, 1] = np.arange(HISTORY + 1)
    watched.env().reset(options=options)
    (start,) = watched.engine.starts
    assert_same(start.pixels["hand"], options["pixels"]["hand"][2:])
    assert_same(start.first_frame["hand"], options["pixels"]["hand"][0])
    assert_same(start.agent_pos, options["agent_pos"][2:])
    assert_same(start.actions, options["actions"][2:].clip(max=2))


def test_bad_reset_options_are_named(watched):
    env, good = watched.env(), watched.history(HISTORY + 2)
    top, hand = good["pixels"].values()
    for change, message in [
        ({"family": "point"}, "no reset option 'family'"),
        ({"reset_mask": [True]}, "no reset option 'reset_mask'"),
        ({"instruction": 7}, "is text"),
        ({"instruction": "é" * 257}, "514 bytes"),
        ({"pixels": None}, "Give `pixels` with it"),
        ({"pixels": top}, "as a dict"),
        ({"pixels": {"top": top}}, "needs .'top', 'hand'"),
        ({"pixels": {"top": top, "hand": hand[1:]}}, "camera 'hand'"),
        ({"pixels": {"top": top / 255, "hand": hand}}, "is float64"),
        ({"pixels": {"top": top[:0], "hand": hand[:0]}}, r"shape \(0, "),
        ({"first_frame": good["pixels"]}, "`first_frame` of camera"),
        ({"agent_pos": None}, "has robot state"),
        ({"agent_pos": good["agent_pos"][1:]}, "a row for each frame"),
        ({"agent_pos": np.full((HISTORY + 2, 3), 1e300)}, "NaN or infinity"),
        ({"agent_pos": [[1, 2], [3]]}, "rectangular"),
        ({"actions": good["actions"][1:]}, "between the 6 frames"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.reset(options=good | change)
    assert not watched.engine.starts


def test_state_is_refused_by_a_world_without_it(maker_of):
    make = maker_of(CountingEngine(PLAIN))
    with pytest.raises(ValueError, match="no robot state"):
        make.env().reset(options=make.history(1) | {"agent_pos": [0.0]})


def test_vector_options_apply_to_the_envs_being_reset(robot):
    envs = robot.vector(3)
    with pytest.raises(ValueError, match="first reset must start every env"):
        envs.reset(options={"reset_mask": np.array([True, False, True])})
    assert envs.reset(options={"instruction": "x"})[1]["instruction"].tolist() == ["x"] * 3
    options = robot.history(1) | {"instruction": list("abc"), "reset_mask": np.arange(3) != 1}
    observations, infos = envs.reset(options=options)
    assert "reset_mask" in options
    assert infos["instruction"].tolist() == ["a", None, "c"]
    assert [decode_instruction(text) for text in observations["instruction"]] == list("axc")
    assert (observations["agent_pos"] == options["agent_pos"]).all(1).tolist() == [1, 0, 1]
    for bad in ([False] * 3, [1, 0, 1], [True]):
        with pytest.raises(ValueError, match="`reset_mask` must be"):
            envs.reset(options={"reset_mask": np.array(bad)})
    for bad in ({"seed": [1, 2]}, {"options": {"instruction": ["a"]}}):
        with pytest.raises(ValueError, match="each of the 3 envs"):
            envs.reset(**bad)


def test_render_shows_every_camera_even_if_the_observation_is_edited(robot):
    env = robot.env(render_mode="rgb_array")
    observation, _ = env.reset()
    expected = np.zeros((6, 13, 3), np.uint8)
    expected[:, :8], expected[:4, 8:] = observation["pixels.top"], observation["pixels.hand"]
    observation["pixels.top"][:] = 0
    assert_same(env.render(), expected)
    assert env.metadata["render_fps"] == ROBOT.fps


def test_bad_keywords_take_no_slots(watched):
    for name, value in [("autoreset_mode", "x"), ("max_episode_steps", 0), ("render_mode", "ansi")]:
        with pytest.raises(ValueError, match=name):
            watched.vector(2, **{name: value})
    with pytest.raises(ValueError, match="num_envs"):
        watched.vector(0)
    assert not watched.engine.episodes


def test_a_closed_env_says_so(robot):
    env = robot.env()
    env.reset()
    env.close()
    with pytest.raises((ValueError, ConnectionError), match="was closed"):
        env.step(robot.actions())


def plan_for(env, steps):
    env.action_space.seed(steps)
    return np.stack([env.action_space.sample() for _ in range(steps)])


@pytest.mark.parametrize("steps_before", [0, 2])
def test_a_snapshot_continues_in_another_env_and_in_its_own(make, steps_before):
    env, other = (make.env(max_episode_steps=5) for _ in range(2))
    observation, info = env.reset(seed=4, options={"instruction": "pousse ça"})
    for action in plan_for(env, 2)[:steps_before]:
        observation, *_, info = env.step(action)
        del info["uncertainty"]
    snapshot, plan = env.unwrapped.snapshot(), plan_for(env, 5 - steps_before)
    expected = [env.step(action) for action in plan]
    assert [step[3] for step in expected] == [False] * (len(plan) - 1) + [True]
    for each in (other, env, env):
        assert_same(each.unwrapped.restore(snapshot), (observation, info))
        assert each.unwrapped.snapshot() == snapshot
        assert_same([each.step(action) for action in plan], expected)


def test_one_snapshot_branches_into_a_vector_env(make):
    env, envs = make.env(), make.vector(3)
    env.reset(seed=2)
    snapshot, plan = env.unwrapped.snapshot(), plan_for(envs, 2)
    envs.restore(snapshot)
    observations, rewards, *_ = envs.step_many(plan)[-1]
    for branch in range(3):
        env.unwrapped.restore(snapshot)
        observation, reward, *_ = [env.step(action) for action in plan[:, branch]][-1]
        assert_same({key: values[branch] for key, values in observations.items()}, observation)
        assert rewards[branch] == reward


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_env_restores_some_envs_and_knows_which_had_ended(robot, mode):
    source, envs = robot.vector(3), robot.vector(3, autoreset_mode=mode)
    source.reset(seed=0)
    source.step([[1, 0, 0.2], [0, 0, 0.2], [0, 0, 0.2]])
    snapshots = source.snapshot(np.array([True, True, False]))
    assert snapshots[2] is None
    with pytest.raises(ValueError, match="a snapshot for every env"):
        envs.restore(snapshots)
    envs.reset(seed=9)
    _, infos = envs.restore(snapshots)
    assert infos["is_success"].tolist() == [True, False, False]
    assert infos["_instruction"].tolist() == [True, True, False]
    assert envs.step([[0, 0, 0.2], [0, 0, 0.2], [1, 0, 0.2]])[1].tolist() == [0, 2, 1]
    assert envs.step(robot.actions(3))[1][:2].tolist() == [1, 3]


def test_a_bad_snapshot_is_refused_and_changes_no_episode(make):
    envs, twin = make.vector(2), make.vector(2)
    with pytest.raises(ValueError, match="has not started"):
        envs.snapshot()
    envs.reset(seed=0)
    good = envs.snapshot()[0]
    assert_same(envs.reset(seed=1), twin.reset(seed=1))
    foreign = Snapshot("", 0, False, b"").sealed(SimpleNamespace(identity=b"elsewhere"))
    altered = [
        good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]
        for at in (0, 30, 52, len(good) // 2, len(good) - 1)
    ]
    for bad, message in [
        *((data, "cut or altered") for data in (b"", good[:-1], good[:40], good * 2, *altered)),
        (foreign, "another world"),
        (good.hex(), "bytes from snapshot"),
    ]:
        with pytest.raises(ValueError, match=message):
            envs.restore([good, bad])
    with pytest.raises(ValueError, match="each of the 2 envs"):
        envs.restore([good])
    assert_same(envs.step(make.actions(2)), twin.step(make.actions(2)))


@pytest.mark.parametrize("vector", [False, True])
def test_many_steps_in_a_call_equal_single_steps(make, vector):
    how = {"max_episode_steps": 3, "terminate_on_success": False}
    env, twin = (make.vector(2, **how) if vector else make.env(**how) for _ in range(2))
    assert_same(env.reset(seed=6), twin.reset(seed=6))
    plan = plan_for(env, 3)
    last_is_nan = plan.copy()
    last_is_nan.flat[-1] = np.nan
    for bad in (last_is_nan, plan[:0], plan[0], None, plan[:1].repeat(1025, 0)):
        with pytest.raises(ValueError, match="action"):
            env.unwrapped.step_many(bad)
    assert_same(env.unwrapped.step_many(plan), [twin.step(action) for action in plan])
    assert_same(env.step(plan[0]), twin.step(plan[0]))


def test_an_env_that_ends_among_many_steps_has_ended_afterwards(robot):
    envs, plan = robot.vector(2), robot.actions(3, 2)
    envs.reset()
    plan[1, 0, 0] = 1
    assert [step[2].tolist() for step in envs.step_many(plan)] == [[0, 0], [1, 0], [0, 0]]
    with pytest.raises(ValueError, match=r"Envs \[0\] have ended"):
        envs.step_many(plan)
    assert envs.step(plan[0])[1].tolist() == [0, 4]
