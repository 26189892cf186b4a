"""The command that clones a policy."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import (
    COUNT,
    add_output,
    add_senses,
    add_training,
    add_view,
)


def define_bc(parser: ArgumentParser) -> None:
    """clone a policy from successful episodes"""
    add_training(parser, minutes=2.0)
    add_output(parser, "POLICY")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--init", metavar="POLICY", help="start from this policy")
    source.add_argument("--world", help="take this world's size, rate and cameras")
    parser.add_argument("--chunk", type=COUNT, help="actions predicted at a time (default: 1)")
    parser.add_argument(
        "--modes", type=COUNT, help="ways of acting that it can keep apart (default: 1)"
    )
    add_senses(parser)
    add_view(parser)
