"""Rounds, on an env that is not the tabletop."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch

import worldsim
from toy_envs import Dot, record
from toy_tasks import demonstrate
from worldsim.cli.main import main
from worldsim.data.formats import open_dataset
from worldsim.model.world import World
from worldsim.policy.rollouts import record_rollouts
from worldsim.rewards.loading import load_reward

pytestmark = pytest.mark.slow

REACH = "toy/Reach-v0"


class Reach(Dot):
    """The square is to get to the right edge, which is too far from some starts."""

    steps = 3

    def step(self, action):
        observation, _, _, truncated, _ = super().step(action)
        solved = bool(self.place[0] > 12)
        return observation, float(solved), solved, truncated, {"is_success": solved}

    def expert(self):
        return np.array([0.7, 0])


gym.register(REACH, Reach, disable_env_checker=True)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """The start of a `rounds` command."""
    folder = tmp_path_factory.mktemp("rounds")
    shown, play = demonstrate(Reach(), folder / "shown", 20), record(Dot(), folder / "play", 40)
    training = ["train", play, "--out", folder / "world", "--preset", "tiny", "--updates", 12]
    assert main([str(word) for word in training]) == 0
    return ["rounds", shown, "--world", folder / "world", "--minutes", 0.04]


def stages_of(policy):
    return [stage["stage"] for stage in worldsim.load_policy(policy).network.history]


def test_rounds_go_on_from_where_they_were_cut(given, cli, refused, tmp_path):
    command = [*given, "--env", REACH, "--rollouts", 40, "--out", tmp_path, "--json"]
    result = cli(*command, "--rounds", 1)
    assert 0 < result["rounds"][0]["rollout_success"] < 1
    assert stages_of(result["policy"]) == ["bc", "bc", "ppo"]
    assert load_reward(f"{result['world']}/reward", World.load(result["world"]).view).history

    first = tmp_path / "round-1"
    finished = {path: path.stat().st_mtime_ns for path in first.rglob("*")}
    shutil.copytree(first / "rollouts", tmp_path / "round-2" / "rollouts.unfinished")
    result = cli(*command, "--rounds", 2)
    assert finished == {path: path.stat().st_mtime_ns for path in first.rglob("*")}
    assert stages_of(result["policy"]).count("ppo") == 2
    one, two = (open_dataset(tmp_path / f"round-{n}" / "rollouts") for n in (1, 2))
    assert len(one) == len(two) == 40
    assert not np.array_equal(one.skim(0).actions, two.skim(0).actions)
    assert "other seed" in refused(*command, "--seed", 1)


@pytest.mark.parametrize(("successes", "clones"), [(3, False), (40, True)])
@pytest.mark.long
def test_a_later_round_clones_only_for_many_new_successes(given, cli, tmp_path, successes, clones):
    recorded = [demonstrate(Reach(), tmp_path / str(n), n) for n in (2, successes)]
    cli(*given, "--out", tmp_path / "out", "--rounds", 2, "--recordings", *recorded)
    assert (tmp_path / "out" / "round-2" / "cloned").exists() == clones


def test_a_robots_own_recordings_take_the_place_of_an_env(given, cli, refused, tmp_path):
    command = [*given, "--out", tmp_path / "out", "--rounds", 1, "--method", "reinforce"]
    assert "Record its successes and failures" in cli(*command)
    unflagged = record(Dot(), tmp_path / "unflagged", 3)
    assert "no success flag" in refused(*command, "--recordings", unflagged)
    recorded = demonstrate(Reach(), tmp_path / "recorded", 10)
    result = cli(*command, "--recordings", recorded, "--json")
    assert stages_of(result["policy"])[-1] == "reinforce"
    cloned = worldsim.load_policy(tmp_path / "out" / "round-1" / "cloned").network
    copied = load_reward(f"{result['world']}/reward", cloned.view).grounding.state_dict()
    assert all(value.equal(copied[key]) for key, value in cloned.grounding.state_dict().items())
    assert "other recordings" in refused(*command, "--recordings", unflagged)


def test_overwriting_spares_the_input(given, cli, refused, tmp_path):
    cli(*given, "--out", tmp_path / "out")
    inside = demonstrate(Reach(), tmp_path / "out" / "mine", 2)
    again = ["--out", tmp_path / "out", "--overwrite", "--recordings", inside]
    assert "input lies in" in refused(*given, *again)
    assert len(open_dataset(inside)) == 2


def test_rollouts_in_a_batch_are_those_of_one_env(tmp_path):
    policy, recorded = worldsim.load_policy("tabletop-bc"), []
    for count in (1, 4):
        envs = [gym.make("worldsim/Tabletop-v0", max_episode_steps=3) for _ in range(count)]
        record_rollouts(policy, envs, tmp_path / str(count), 6, torch.zeros(2), seed=0)
        dataset = open_dataset(tmp_path / str(count))
        recorded.append([dataset.skim(index) for index in range(len(dataset))])
    for alone, together in zip(*recorded, strict=True):
        assert alone.instruction == together.instruction
        np.testing.assert_allclose(alone.actions, together.actions, atol=0.01)


def test_a_policy_for_another_world_is_refused_before_any_work(given, refused, tmp_path):
    out = tmp_path / "out"
    assert "bc --world" in refused(*given, "--policy", "tabletop-bc", "--out", out)
    assert not out.exists()
