"""True success after rounds with imagination, and after the same rounds of cloning alone."""

import argparse
import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import kept
from benchmarks.commands import worldsim
from benchmarks.table import Table
from worldsim.cli.arguments.common import COUNT, POSITIVE, SEED
from worldsim.cli.demo import recipe
from worldsim.cli.envs import TABLETOP
from worldsim.estimates import wilson_interval
from worldsim.storage.formats import read_manifest, write_manifest

ROWS = ("BC on the demonstrations", "BC on everything successful", "RL in imagination")


def scores(args: argparse.Namespace, seed: int) -> list[dict[str, Any]]:
    """One for each row."""
    env = {"env": args.env, "env-kwargs": args.env_kwargs}
    budget = {name: vars(args)[name] for name in ("rounds", "rollouts", "minutes", "play", "steps")}
    rival, ours = (args.work / f"{method}-{seed}" for method in ("bc", args.method))
    rounds = partial(worldsim, "rounds", args.data, world=args.world, seed=seed, **env, **budget)
    finals = [rounds(out=rival, method="bc")["policy"]]
    kept.kept(ours, partial(_same_beginning, rival, args.method))
    finals.append(rounds(out=ours, method=args.method)["policy"])
    cloned = rival / "round-0" / "policy"
    results = worldsim("eval", cloned, *finals, episodes=args.episodes, **env)["policies"]
    (args.work / f"scores-{seed}.json").write_text(json.dumps(results), encoding="utf-8")
    return [results[str(policy)] for policy in (cloned, *finals)]


def _same_beginning(rival: Path, method: str, out: Path) -> None:
    """The methods part only once the first rollouts have been cloned."""
    for shared in ("round-0", "round-1"):
        shutil.copytree(rival / shared, out / shared)
    write_manifest(out, "rounds", read_manifest(rival, "rounds") | {"method": method})


def row(name: str, seeds: tuple[dict[str, Any], ...]) -> list[str]:
    success, episodes = np.mean([each["success"] for each in seeds]), seeds[0]["episodes"]
    # The seeds meet the same episodes, so pooling them would narrow the interval unfairly.
    low, high = wilson_interval(round(success * episodes), episodes)
    families = [np.mean([each["by_family"][f] for each in seeds]) for f in seeds[0]["by_family"]]
    return [
        name,
        f"{success:.3f} ({low:.2f} to {high:.2f})",
        ", ".join(f"{each['success']:.3f}" for each in seeds),
        f"{np.mean([each['best_reward'] for each in seeds]):.2f}",
        *(f"{share:.2f}" for share in families),
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.rounds", description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/rounds"), help="a run goes on from here")
    add("--seeds", type=SEED, nargs="+", default=[0, 1, 2])
    add("--data", type=Path, help="default: the tabletop's 100 demonstrations")
    add("--world", default="tabletop")
    add("--env", default=TABLETOP)
    add("--method", choices=("ppo", "reinforce"), default="ppo")
    add("--episodes", type=COUNT, default=600)
    for name, kind in {"env-kwargs": str, "play": Path, "rounds": COUNT, "rollouts": COUNT}.items():
        add(f"--{name}", type=kind, help="as in `worldsim rounds`")
    add("--minutes", type=POSITIVE, help="likewise")
    add("--steps", type=COUNT, help="likewise")
    args = parser.parse_args()
    args.data = args.data or kept.kept(
        args.work / "demonstrations", lambda out: recipe.record_demonstrations(out / "data")
    ).joinpath("data")
    by_row = list(zip(*(scores(args, seed) for seed in args.seeds), strict=True))
    header = ["Policy", "Success (95% interval)", "By seed", "Best reward"]
    rows = [row(name, seeds) for name, seeds in zip(ROWS, by_row, strict=True)]
    note = f"{args.episodes} unseen episodes of {args.env} for each seed."
    print(Table("Rounds", [*header, *by_row[0][0]["by_family"]], rows, note).markdown())


if __name__ == "__main__":
    main()
