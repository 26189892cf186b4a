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
    parser.add_argument(
        "--goal", action="store_true", help="the task is a picture: each episode's last frame"
    )
    add_senses(parser)
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--backbone",
        metavar="NAME",
        help="a pretrained vision-language model, such as HuggingFaceTB/SmolVLM-256M-Instruct",
    )
    kind.add_argument("--model", metavar="FILE.py:CLASS", help="a torch module of your own")
    parser.add_argument("--lora", action="store_true", help="adapt the backbone's language layers")
    parser.add_argument(
        "--layers", type=COUNT, help="of the backbone's language layers, the lowest (default: 8)"
    )
    add_view(parser)
