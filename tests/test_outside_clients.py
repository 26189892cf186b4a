"""Clients in environments of their own. Tests that install packages have to be asked for."""

import json
import os
import shutil
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from fake_engine import ROBOT, CountingEngine
from outside import ROOT, python_with, run, slow
from worldsim_client.backend import Start
from worldsim_client.lerobot.env import LeRobotEnvs
from worldsim_server.server import running

LEROBOT = os.environ.get("WORLDSIM_LEROBOT_PYTHON")
REMOTE = "worldsim_client:worldsim/Remote-v0"

STEP_A_SERVER = """
import importlib.util, json, sys
import gymnasium, numpy

assert not any(importlib.util.find_spec(name) for name in ("torch", "worldsim"))
envs = gymnasium.make_vec("worldsim_client:worldsim/Remote-v0", 2, address=sys.argv[1])
envs.reset(seed=0)
for _ in range(10):
    observations, *_ = envs.step(numpy.full((2, 3), 0.25))
print(json.dumps([numpy.__version__[0], observations["pixels.top"].tolist()]))
"""


@pytest.fixture
def address():
    with running(CountingEngine(ROBOT)) as address:
        yield address


@slow
@pytest.mark.parametrize("numpy", ["1", "2"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_client_installs_without_torch(tmp_path, address, source, numpy):
    if source == "git":  # What is committed.
        client = f"worldsim-client @ git+{ROOT.as_uri()}#subdirectory=clients"
    else:
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT / "clients")
        (client,) = tmp_path.glob("*.whl")
    python = python_with(tmp_path / "venv", client, f"numpy=={numpy}.*")
    major, frames = json.loads(run(python, "-c", STEP_A_SERVER, address, cwd=tmp_path))

    envs = gym.make_vec(REMOTE, 2, address=address)
    envs.reset(seed=0)
    expected = [envs.step(np.full((2, 3), 0.25))[0] for _ in range(10)][-1]
    assert (major, frames) == (numpy, expected["pixels.top"].tolist())


@slow
def test_the_node_example_steps_a_server_from_the_proto(tmp_path, address):
    for folder in ("clients/examples/node", "protos"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    example = tmp_path / "clients/examples/node"
    run("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", cwd=example)
    first, *steps = map(json.loads, run("node", "step.js", address, cwd=example).splitlines())

    twin = CountingEngine(ROBOT)
    slots = twin.open(2)
    assert first["instructions"] == twin.reset(slots, [Start(0), Start(1)]).instructions
    assert len(steps) == 5
    for number, step in enumerate(steps, 1):
        expected = twin.step(slots, np.float32([ROBOT.action_low, ROBOT.action_high]))
        frames = expected.observations.pixels["top"]
        assert (step["shape"], step["brightness"]) == (list(frames.shape), frames.mean())
        assert (step["reward"], step["success"]) == ([number] * 2, [False, True])


def test_lerobots_view_has_its_names_and_each_episodes_task(address):
    batch = gym.make_vec(REMOTE, 2, address=address, render_mode="rgb_array")
    envs = LeRobotEnvs(batch)
    observations, _ = envs.reset(seed=[3, 4])
    assert observations in envs.observation_space
    cameras = {"observation.images.top", "observation.images.hand"}
    assert observations.keys() == cameras | {"observation.state"}
    for _ in range(3):  # The second env succeeds, starts another task, and succeeds again.
        *_, infos = envs.step(np.float32([ROBOT.action_low, ROBOT.action_high]))
        assert envs.call("task_description") == tuple(infos["instruction"])
    assert envs.call("_max_episode_steps") == (7, 7)
    assert np.shape(envs.call("render")) == (2, 6, 13, 3)


# Saves a small ACT with random weights, and prints what it does with the given first observations.
MAKE_ACT = """
import json, sys
import numpy as np, torch
from lerobot.configs import FeatureType as Type, PolicyFeature as Feature
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy

seen = {key: torch.from_numpy(value) for key, value in np.load(sys.argv[2]).items()}
inputs = {
    key: Feature(Type.VISUAL if "images" in key else Type.STATE, tuple(value.shape[1:]))
    for key, value in seen.items()
}
config = ACTConfig(
    input_features=inputs, output_features={"action": Feature(Type.ACTION, (3,))}, device="cpu",
    chunk_size=2, n_action_steps=2, dim_model=32, dim_feedforward=32, n_encoder_layers=1,
    use_vae=False, pretrained_backbone_weights=None,
)
torch.manual_seed(0)
policy = ACTPolicy(config).eval()
for part in (policy, *make_pre_post_processors(config)):
    part.save_pretrained(sys.argv[1])
print(json.dumps(policy.select_action(seen).tolist()))
"""


class Judge(CountingEngine):
    """Notes each episode's first action. Those with even seeds succeed at their third step."""

    def __init__(self, spec):
        super().__init__(spec)
        self.first_actions = {}

    def step(self, slots, actions):
        result = super().step(slots, actions)
        for row, episode in enumerate(self.episodes[slot] for slot in slots):
            self.first_actions.setdefault(episode.seed, actions[row])
            result.success[row] = episode.steps == 3 and episode.seed % 2 == 0
        return result


@pytest.mark.skipif(not LEROBOT, reason="WORLDSIM_LEROBOT_PYTHON names no Python with LeRobot")
def test_lerobots_evaluator_scores_its_own_policy(tmp_path):
    cameras = {"top": (32, 48), "wrist/left": (32, 32)}
    engine = Judge(replace(ROBOT, cameras=cameras, action_low=(-9,) * 3, action_high=(9,) * 3))
    run(LEROBOT, "-m", "pip", "install", "--target", tmp_path / "site", ROOT / "clients")
    # The client comes last on the path, so LeRobot keeps its own NumPy and Gymnasium.
    evaluator = (
        f"import site; site.addsitedir({str(tmp_path / 'site')!r})\n"
        "from lerobot.scripts.lerobot_eval import main; main()"
    )
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    with running(engine) as address:
        first, _ = gym.make_vec(REMOTE, 8, address=address).reset(seed=100)
        seeds = [start.seed for start in engine.starts]
        seen = {
            "observation.images.top": first["pixels.top"],
            "observation.images.wrist_left": first["pixels.wrist/left"],
        }
        seen = {key: np.float32(frames).transpose(0, 3, 1, 2) / 255 for key, frames in seen.items()}
        np.savez(tmp_path / "seen.npz", **seen, **{"observation.state": first["agent_pos"]})
        printed = run(LEROBOT, "-c", MAKE_ACT, tmp_path / "act", tmp_path / "seen.npz", env=offline)
        run(
            *(LEROBOT, "-c", evaluator, f"--policy.path={tmp_path / 'act'}", "--seed=100"),
            "--env.discover_packages_path=worldsim_client.lerobot",
            *("--env.type=worldsim", f"--env.address={address}", "--env.instruction=lift it"),
            *("--eval.batch_size=4", "--eval.n_episodes=8", f"--output_dir={tmp_path / 'out'}"),
            env=offline,
        )

    actions = [engine.first_actions[seed] for seed in seeds]
    np.testing.assert_allclose(actions, json.loads(printed.splitlines()[-1]), atol=1e-4)
    assert np.ptp(actions, axis=0).max() > 1e-2
    assert engine.batch_sizes[0] == 4 and engine.starts[8].instruction == "lift it"

    (task,) = json.loads((tmp_path / "out/eval_info.json").read_text())["per_task"]
    solved = [seed % 2 == 0 for seed in seeds]
    assert task["metrics"]["successes"] == solved and len(set(solved)) == 2
    assert task["metrics"]["sum_rewards"] == [1 + 2 + 3 if yes else 28 for yes in solved]
    assert len(list((tmp_path / "out/videos").rglob("*.mp4"))) == 8
