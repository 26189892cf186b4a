"""Print the benchmarks as Markdown tables. After changing the model, use a new --work."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import fidelity, latent, mixing, real, rivals, speed, training
from benchmarks.table import Table
from worldsim.cli.arguments.common import COUNT, POSITIVE
from worldsim.training.devices import pick_device

DEFAULT_PARTS = ("speed", "fidelity", "rivals", "training")
PARTS = (*DEFAULT_PARTS, "real", "mixing", "latent")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        choices=PARTS,
        default=DEFAULT_PARTS,
        help=f"default: {' '.join(DEFAULT_PARTS)}",
    )
    add("--world", default="tabletop", help="for speed, fidelity and rivals")
    add("--device", choices=("cpu", "cuda"))
    add("--work", type=Path, default=Path("build/benchmarks"), help="keeps data and models")
    add(
        "--data",
        metavar="FOLDER",
        type=Path,
        nargs="+",
        default=[],
        help="for real and latent, and for mixing in place of the tabletop",
    )
    add(
        "--minutes",
        type=POSITIVE,
        help=f"for each model (default: rivals {rivals.MINUTES:g}, the plain loop of training "
        f"{training.MINUTES:g}, real {real.MINUTES:g}, latent {latent.MINUTES:g})",
    )
    add("--updates", type=COUNT, help="for mixing and latent")
    add("--size", type=COUNT, help="for real and mixing, as in `worldsim train`")
    add("--fps", type=POSITIVE, help="likewise")
    add("--vae", metavar="NAME", help="for latent, in place of the preset's own")
    args = parser.parse_args()
    if not args.data and {"real", "latent"} & set(args.only):
        parser.error("real and latent need --data")
    return args


def tables(args: argparse.Namespace) -> Iterator[Table]:
    device, work = pick_device(args.device).type, args.work

    def given(*names: str) -> dict[str, Any]:
        """Each part has its own defaults for the rest."""
        return {name: value for name in names if (value := getattr(args, name)) is not None}

    if "speed" in args.only:
        yield speed.table(args.world, device)
    if "fidelity" in args.only:
        yield fidelity.table(args.world, device, work)
    if "rivals" in args.only:
        yield rivals.table(args.world, device, work, **given("minutes"))
    if "training" in args.only:
        yield training.table(device, work, **given("minutes"))
    if "real" in args.only:
        yield real.table(args.data, device, work, **given("minutes", "size", "fps"))
    if "mixing" in args.only:
        if not args.data:
            yield mixing.tabletop_table(device, work, **given("updates"))
        for data in args.data:
            yield mixing.dataset_table(data, device, work, **given("updates", "size", "fps"))
    if "latent" in args.only:
        for data in args.data:
            yield latent.table(data, device, work, **given("minutes", "updates", "vae"))


def main() -> None:
    for table in tables(parse_arguments()):
        print(table.markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
