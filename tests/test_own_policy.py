"""A torch module of the user's as the policy."""

import re
import runpy
import shutil
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import worldsim
from conftest import TABLETOP
from toy_envs import Dot, record
from toy_tasks import Rig, Told, demonstrate
from worldsim.data.corpus import load_corpus
from worldsim.policy.cloning import clone
from worldsim.policy.own import OwnNetwork
from worldsim.policy.ppo import PPO, Settings
from worldsim.storage.formats import read_manifest, write_manifest

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_policy.py"
PUSHER = f"{EXAMPLE}:Pusher"
WAYS = {"nach links, über": (-1, 0), "右": (1, 0)}


class Steady(nn.Module):
    """Two actions at a time, whatever it sees. It has tied weights, and a frozen one."""

    pace = 10

    def __init__(self, view):
        super().__init__()
        self.chunk = self.tied = nn.Parameter(torch.zeros(2, len(view.action_low)))
        self.frozen = nn.Parameter(torch.ones(()), requires_grad=False)
        self.middle = (torch.tensor(view.action_low) + torch.tensor(view.action_high)) / 2

    def forward(self, frames, state, instructions):
        self.given = frames, state, instructions
        return (self.middle + self.frozen * self.chunk).expand(len(state), -1, -1)


@pytest.fixture(scope="module")
def errands(tmp_path_factory):
    return demonstrate(Told(WAYS), tmp_path_factory.mktemp("errands") / "data", 8)


@pytest.fixture
def cloned(cli, errands, tmp_path):
    cli("bc", errands, "--model", PUSHER, "--updates", 1, "--out", tmp_path / "cloned")
    return tmp_path / "cloned"


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    sizes = ["--minutes", "0.002", "--demonstrations", "4", "--episodes", "2"]
    monkeypatch.setattr("sys.argv", ["own_policy.py", str(tmp_path), *sizes])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert re.findall(r"(\w+): true success", capsys.readouterr().out) == ["cloned", "tuned"]
    history = worldsim.load_policy(f"{tmp_path / 'tuned'}@{PUSHER}").network.history
    assert len(history) == 2 and history[1]["steps"] > 0


def test_it_is_cloned_and_scored_by_the_commands(cli, errands, tmp_path):
    name = f"{tmp_path / 'bc'}@{PUSHER}"
    cli("bc", errands, "--model", PUSHER, "--updates", 50, "--out", tmp_path / "bc")
    policy, observation = worldsim.load_policy(name), Told(WAYS).reset(seed=0)[0]
    for text, way in WAYS.items():
        np.testing.assert_allclose(policy.act(observation | {"instruction": text}), way, atol=0.25)
    cli("rl", name, "--env", TABLETOP, "--updates", 1, "--out", tmp_path / "rl")
    scoring = ("--env", TABLETOP, "--episodes", 2, "--json")
    assert cli("eval", f"{tmp_path / 'rl'}@{PUSHER}", *scoring)["episodes"] == 2


def test_inputs_and_actions_are_as_documented_even_after_the_bounds_widen(tmp_path):
    near, far = (
        load_corpus([demonstrate(Rig(offset), tmp_path / str(offset), 10)]) for offset in (100, 102)
    )
    network = OwnNetwork(near.view, Steady)
    for corpus in (near, far):
        clone(network, corpus, time.monotonic() + 600, updates=20)
    network.save(tmp_path / "policy")
    policy, observation = worldsim.load_policy(tmp_path / "policy", model=Steady), Rig().reset()[0]
    chunk = [policy.act(observation | {"instruction": "größer"}) for _ in range(2)]

    frames, state, instructions = policy.network.model.given
    assert instructions == ["größer"] and state.tolist() == [observation["agent_pos"].tolist()]
    for camera in ("front", "wrist"):
        wanted = observation[f"pixels.{camera}"].transpose(2, 0, 1)[None] / 255
        np.testing.assert_allclose(frames[camera], wanted, atol=1e-6)
    np.testing.assert_allclose(chunk, network.model(frames, state, [""])[0].detach(), atol=1e-4)
    assert network.model.frozen == 1 and (network.model.chunk > 0).all()


def test_ppo_improves_it(tmp_path):
    class GoRight(Dot):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(action[0] - action[1]), *rest

    torch.manual_seed(0)
    network = OwnNetwork(load_corpus([record(Dot(), tmp_path / "data", 2)]).view, Steady)
    ppo = PPO(network, gym.vector.SyncVectorEnv([GoRight] * 8), Settings(), seed=0)
    ppo.improve(time.monotonic() + 600, updates=100)
    assert (network.model.chunk * torch.tensor([1, -1]) > 0).all()


def test_a_folder_never_runs_code(refused, cloned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (tmp_path, cloned):
        (folder / "trap.py").write_text("open('ran', 'w').close()")
    manifest = read_manifest(cloned, "policy")
    assert "Pusher" not in str(manifest) and EXAMPLE.stem not in str(manifest)
    write_manifest(cloned, "policy", manifest | {"model": "trap.py:Net"})
    shutil.copytree(cloned, "cloned@trap.py:Net")  # As `eval *` would name it.
    for name in ("cloned", "cloned@trap.py:Net"):
        assert "Name its class too" in refused("eval", name, "--env", TABLETOP)
    assert not Path("ran").exists()


def test_mistakes_are_named(refused, cloned, errands, tmp_path):
    code = tmp_path / "mine.py"
    code.write_text(
        "from torch import nn\n"
        "class Bare(nn.Module):\n"
        "    def __init__(self, view): super().__init__()\n"
        "class Wide(Bare):\n"
        "    def forward(self, frames, state, instructions): return state.new_zeros(2, 7)\n"
        "class Empty(Bare):\n"
        "    def forward(self, frames, state, instructions): return state.new_zeros(2, 2)\n"
    )
    for model, message in {
        f"{code}:Absent": "Cannot import the model",
        f"{code}:Bare": "Make it take frames, state, instructions",
        f"{code}:Wide": "returned (2, 7)",
        f"{code}:Empty": "nothing to learn",
        "torch.nn:Linear": "Make it take one argument",
        "builtins:str": "Make it a torch.nn.Module",
    }.items():
        assert message in refused("bc", errands, "--model", model, "--out", tmp_path / "out")
    assert "without a class" in refused("eval", f"tabletop-bc@{PUSHER}", "--env", TABLETOP)
    with pytest.raises(ValueError, match="do not fit that model"):
        worldsim.load_policy(cloned, model=Steady)
