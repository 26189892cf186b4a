"""Arranging all four blocks on true physics, from imagined long episodes or recorded short ones."""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.commands import worldsim
from benchmarks.kept import kept
from benchmarks.table import Table
from worldsim.cli.arguments.common import COUNT, add_seed
from worldsim.cli.demo import recipe
from worldsim.cli.envs import make_envs
from worldsim.estimates import share
from worldsim.policy.evaluation import in_turn, play
from worldsim.policy.policy import load_policy

ARRANGE, ENVS, UNHURRIED = "worldsim/Arrange-v0", 50, 30


def row(name: str, data: Path, args: argparse.Namespace) -> list[str]:
    def clone(out: Path) -> None:
        worldsim("bc", data, "--goal", out=out / "policy", minutes=UNHURRIED)

    policy = load_policy(kept(args.work / f"{data.parent.name}-cloned", clone) / "policy")
    with closing(make_envs(ARRANGE, ENVS, {})) as envs:
        outcomes = play(policy, envs, in_turn((), args.episodes), args.seed)
    removed = np.array([outcome.total_reward for outcome in outcomes])
    margin = 1.96 * removed.std(ddof=1) / len(removed) ** 0.5
    arranged = share([outcome.success for outcome in outcomes])
    return [name, f"{removed.mean():.3f} ± {margin:.3f}", f"{arranged:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.hindsight", description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/hindsight"))
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--episodes", type=COUNT, default=600)
    add_seed(parser)
    args = parser.parse_args()
    short = kept(args.work / "short", lambda out: recipe.record_commands(out / "data"))
    long = kept(args.work / "long", lambda out: worldsim("hindsight", args.world, out=out / "data"))
    rows = [row("Short recordings", short / "data", args), row("Hindsight", long / "data", args)]
    header = ["Cloned from", "Distance removed", "All four arranged"]
    note = f"{args.episodes} unseen episodes, with 95% intervals."
    print(Table("Long tasks", header, rows, note).markdown())


if __name__ == "__main__":
    main()
