"""Explorers, and `collect --explore`."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from benchmarks.exploration.chain import Chain, final_return
from benchmarks.exploration.noise import Television
from benchmarks.exploration.watched import Aimless, Traced, Traces
from conftest import TABLETOP
from toy_envs import Dot, places
from worldsim import load_policy
from worldsim.data.actors import SmoothRandomActor
from worldsim.data.formats import open_dataset
from worldsim.exploration.archive import Archive, Way, cell_of
from worldsim.exploration.diayn import Skills, skill_name
from worldsim.exploration.go_explore import GoExplore
from worldsim.exploration.methods import method
from worldsim.exploration.site import Budget, Site
from worldsim.exploration.thompson import Bandit, Thompson
from worldsim.policy.policy import Policy

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("worldsim.policy.newcomer.PLAY_FRAMES", 200)
    monkeypatch.setattr("worldsim.grounding.parts.UPDATES", 100)


class Ledge(gym.Env):
    """A walk along a row, at whose end is a reward. A wrong step ends it."""

    metadata = {"render_fps": 10, "render_modes": []}  # noqa: RUF012
    action_space = spaces.Discrete(3)
    observation_space = spaces.Box(0, 255, (8, 11, 3), np.uint8)

    def __init__(self, slip=0.0):
        self.slip, self.furthest = slip, 0

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.observe(), {}

    def step(self, action):
        slips = self.slip and self.np_random.random() < self.slip
        falls = not slips and action != self.place % 3
        self.place += not (falls or slips)
        self.furthest = max(self.furthest, self.place)
        return self.observe(), float(self.place == 10), falls or self.place == 10, False, {}

    def observe(self):
        picture = np.zeros((8, 11, 3), np.uint8)
        picture[:, self.place] = 255
        return picture

    def snapshot(self):
        return bytes([self.place])

    def restore(self, snapshot):
        (self.place,) = snapshot
        return self.observe(), {}


gym.register("Ledge-v0", Ledge, max_episode_steps=40)
gym.register("Dot-v0", lambda: Dot(with_state=True), disable_env_checker=True)


def run(explorer, env, frames, **more):
    Site(lambda: env, Budget(frames), **more).run(explorer)
    return explorer


@pytest.mark.parametrize("return_by", ["snapshot", "replay"])
def test_go_explore_gets_further_than_restarts_and_each_way_replays(return_by):
    explorer, wandering = run(GoExplore(return_by), Ledge(), 6000), Ledge()
    run(Aimless(SmoothRandomActor), wandering, 6000)
    assert max(way.score for way in explorer.best.values()) == 1
    assert wandering.furthest < 7
    for cell, entry in explorer.archive.entries.items():
        env = Ledge()
        observation, _ = env.reset(seed=entry.way.seed)
        for stage in entry.way.stages():
            observation = env.step(stage.action)[0]
        assert cell_of(observation) == cell


def test_a_policy_returns_where_luck_spoils_a_replay():
    env = Ledge(slip=0.3)
    env.np_random = np.random.default_rng(0)
    assert run(GoExplore("policy"), env, 6000).best


@pytest.mark.parametrize("env_id", ["ale_py:ALE/MontezumaRevenge-v5", "worldsim/Imagined-v0"])
def test_after_a_real_snapshot_the_way_still_replays(env_id, monkeypatch):
    monkeypatch.setattr("worldsim.exploration.go_explore.TRIP_STEPS", 15)
    monkeypatch.setattr("worldsim.exploration.go_explore.NEW_STARTS", 1)
    explorer, env = (
        run(GoExplore(), gym.make(env_id), 150 if "Imagined" in env_id else 900),
        gym.make(env_id),
    )
    way = max((entry.way for entry in explorer.archive.entries.values()), key=lambda w: w.steps)
    assert way.steps > 15
    env.reset(seed=way.seed)
    assert [cell_of(env.step(stage.action)[0]) for stage in way.stages()][-1] == way.cell


def test_the_archive_keeps_the_best_way_and_its_bounds():
    archive = Archive(most_cells=50, most_bytes=3000)
    archive.add(Way(0, b"here", 1, 9), ())
    better = [archive.wants(Way(0, b"here", *rank)) for rank in ((2, 20), (1, 8), (1, 9), (0, 1))]
    assert better == [True, True, False, False]
    archive.visit({b"here"})
    for size, most in ((1, 50), (100, 30)):
        for number in range(200):
            archive.add(Way(0, f"{size} {number}".encode()), (bytes(size),))
            assert sum(len(b"".join(e.snapshot)) for e in archive.entries.values()) <= 3000
            assert len(archive.entries) <= 50
        assert len(archive.entries) >= most - 6
    assert b"here" not in archive.entries


def test_go_explore_ends_by_imitating_its_best_way(cli, tmp_path):
    how = ["--explore", "go-explore", "--frames", 3000, "--save-policy", tmp_path / "policy"]
    cli("collect", "Ledge-v0", "--out", tmp_path / "data", *how)
    env = Ledge(slip=0.3)
    env.np_random = np.random.default_rng(0)
    policy, (observation, _), over = load_policy(tmp_path / "policy").for_env(env), env.reset(), 0
    while not over:
        observation, reward, over, *_ = env.step(policy.act(observation))
    assert reward == 1


def test_one_head_an_episode_solves_the_chain():
    assert final_return("bootstrapped", 0, states=12, episodes=100) == Chain(12).best_return
    assert final_return("ε-greedy", 0, states=12, episodes=100) < 1


def test_thompson_sampling_settles_on_the_best_arm_after_trying_all():
    random, odds = np.random.default_rng(0), [0.2, 0.5, 0.8]
    bandit, plays = Bandit(3, random), []
    for _ in range(600):
        plays.append(arm := bandit.choose())
        bandit.learn(arm, random.random() < odds[arm])
    assert set(plays) == {0, 1, 2}
    assert plays[300:].count(2) > 280


class Stuck(Dot):
    """One of its tasks always shows the same."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stuck = (options or {}).get("stuck")
        self.place = np.array([8.0, 8.0]) if self.stuck else self.place
        return self.observe(), {}

    def motion(self, action):
        return 0 if self.stuck else super().motion(action)


def test_thompson_prefers_the_task_that_shows_new_things():
    tasks = [{"stuck": True}, {"stuck": False}]
    explorer = Thompson(lambda env: SmoothRandomActor(env.action_space, 0), tasks)
    stuck, free = run(explorer, Stuck(), 900).plays
    assert free > 3 * stuck > 0


def test_skills_can_be_told_apart_by_where_they_end():
    skills, env = Skills(4), Dot()
    Site(Dot, Budget(14_000)).run(skills)

    def told_apart(name):
        policy, shifts = Policy(skills.learned(env)), np.zeros((4, 20, 2))
        for skill, seed in np.ndindex(4, 20):
            observation = first = env.reset(seed=20 * skill + seed)[0]
            policy.reset()
            for _ in range(env.steps):
                observation = env.step(policy.act(observation | {"instruction": name(skill)}))[0]
            shifts[skill, seed] = places(observation["pixels"]) - places(first["pixels"])
        gaps = np.linalg.norm(shifts[:, 10:, None] - shifts[:, :10].mean(1), axis=3)
        return (gaps.argmin(2) == np.arange(4)[:, None]).mean()

    assert told_apart(skill_name) > 0.8
    assert told_apart(lambda skill: skill_name(0)) < 0.5


def test_auto_finds_contact_even_beside_static(monkeypatch):
    monkeypatch.undo()
    traces = Traces()
    Site(lambda: Television(Traced(traces), always=True), Budget(6000)).run(method("auto")())
    assert traces.pushing(3500) > 0.2  # Random actions: under a tenth.


@pytest.mark.parametrize("name", ["auto", "rnd", "diayn", "go-explore", "thompson"])
def test_what_is_recorded_is_what_happened(cli, tmp_path, name):
    how = ["--explore", name, "--frames", 1000, "--json"]
    written = cli("collect", "Dot-v0", "--out", tmp_path / "data", *how)["episodes"]
    data = open_dataset(tmp_path / "data")
    assert len(data) == written
    assert 999 <= sum(data.lengths) <= 1000
    for episode in map(data.episode, range(len(data))):
        expected = (episode.states[:-1] + 2 * episode.actions).clip(2, 14)
        np.testing.assert_allclose(episode.states[1:], expected, atol=1e-4)


def test_episodes_are_counted_and_appended_anew_without_the_tabletops_task(cli, tmp_path):
    how = ["collect", TABLETOP, "--out", tmp_path / "data", "--explore", "auto", "--episodes", 6]
    cli(*how)
    cli(*how, "--append")
    data = open_dataset(tmp_path / "data")
    episodes = list(map(data.episode, range(len(data))))
    assert len({episode.frames["pixels"].tobytes() for episode in episodes}) == 12
    assert {(episode.instruction, episode.success) for episode in episodes} == {("", None)}


def test_the_policy_may_not_replace_the_data(refused, tmp_path):
    how = ["--explore", "rnd", "--out", tmp_path / "both", "--save-policy", tmp_path / "both"]
    assert "would replace" in refused("collect", TABLETOP, *how)


def test_an_env_that_only_renders_can_be_explored(cli, tmp_path):
    class Hidden(Ledge):
        metadata = {"render_fps": 10, "render_modes": ["rgb_array"]}  # noqa: RUF012
        render_mode, observation_space = "rgb_array", spaces.Discrete(11)
        observe, render = (lambda self: self.place), Ledge.observe

    gym.register("Hidden-v0", lambda: Hidden())
    for name in ("bootstrapped-dqn", "go-explore", "auto"):
        cli("collect", "Hidden-v0", "--out", tmp_path / name, "--explore", name, "--frames", 900)
        assert sum(open_dataset(tmp_path / name).lengths) >= 899


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--skills", 4], "no --explore"),
        (["--explore", "auto", "--skills", 4], "Leave out --skills"),
        (["--explore", "auto", "--save-policy", "p"], "Leave out --save-policy"),
        (["--explore", "icm", "--policy", "random"], "its own actions"),
        (["--explore", "thompson", "--policy", "oracle"], "hidden state"),
        (["--explore", "bootstrapped-dqn"], "needs Discrete"),
        (["--explore", "go-explore", "--return-by", "snapshot"], "no snapshots"),
        (["--explore", "auto", "--frames", 1], "2 or more"),
        (
            ["--explore", "go-explore", "--frames", 9, "--env-kwargs", json.dumps({"a": 1})],
            "Cannot",
        ),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(refused, tmp_path, words, cause):
    assert cause in refused("collect", TABLETOP, "--out", tmp_path / "data", *words)
    assert not (tmp_path / "data").exists()
