import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import worldsim
from worldsim.tabletop import FAMILIES, PlayActor
from worldsim.tabletop.drawing import draw
from worldsim.tabletop.physics import Physics, Scene
from worldsim.tabletop.scoring import block_positions, intact
from worldsim.tabletop.shapes import BLOCKS, TABLE_RGB
from worldsim.tabletop.tasks import Task

START = Scene(5 + 5j, [20 + 20j, 44 + 20j, 20 + 44j, 44 + 44j], [0.0] * 4)


def make(**kwargs):
    return gym.make("worldsim:worldsim/Tabletop-v0", **kwargs)


def solved(env, act, seed, family=None):
    env.reset(seed=seed, options={"family": family})
    while True:
        _, _, terminated, truncated, info = env.step(act())
        if terminated or truncated:
            return info["is_success"]


def test_passes_the_checker():
    check_env(make(render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_oracle_solves_each_family(family):
    env = make()
    wins = [
        solved(env, lambda: worldsim.tabletop.oracle_action(env), s, family) for s in range(100)
    ]
    assert np.mean(wins) >= 0.95


def test_random_actions_seldom_succeed():
    env = make()
    env.action_space.seed(0)
    assert np.mean([solved(env, env.action_space.sample, s) for s in range(120)]) <= 0.1


@pytest.mark.parametrize("family", FAMILIES)
def test_starts_are_unsolved_and_worded_in_many_ways(family):
    env = make(family=family)
    infos = [env.reset(seed=seed)[1] for seed in range(100)]
    assert not any(info["is_success"] for info in infos)
    assert len({info["instruction"] for info in infos}) > 25


@pytest.mark.parametrize(
    ("family", "direction", "inside", "outside"),
    [
        ("block_to_block", 1, 33.1 + 20j, 32.9 + 20j),
        ("block_to_place", 1 - 1j, 52 + 6.1j, 52 + 5.9j),
        ("block_by_offset", 1j, 20 + 31.1j, 20 + 30.9j),
        ("block_beside_block", -1, 27.1 + 20j, 26.9 + 20j),
        ("separate", 1, 25.9 + 20j, 26.1 + 20j),
    ],
)
def test_success_thresholds(family, direction, inside, outside):
    task = Task(family, START, 0, 1, complex(direction), slightly=False)
    verdicts = [
        task.solved(Scene(0j, [place, *START.blocks[1:]], START.angles))
        for place in (inside, outside)
    ]
    assert verdicts == [True, False]


def test_moving_what_should_stay_fails():
    point = Task("point", START, 0, 1, 1j, slightly=False)
    assert point.solved(Scene(12 + 20j, START.blocks, START.angles))
    assert not point.solved(Scene(15 + 20j, [22.1 + 20j, *START.blocks[1:]], START.angles))
    beside = Task("block_beside_block", START, 0, 1, -1 + 0j, slightly=False)
    assert not beside.solved(Scene(0j, [38 + 20j, 50 + 20j, *START.blocks[2:]], START.angles))


def test_a_free_pusher_moves_four_pixels_and_a_wall_stops_a_block():
    physics = Physics(START)
    assert physics.push(4 + 2j).pusher == pytest.approx(9 + 7j, abs=1e-6)
    physics = Physics(Scene(36 + 20j, START.blocks, START.angles))
    for _ in range(12):
        scene = physics.push(4)
    assert scene.blocks[1].real == pytest.approx(60, abs=0.15)
    assert scene.pusher.real == pytest.approx(53.5, abs=0.3)


def test_blocks_are_eight_to_ten_across_and_drawn_where_they_are():
    for block in BLOCKS:
        corners = np.concatenate(block.parts)
        assert 7.99 <= max(np.ptp(corners.real), np.ptp(corners.imag)) <= 10
    scene = Scene(5 + 5j, [place + 0.3 - 0.4j for place in START.blocks], [0.3, 1, 2, 3])
    assert np.abs(block_positions(draw(scene)) - scene.blocks).max() < 0.08


def test_a_block_with_a_piece_missing_is_not_intact():
    frame = draw(START)
    assert intact(frame)
    frame[16:19, 40:48] = TABLE_RGB
    assert not intact(frame)


def test_play_repeats_exactly_and_pushes_in_about_half_its_steps():
    env = make(terminate_on_success=False)
    actor = PlayActor(env)

    def episode(seed):
        observation, _ = env.reset(seed=seed)
        actor.reset()
        frames, places = [], []
        for _ in range(60):
            frames.append(env.step(actor.act(observation))[0]["pixels"])
            places.append(env.unwrapped.scene.blocks)
        return np.array(frames), (np.abs(np.diff(places, axis=0)) > 0.05).any(1).mean()

    episodes = [episode(seed) for seed in range(10)]
    assert 0.4 < np.mean([share for _, share in episodes]) < 0.7
    np.testing.assert_array_equal(episode(0)[0], episodes[0][0])


def test_bad_input_is_refused_and_leaves_the_episode_alone():
    env, twin = make(), make()
    with pytest.raises(ValueError, match="reset"):
        env.step([0, 0])
    env.reset(seed=1), twin.reset(seed=1)
    for action in ([np.nan, 0], [0, 0, 0], "left"):
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    with pytest.raises(ValueError, match="family"):
        env.reset(options={"family": "stack"})
    np.testing.assert_array_equal(env.step([7, -3])[0]["pixels"], twin.step([1, -1])[0]["pixels"])
