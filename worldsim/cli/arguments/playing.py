"""The command that opens the playground."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import add_env_kwargs, add_sampling, add_seed


def define_play(parser: ArgumentParser) -> None:
    """drive a world from a page in your browser"""
    parser.add_argument(
        "world",
        metavar="WORLD",
        nargs="?",
        help="a world's folder (default: tabletop), or with --address one of that server's worlds",
    )
    parser.add_argument("--address", metavar="HOST:PORT", help="a running server")
    parser.add_argument("--policy", help="to hand over to (default: tabletop-rl, on the tabletop)")
    parser.add_argument("--env", metavar="ENV_ID", help="show this true env beside it")
    add_env_kwargs(parser)
    parser.add_argument(
        "--port", type=int, default=8765, help="the page's; 0 picks a free one (default: 8765)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    add_sampling(parser)
    add_seed(parser)
