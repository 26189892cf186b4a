"""The commands that judge a policy or a world."""

from argparse import ArgumentParser
from pathlib import Path

from worldsim.cli.arguments.common import (
    COUNT,
    add_json,
    add_output,
    add_sampling,
    add_seed,
    add_where,
)


def define_eval(parser: ArgumentParser) -> None:
    """measure policies' success, with intervals"""
    parser.add_argument("policies", metavar="POLICY", nargs="+")
    add_where(parser, true_env=True)
    parser.add_argument("--episodes", type=COUNT, default=600, help="default: 600")
    add_seed(parser)
    add_json(parser)


def define_rollout(parser: ArgumentParser) -> None:
    """write a video of imagined episodes"""
    add_where(parser, true_env=False)
    driver = parser.add_mutually_exclusive_group()
    driver.add_argument("--policy", help="default: smooth random actions")
    driver.add_argument(
        "--actions", metavar="FILE", type=Path, help="a table or .npy, one action a row"
    )
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument("--env", metavar="ENV_ID", help="show this true env beside it")
    truth.add_argument("--data", type=Path, help="or replay recorded episodes beside it")
    add_output(parser, "CLIP", "an .mp4 or .gif file")
    parser.add_argument("--episodes", type=COUNT, help="default: 3, or 1 with --actions")
    add_seed(parser)


def define_audit(parser: ArgumentParser) -> None:
    """compare a world with recordings that it never saw"""
    parser.add_argument("world", metavar="WORLD")
    parser.add_argument("--data", type=Path, required=True)
    add_output(parser, "DIR")
    add_sampling(parser)
    add_seed(parser)
    add_json(parser)
