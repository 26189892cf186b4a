"""`worldsim export`."""

from argparse import Namespace

from worldsim.data.export import export_lerobot
from worldsim.data.formats import open_dataset


def run(args: Namespace) -> None:
    dataset = open_dataset(args.data)
    export_lerobot(dataset, args.out, args.overwrite)
    print(f"Exported {len(dataset)} episodes to {args.out}, in LeRobot v3.0 format.")
