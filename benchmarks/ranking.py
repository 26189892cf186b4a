"""Imagined against true success of trained policies on the tabletop, from the same starts."""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from benchmarks.commands import worldsim
from benchmarks.kept import kept, named
from benchmarks.table import Table
from worldsim.audit.pairing import ENVS, Imagination, pair_policy
from worldsim.audit.transfer import Comparison, Transfer
from worldsim.cli.arguments.common import COUNT, add_seed
from worldsim.cli.envs import TABLETOP, make_envs
from worldsim.estimates import ranks
from worldsim.policy.evaluation import in_turn
from worldsim.policy.policy import Policy, load_policy
from worldsim.simulator.simulator import load_simulator
from worldsim.tabletop import FAMILIES

LEAST_SUCCESS = 0.2  # Policies that fail everywhere would flatter a correlation.
SHIPPED = ("tabletop-bc", "tabletop-bc-all", "tabletop-rl")
DEMONSTRATIONS, RL_UPDATES = (25, 40, 60, 100, 200), 150


def assorted(world: str, work: Path) -> Iterator[tuple[str, Path]]:
    """Clones of more and more demonstrations, each before and after a little RL in the world."""

    def made(name: str, *words: object, **options: object) -> Path:
        folder = named(work, name, words, options)
        return kept(folder, lambda out: worldsim(*words, out=out / name, **options)) / name

    for count in DEMONSTRATIONS:
        data = made("oracle", "collect", TABLETOP, policy="oracle", episodes=count, seed=count)
        cloned = made("cloned", "bc", data, minutes=60)
        yield f"Cloned from {count}", cloned
        improved = made("improved", "rl", cloned, world=world, updates=RL_UPDATES, minutes=60)
        yield f"Cloned from {count}, then RL", improved


def table(policies: Mapping[str, Policy], world: str, episodes: int, seed: int) -> Table:
    imagination = Imagination.of(load_simulator(world))
    if not imagination:
        raise SystemExit(f"{world} has no reward. Add one with `worldsim reward`.")
    torch.set_num_threads(1)
    starts = in_turn(FAMILIES, episodes)
    with closing(make_envs(TABLETOP, ENVS, {})) as envs:
        runs = {n: pair_policy(p, imagination, envs, starts, seed) for n, p in policies.items()}
    results = sorted(Transfer({}, runs).comparisons(), key=lambda each: -each.true.value)
    rows = [[r.name, f"{r.true:.3f}", f"{r.imagined:.3f}", f"{r.gap:+z.3f}"] for r in results]
    note = f"{episodes} paired episodes each, with 95% intervals. {_correlations(results)}"
    return Table("Ranking", ["Policy", "True success", "Imagined", "Gap"], rows, note)


def _correlations(results: list[Comparison]) -> str:
    pairs = [(r.true.value, r.imagined.value) for r in results if r.true.value > LEAST_SUCCESS]
    if len(set(pairs)) < 3:
        return f"A correlation needs three different policies above {LEAST_SUCCESS}."
    true, imagined = np.array(pairs).T
    return (
        f"Over the {len(pairs)} above {LEAST_SUCCESS}: "
        f"Pearson {np.corrcoef(true, imagined)[0, 1]:.3f}, "
        f"Spearman {np.corrcoef(ranks(true), ranks(imagined))[0, 1]:.3f}, "
        f"and the widest gap is {np.abs(imagined - true).max():.3f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ranking", description=__doc__)
    parser.add_argument("policies", metavar="POLICY", nargs="*", help="default: 13 assorted ones")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="keeps those")
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--episodes", type=COUNT, default=600, help="default: 600")
    add_seed(parser)
    args = parser.parse_args()
    policies = {name: load_policy(name) for name in args.policies or SHIPPED}
    if not args.policies:
        policies |= {name: load_policy(path) for name, path in assorted(args.world, args.work)}
    print(table(policies, args.world, args.episodes, args.seed).markdown())


if __name__ == "__main__":
    main()
