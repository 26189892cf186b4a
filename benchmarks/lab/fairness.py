"""How long a one-env client waits beside a large one, and what the large one gives up."""

import time
from argparse import Namespace
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.lab.processes import SPAWN, Server, child, serving
from benchmarks.table import Table
from worldsim_client.remote import RemoteEnv, RemoteVectorEnv

LARGE = 1024


def table(args: Namespace) -> Table:
    with serving(args.world) as server:
        warm = SPAWN.Event()
        with child(_large_client, server.address, warm):
            if not warm.wait(120):
                raise SystemExit("The large client did not start.")
            large_alone = _large_rate(server, args.seconds / 4, small=False)[0]
            large_beside, beside = _large_rate(server, args.seconds, small=True)
        alone = _latencies(server.address, args.seconds / 12)

    def row(name: str, latencies: list[float]) -> list[str]:
        figures = 1e3 * np.percentile(latencies, [50, 99, 100])
        return [name, f"{len(latencies)}", *(f"{figure:.1f}" for figure in figures)]

    return Table(
        "A one-env client's step, in ms",
        ["", "Steps", "Median", "p99", "Longest"],
        [row("Alone", alone), row(f"Beside {LARGE:,} envs", beside)],
        f"The large client took {large_alone:.0f} steps a second alone, and {large_beside:.0f} "
        "beside the small one. Both act at random, and reset as their episodes end.",
    )


def _large_rate(server: Server, seconds: float, small: bool) -> tuple[float, list[float]]:
    """Counted between the ends of its steps, which are long."""

    def at_next_step() -> tuple[float, float]:
        before = server.metric("worldsim_steps_total")
        while (steps := server.metric("worldsim_steps_total")) == before:
            time.sleep(0.05)
        return steps, time.perf_counter()

    steps, started = at_next_step()
    latencies = _latencies(server.address, seconds) if small else []
    time.sleep(max(0, started + seconds - time.perf_counter()))
    more_steps, ended = at_next_step()
    return (more_steps - steps - len(latencies)) / (ended - started), latencies


def _latencies(address: str, seconds: float) -> list[float]:
    latencies = []
    with closing(RemoteEnv(address)) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            action, started = env.action_space.sample(), time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            latencies.append(time.perf_counter() - started)
            if terminated or truncated:
                env.reset()
    return latencies


def _large_client(address: str, warm: Any) -> None:
    envs = RemoteVectorEnv(LARGE, address)
    envs.reset(seed=1)
    envs.action_space.seed(1)
    while True:
        envs.step(envs.action_space.sample())
        warm.set()
