"""The public calls of Python, on a world in process and on one over gRPC."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import worldsim
from benchmarks.sizes.commands import SEED
from benchmarks.sizes.cost import Cost, cost
from benchmarks.speed import server
from worldsim.cli.envs import IMAGINED, REMOTE, RL_ENVS, TABLETOP
from worldsim.data.formats import open_dataset
from worldsim.data.images import resize

HORIZON, REPEATS = 8, 3
CAMERA = 240  # Pixels a side.


def costs(scale: float, folder: Path) -> Iterator[tuple[str, str, Cost]]:
    count = round(scale * RL_ENVS)
    for name, spent in _stepping(TABLETOP, count, ("reset", "step")):
        yield f"{name}, true tabletop", f"{count} envs", spent

    data = open_dataset(folder / "data")
    episodes = f"{len(data):,} episodes"
    yield "open_dataset", episodes, cost(lambda: open_dataset(folder / "data"), REPEATS)
    yield "episode", episodes, cost(lambda: data.episode(len(data) // 2), REPEATS)

    policy, side = worldsim.load_policy("tabletop-rl"), round(CAMERA * scale**0.5)
    yield "load_policy", "", cost(lambda: worldsim.load_policy("tabletop-rl"), REPEATS)
    seen = gymnasium.make(TABLETOP).reset(seed=SEED)[0]
    seen["pixels"] = resize(seen["pixels"], (side, side))
    policy.act(seen)
    yield "act", f"{side}×{side}", cost(lambda: policy.act(seen), 30)

    yield from _world(IMAGINED, "in process", count, device="cpu")
    with server("tabletop", "cpu") as (address, _):
        yield from _world(REMOTE, "over gRPC", count, address=address)


def _world(env_id: str, place: str, count: int, **where: Any) -> Iterator[tuple[str, str, Cost]]:
    motor = ("reset", "step", "step_many", "snapshot", "restore")
    for mode, names in {"motor": motor, "language": ("a command",)}.items():
        for name, spent in _stepping(env_id, count, names, action_mode=mode, **where):
            yield f"{name}, {place}", f"{count} envs", spent


def _stepping(
    env_id: str, count: int, names: tuple[str, ...], **where: Any
) -> Iterator[tuple[str, Cost]]:
    endless = {"terminate_on_success": False, "max_episode_steps": 1000}
    plan = np.random.default_rng(SEED).uniform(-1, 1, (HORIZON, count, 2)).astype(np.float32)
    with closing(gymnasium.make_vec(env_id, count, **endless, **where)) as opened:
        envs: Any = opened
        snapshots: list[bytes] = []
        calls: dict[str, Callable[[], object]] = {
            "reset": lambda: envs.reset(seed=SEED),
            "step": lambda: envs.step(plan[0]),
            "step_many": lambda: envs.step_many(plan),
            "snapshot": lambda: snapshots.__setitem__(slice(None), envs.snapshot()),
            "restore": lambda: envs.restore(snapshots),
            "a command": lambda: envs.step(["push the red moon to the center"] * count),
        }
        envs.reset(seed=SEED)
        for name in names:
            calls[name]()  # The first call exports its networks.
            envs.reset(seed=SEED)  # A command that has been carried out would end at once.
            yield name, cost(calls[name], 1 if name == "a command" else REPEATS)
