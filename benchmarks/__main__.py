"""Print the speed and fidelity tables."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks import fidelity, speed
from worldsim.training.devices import pick_device

PARTS = ("speed", "fidelity")


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--device", choices=("cpu", "cuda"))
    parser.add_argument(
        "--work", type=Path, default=Path("build/benchmarks"), help="keeps the episodes"
    )
    args = parser.parse_args()
    device = pick_device(args.device).type
    if "speed" in args.only:
        print_table(
            f"Speed on {device}",
            ["What", "Steps a second", ""],
            speed.speed_rows(args.world, device),
        )
    if "fidelity" in args.only:
        print(fidelity.table(args.world, device, args.work).markdown())


if __name__ == "__main__":
    main()
