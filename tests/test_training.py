"""Training that is stopped, shared between processes, mixed from datasets, or done in latents."""

import os
import signal
import socket
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL
from safetensors.torch import load_file

from toy_envs import Dot, places, record
from worldsim.data.corpus import load_corpus
from worldsim.model.mixture import mix
from worldsim.model.world import CHECKPOINT_FOLDER, World

pytestmark = [pytest.mark.skipif(sys.platform == "win32", reason="needs signals"), pytest.mark.long]

# The command, with frequent checkpoints. Each process prints a sum of its own weights.
COMMAND = """
import sys, worldsim.cli.commands.train as command, worldsim.training.loop as loop
from worldsim.cli.main import script
loop.CHECKPOINT_SECONDS, train = 0.5, command.train_world
def telling(*arguments):
    world = train(*arguments)
    print(sum(p.sum().item() for p in world.sampler.dynamics.parameters()), flush=True)
    return world
command.train_world = telling
script()
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return record(Dot(with_state=True), tmp_path_factory.mktemp("dot") / "data", 60)


def start(data, out, *words, processes=1):
    """As a launcher does: one program for each rank, told where to meet the others."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = ["train", data, "--out", out, "--preset", "tiny", "--device", "cpu", *words]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": processes}

    def environment(rank):
        shared = meeting | {"RANK": rank, "LOCAL_RANK": rank} if processes > 1 else {}
        return os.environ | {"OMP_NUM_THREADS": "1"} | {k: str(v) for k, v in shared.items()}

    return [
        subprocess.Popen(
            [sys.executable, "-c", COMMAND, *map(str, words)],
            env=environment(rank),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        for rank in range(processes)
    ]


def finish(processes):
    outputs = [process.communicate(timeout=200) for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    return [printed.splitlines() for printed, _ in outputs]


def wait_for_checkpoint(out, processes):
    while not (out / CHECKPOINT_FOLDER).exists():
        assert processes[0].poll() is None, processes[0].communicate()
        time.sleep(0.02)


def weights(world):
    return load_file(world / "dynamics" / "diffusion_pytorch_model.safetensors")


def test_two_processes_killed_and_resumed_end_as_if_unbroken(data, tmp_path):
    first, second = finish(start(data, tmp_path / "whole", "--updates", 60, processes=2))
    assert first[0] == second[0]
    assert "Saved" in first[1] and not second[1:]

    processes = start(data, tmp_path / "broken", "--updates", 60, processes=2)
    wait_for_checkpoint(tmp_path / "broken", processes)
    for process in processes:
        process.kill()
    for process in processes:
        process.communicate()
    assert 0 < World.load(tmp_path / "broken").training.updates < 60
    finish(start(data, tmp_path / "broken", "--resume", processes=2))
    torch.testing.assert_close(
        weights(tmp_path / "broken"), weights(tmp_path / "whole"), rtol=0, atol=0
    )
    assert not (tmp_path / "broken" / CHECKPOINT_FOLDER).exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_saves_a_world_that_resumes(stop, data, cli, tmp_path):
    (process,) = start(data, tmp_path / "world")
    wait_for_checkpoint(tmp_path / "world", [process])
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    stopped = World.load(tmp_path / "world").training
    assert 0 < stopped.done < 1
    words = ["--resume", "--updates", stopped.updates + 2, "--minutes", 0.2, "--json"]
    resumed = cli("train", data, "--out", tmp_path / "world", *words)
    assert (resumed["done"], resumed["updates"]) == (1, stopped.updates + 2)


class Backwards(Dot):
    """Another robot: it has a third action value, no state, and goes the other way."""

    action_space = gym.spaces.Box(-1, 1, (3,))

    def motion(self, action):
        return -2 * np.asarray(action[:2])


@pytest.fixture(scope="module")
def mixture(data):
    video = record(Dot(with_state=True), data.parent / "video", 200, actions=False)
    return [video, data, record(Backwards(), data.parent / "other", 60)]


def test_the_main_dataset_counts_for_half_unless_weights_say_otherwise(mixture):
    corpus = load_corpus(mixture, mixed=True)

    def shares(weights):
        found = np.bincount(corpus.sources, mix(corpus, weights, frozenset()).weights)
        return found / found.sum()

    assert shares(None)[1] == pytest.approx(0.5)
    assert shares([1, 1, 2]) == pytest.approx([0.25, 0.25, 0.5])
    with pytest.raises(ValueError, match="each of the 3 datasets"):
        shares([1, 2])


def test_a_mixed_world_serves_the_main_robot(mixture, cli, tmp_path):
    cli("train", *mixture, "--out", tmp_path / "w", "--preset", "tiny", "--updates", 200)
    envs = gym.make_vec("worldsim:worldsim/Imagined-v0", 8, world=tmp_path / "w", steps=1)
    assert envs.single_action_space == Dot.action_space
    before, after = envs.reset(seed=0)[0], envs.step(np.tile([0.8, -0.5], (8, 1)))[0]
    assert np.abs(places(after["pixels"]) - places(before["pixels"]) - [1.6, -1]).mean() < 0.4
    assert np.abs(after["agent_pos"] - before["agent_pos"] - [1.6, -1]).mean() < 0.4


def test_the_large_preset_trains_and_serves_in_latents(cli, tmp_path):
    AutoencoderKL(
        block_out_channels=(4,) * 4,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        norm_num_groups=2,
    ).save_pretrained(tmp_path / "vae")
    data, world = record(Dot((12, 16)), tmp_path / "data", 1), tmp_path / "world"
    cli(
        "train",
        data,
        "--out",
        world,
        "--preset",
        "large",
        "--vae",
        tmp_path / "vae",
        "--updates",
        2,
    )
    assert World.load(world).sampler.dynamics.place.shape[:2] == (24, 32)
    assert not any(str(tmp_path) in path.read_text() for path in world.rglob("*.json"))
    env = gym.make("worldsim:worldsim/Imagined-v0", world=world, steps=2)
    env.reset(seed=0)
    assert env.step(np.ones(2))[0]["pixels"].shape == (192, 256, 3)
