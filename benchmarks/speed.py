"""Steps a second as a client sees them, beside the baseline in the same run."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil
import torch

from benchmarks import baseline
from benchmarks.clients import Script, run_client, steps_per_second
from benchmarks.commands import COMMAND
from benchmarks.table import Table
from worldsim.cli.envs import IMAGINED, REMOTE, TABLETOP
from worldsim.tabletop import PlayActor

SECONDS = 6.0
ENVS, CLIENTS = 64, 32


def play_scripts(count: int, steps: int = 20) -> Script:
    """True starts, each with the actions of a bout of play, which keeps blocks moving."""
    env = gymnasium.make(TABLETOP, terminate_on_success=False)
    actor, starts, actions = PlayActor(env), [], []
    for seed in range(count):
        observation, _ = env.reset(seed=seed)
        actor.reset()
        for step in range(5 + steps):
            if step == 5:  # By now the pusher has reached a block.
                starts.append(observation["pixels"])
            actions.append(actor.act(observation))
            observation = env.step(actions[-1])[0]
    return Script(np.stack(starts), np.reshape(actions, (count, -1, 2))[:, 5:])


@contextmanager
def server(world: str | Path, device: str, *options: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [*COMMAND, "serve", str(world), "--port", "0", "--device", device, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[-1], psutil.Process(process.pid)
        finally:
            process.terminate()


def vector_rate(env_id: str, count: int, script: Script, seconds: float, **kwargs: Any) -> float:
    with closing(gymnasium.make_vec(env_id, count, terminate_on_success=False, **kwargs)) as envs:
        return steps_per_second(envs, script, seconds)


def usable_cores() -> int:
    process = psutil.Process()  # macOS has no affinity.
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


def separate_clients_rates(address: str, script: Script) -> tuple[float, float]:
    """Steps a second of all the clients: as measured, and if the server had had their CPU too."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(CLIENTS) as pool:
        barrier = manager.Barrier(CLIENTS)
        jobs = [(address, script, k, barrier, SECONDS) for k in range(CLIENTS)]
        steps, clients_cpu = np.sum(pool.starmap(run_client, jobs, chunksize=1), 0)
    rate, all_cpu = steps / SECONDS, usable_cores() * SECONDS
    return rate, rate * all_cpu / (all_cpu - clients_cpu)


def start_up_seconds(world: str | Path, device: str) -> dict[str, float]:
    def quickest(command: list[str]) -> float:
        times = []
        for _ in range(5):
            started = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - started)
        return min(times)

    started = time.perf_counter()
    with (
        server(world, device) as (address, _),
        closing(gymnasium.make(REMOTE, address=address)) as env,
    ):
        env.reset(seed=0)
        env.step(np.ones(2, np.float32))
        first_step = time.perf_counter() - started
    return {
        "`serve` to its first step": first_step,
        "`worldsim --help`": quickest([*COMMAND, "--help"]),
        "Importing the client": quickest([sys.executable, "-c", "import worldsim_client.remote"]),
    }


def baseline_rates(device: str) -> tuple[float, float]:
    """For one env, and at its best batch size."""
    batches = (1, 64, 256) if device == "cuda" else (1, 2, 4, 8, 16)
    rates = [baseline.frames_per_second(torch.device(device), batch, 2.0) for batch in batches]
    return rates[0], max(rates)


def table(world: str | Path, device: str) -> Table:
    alone, best = baseline_rates(device)
    sizes = (ENVS, 1024) if device == "cuda" else (ENVS,)
    script = play_scripts(sizes[-1])
    rows = [["Baseline, one env", f"{alone:.1f}", ""], ["Baseline, best batch", f"{best:.1f}", ""]]
    with server(world, device) as (address, process):
        rates = {
            size: vector_rate(REMOTE, size, script, SECONDS, address=address) for size in sizes
        }
        memory = process.memory_info().rss / 1e9
        single = vector_rate(REMOTE, 1, script, SECONDS, address=address)
        raw, together = separate_clients_rates(address, script)
    local = vector_rate(IMAGINED, ENVS, script, SECONDS, world=world, device=device)
    rows += [
        [f"{size} envs over gRPC", f"{rate:.0f}", f"{rate / best:.0f}× the baseline"]
        for size, rate in rates.items()
    ]
    rows += [
        ["One env over gRPC", f"{single:.0f}", f"{single / alone:.0f}× the baseline"],
        [
            f"{CLIENTS} clients of one env, not counting their own CPU",
            f"{together:.0f} (raw: {raw:.0f})",
            f"{together / rates[ENVS]:.0%} of {ENVS} envs (raw: {raw / rates[ENVS]:.0%})",
        ],
        [f"{ENVS} envs in process", f"{local:.0f}", f"remote is {rates[ENVS] / local:.0%} of it"],
        ["The server's memory", "", f"{memory:.2f} GB"],
        *(
            [name, "", f"{seconds:.2f} s"]
            for name, seconds in start_up_seconds(world, device).items()
        ),
    ]
    title = f"Speed on {device}, with {usable_cores()} cores"
    return Table(title, ["What", "Steps a second", ""], rows)
