"""The commands that serve a world."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import (
    COUNT,
    POSITIVE,
    add_other_reward,
    add_output,
    add_sampling,
)


def define_serve(parser: ArgumentParser) -> None:
    """serve worlds over gRPC"""
    add_serving(parser)
    parser.add_argument(
        "--metrics-port", metavar="PORT", type=int, help="for Prometheus, on 127.0.0.1"
    )


def define_credentials(parser: ArgumentParser) -> None:
    """make the TLS certificate and token that serving beyond loopback needs"""
    add_output(parser, "DIR")
    parser.add_argument(
        "--host",
        action="append",
        default=[],
        help="a name or IP address that clients use, besides this machine's own; may be repeated",
    )


def add_serving(parser: ArgumentParser) -> None:
    parser.add_argument(
        "worlds",
        metavar="WORLD",
        nargs="*",
        default=["tabletop"],
        help="a world's folder, or NAME=FOLDER; clients get the first unless they name another",
    )
    parser.add_argument("--host", default="127.0.0.1", help="beyond loopback, needs --credentials")
    parser.add_argument(
        "--port", type=int, default=50051, help="0 picks a free one (default: 50051)"
    )
    parser.add_argument("--credentials", metavar="DIR", help="from `worldsim credentials`")
    add_other_reward(parser, "world")
    add_sampling(parser)
    limits = parser.add_argument_group("limits")
    for option, name, default in [
        ("--max-envs", "total_envs", 8192),
        ("--max-envs-per-client", "envs_per_client", 1024),
        ("--max-clients", "clients", 1000),
    ]:
        limits.add_argument(option, dest=name, metavar="N", type=COUNT, help=f"default: {default}")
    limits.add_argument(
        "--idle-seconds", metavar="S", type=POSITIVE, help="until envs are freed (default: 3600)"
    )
