"""How often the clip that a command makes does what was said, read from its pixels."""

import argparse
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.table import Table
from worldsim.cli.arguments.common import COUNT, NATURAL, add_seed
from worldsim.cli.envs import IMAGINED, REMOTE, TABLETOP, make_env, make_envs
from worldsim.cli.served import served
from worldsim.estimates import wilson_interval
from worldsim.tabletop import FAMILIES, scoring

ENVS, SECONDS = 50, 3


def outcomes(args: argparse.Namespace, shuffled: bool) -> np.ndarray:
    """For each episode, whether its last frame solves the task, and has every block intact."""
    table: Any = make_env(TABLETOP, {}).unwrapped
    how = {"world": args.world, "guidance": args.guidance, "terminate_on_success": False}
    tasks, pictures, commands, found = [], [], [], []
    for number in range(args.episodes):
        family = FAMILIES[number % len(FAMILIES)]
        observation, info = table.reset(seed=args.seed + number, options={"family": family})
        tasks.append(table.task)
        pictures.append(observation["pixels"])
        commands.append(info["instruction"])
    said = np.random.default_rng(args.seed).permutation(commands) if shuffled else commands
    with closing(make_envs(IMAGINED, ENVS, how | {"action_mode": "language"})) as envs:
        envs.reset(seed=args.seed)
        for first in range(0, args.episodes, ENVS):
            numbers = np.arange(first, first + ENVS).clip(max=args.episodes - 1)
            for mask, number in zip(np.eye(ENVS, dtype=bool), numbers, strict=True):
                envs.reset(options={"pixels": pictures[number], "reset_mask": mask})
            found += list(envs.step([said[number] for number in numbers])[0]["pixels"])
    return np.array(
        [
            (task.solved(scoring.read_scene(frame)), scoring.intact(frame))
            for task, frame in zip(tasks, found, strict=False)
        ]
    )


def row(name: str, found: np.ndarray) -> list[str]:
    done = found.all(1)
    low, high = wilson_interval(int(done.sum()), len(done))
    families = [f"{done[k :: len(FAMILIES)].mean():.2f}" for k in range(len(FAMILIES))]
    intact = f"{found[:, 1].mean():.1%}"
    return [name, f"{done.mean():.3f} ({low:.2f} to {high:.2f})", intact, *families]


def speeds(args: argparse.Namespace) -> Table:
    """Frames a second, for commands and for motor steps of random actions."""
    rows = []
    how = {"terminate_on_success": False, "max_episode_steps": -1}
    with served(args.world, None, args.guidance, None) as address:
        places = {"In process": (IMAGINED, {"world": args.world})}
        places["Over gRPC"] = (REMOTE, {"address": address()})
        for (place, (name, kwargs)), count in product(places.items(), (1, 64)):
            with closing(make_envs(name, count, kwargs | how)) as envs:
                envs.action_space.seed(args.seed)
                motor = _rate(envs, lambda _, e=envs: len(e.step(e.action_space.sample())[1]))
            with closing(
                make_envs(name, count, kwargs | how | {"action_mode": "language"})
            ) as envs:
                said = _rate(envs, partial(_frames_drawn, envs))
            rows.append([place, str(count), f"{said:,.0f}", f"{motor:,.0f}"])
    return Table("Frames a second", ["Where", "Envs", "Commands", "Motor steps"], rows)


def _frames_drawn(envs: Any, number: int) -> int:
    commands = list(envs.reset(seed=100 * number)[1]["instruction"])
    return sum(len(clip["reward"]) for clip in envs.step(commands)[4]["clip"])


def _rate(envs: Any, draw: Callable[[int], int]) -> float:
    envs.reset(seed=0)
    draw(0)
    started, frames = time.perf_counter(), []
    while time.perf_counter() - started < SECONDS:
        frames.append(draw(1 + len(frames)))
    return sum(frames) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.words", description=__doc__)
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--episodes", type=COUNT, default=600)
    parser.add_argument("--guidance", type=NATURAL, default=1.0)
    add_seed(parser)
    parser.add_argument("--speed", action="store_true", help="time the clips instead")
    args = parser.parse_args()
    if args.speed:
        print(speeds(args).markdown())
        return
    rows = [row("As said", outcomes(args, False)), row("Shuffled", outcomes(args, True))]
    header = ["Text", "Done and intact (95% interval)", "Intact", *FAMILIES]
    print(Table("Words as actions", header, rows, f"{args.episodes} unseen starts.").markdown())


if __name__ == "__main__":
    main()
