"""The commands that connect to other tools."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import POSITIVE


def define_serve_policy(parser: ArgumentParser) -> None:
    """serve a policy to openpi's websocket client"""
    parser.add_argument("policy", metavar="POLICY")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: 8000)")
    parser.add_argument(
        "--control-fps", type=POSITIVE, help="the robot's rate (default: the policy's own)"
    )
