"""What each way of exploring reaches."""

import argparse
from pathlib import Path

from benchmarks.exploration import (
    chain,
    corner,
    coverage,
    montezuma,
    noise,
    overhead,
    skills,
    worlds,
)
from worldsim.cli.arguments.common import SEED

PARTS = {
    "worlds": worlds.tabletop,
    "pusht": worlds.pusht,
    "coverage": coverage.table,
    "corner": corner.table,
    "noise": noise.table,
    "skills": skills.table,
    "montezuma": montezuma.table,
    "chain": chain.table,
    "overhead": overhead.table,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.exploration", description=__doc__)
    add = parser.add_argument
    add("parts", choices=PARTS, nargs="+")
    add("--work", type=Path, default=Path("build/exploration"), help="a run goes on from here")
    add("--methods", nargs="+", help="in place of each part's own")
    add("--seeds", type=SEED, nargs="+", default=[0, 1, 2])
    add("--data", type=Path, help="Push-T's demonstrations")
    args = parser.parse_args()
    for part in args.parts:
        print(PARTS[part](args).markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
