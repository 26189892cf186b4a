"""What each way of learning from video reaches on the true environment."""

import argparse
from pathlib import Path

from benchmarks.video import atari, labelling, real, rewards, subgoals
from worldsim.cli.arguments.common import COUNT, POSITIVE, add_seed

PARTS = {
    "stg": rewards.state_to_go,
    "stg-parts": rewards.state_to_go_parts,
    "stg-tasks": rewards.state_to_go_tasks,
    "tcn": rewards.time_contrastive,
    "label": labelling.table,
    "subgoals": subgoals.table,
    "real": real.table,
    "freeway": atari.freeway,
    "breakout": atari.breakout,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.video", description=__doc__)
    add = parser.add_argument
    add("parts", choices=PARTS, nargs="+")
    add("--work", type=Path, default=Path("build/video"), help="a run goes on from here")
    add("--episodes", type=COUNT, default=600, help="of the tabletop, to score on")
    add("--minutes", type=POSITIVE, help="of each run of RL on Atari")
    add("--data", type=Path, nargs="+", default=[], help="recordings of real robots")
    add_seed(parser)
    args = parser.parse_args()
    for part in args.parts:
        print(PARTS[part](args).markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
