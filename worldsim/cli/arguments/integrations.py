"""The commands that connect to other tools."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import COUNT, NATURAL, POSITIVE
from worldsim.cli.arguments.serving import add_serving


def define_serve_ray(parser: ArgumentParser) -> None:
    """serve worlds from several Ray Serve replicas"""
    add_serving(parser)
    ray = parser.add_argument_group("replicas")
    ray.add_argument("--replicas", metavar="N", type=COUNT, default=2, help="default: 2")
    ray.add_argument(
        "--cpus", metavar="N", type=COUNT, help="for each (default: this machine's, shared out)"
    )
    ray.add_argument(
        "--gpus", metavar="SHARE", type=NATURAL, help="for each, 0 to 1 (default: shared out)"
    )
    ray.add_argument(
        "--ray-address",
        metavar="HOST:PORT",
        help="a running cluster, or auto (default: a private one on this machine)",
    )


def define_serve_policy(parser: ArgumentParser) -> None:
    """serve a policy to openpi's websocket client"""
    parser.add_argument("policy", metavar="POLICY")
    parser.add_argument("--host", default="127.0.0.1", help="beyond loopback, needs --credentials")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: 8000)")
    parser.add_argument("--credentials", metavar="DIR", help="from `worldsim credentials`")
    parser.add_argument(
        "--control-fps", type=POSITIVE, help="the robot's rate (default: the policy's own)"
    )
