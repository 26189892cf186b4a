"""The commands that serve a world."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import (
    add_other_reward,
    add_sampling,
)


def define_serve(parser: ArgumentParser) -> None:
    """serve a world over gRPC"""
    parser.add_argument("world", metavar="WORLD", nargs="?", default="tabletop")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument(
        "--port", type=int, default=50051, help="0 picks a free one (default: 50051)"
    )
    add_other_reward(parser, "world")
    add_sampling(parser)
