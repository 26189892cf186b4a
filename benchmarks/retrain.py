"""Retrain the shipped world and policies from nothing, and score the policies on true physics."""

import argparse
import shutil
import time
from pathlib import Path

from benchmarks.commands import worldsim
from worldsim.cli.demo import recipe
from worldsim.cli.envs import TABLETOP
from worldsim.model.world import LOG_FOLDER
from worldsim.storage.formats import SHIPPED

PLAY_FRAMES, ROLLOUTS, WORD_UPDATES = 500_000, 4000, 2500
UNHURRIED = 1800  # Seconds. These stages end by their number of updates.


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.retrain", description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/retrain"), help="a new folder")
    parser.add_argument("--minutes", type=float, default=30, help="for the world (default: 30)")
    parser.add_argument("--install", action="store_true", help="replace the package's weights")
    args = parser.parse_args()
    args.work.mkdir(parents=True)
    data, made = args.work / "data", args.work / "shipped"
    world = made / "tabletop"

    demonstrations = recipe.record_demonstrations(data / "demonstrations")
    labelled = recipe.record_rollouts(data, demonstrations, ROLLOUTS, UNHURRIED)
    recipe.make_world(data, world, PLAY_FRAMES, time.monotonic() + 60 * args.minutes, seed=0)
    shutil.rmtree(world / LOG_FOLDER)
    recipe.make_reward(labelled, world, UNHURRIED, seed=0)
    commands = recipe.record_commands(data / "commands")
    worldsim("words", commands, world=world, updates=WORD_UPDATES, minutes=UNHURRIED / 60)
    for name, method in {"tabletop-bc-all": "bc", "tabletop-rl": "ppo"}.items():
        how = {"world": world, "env": TABLETOP, "method": method, "out": args.work / method}
        shutil.copytree(worldsim("rounds", demonstrations, **how)["policy"], made / name)
    shutil.copytree(args.work / "bc" / "round-0" / "policy", made / "tabletop-bc")
    scores = worldsim("eval", *sorted(made.glob("tabletop-*")), env=TABLETOP)["policies"]
    for policy, score in scores.items():
        print(f"{policy}: {score['success']:.3f}")
    if args.install:
        shutil.copytree(made, SHIPPED, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
