"""The commands that learn from video without actions."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import (
    COUNT,
    add_budget,
    add_json,
    add_output,
    add_seed,
    add_training,
    add_view,
    add_with,
    path,
)


def define_label(parser: ArgumentParser) -> None:
    """give videos the actions that caused them, by inverse dynamics"""
    parser.add_argument("videos", metavar="VIDEOS", type=path)
    add_with(parser, "recordings with actions, of any task or none", required=True)
    add_output(parser, "DATA")
    add_budget(parser, 2.0)
    add_view(parser)
    add_seed(parser)
    add_json(parser)


def define_subgoals(parser: ArgumentParser) -> None:
    """make a policy that follows the plans which a world draws, from play with actions"""
    add_training(parser, minutes=3.0)
    parser.add_argument("--world", required=True, help="one that takes words")
    add_output(parser, "POLICY")
    parser.add_argument(
        "--ahead", type=COUNT, default=1, help="steps to each subgoal (default: %(default)s)"
    )
    parser.add_argument(
        "--videos",
        metavar="DATA",
        type=path,
        nargs="+",
        help="another body's, with instructions, so that the policy can watch more of them",
    )
