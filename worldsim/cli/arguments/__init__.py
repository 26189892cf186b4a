"""Every command's arguments. Nothing heavy is imported here, so that help is quick."""

from argparse import ArgumentParser
from importlib.metadata import version

from worldsim.cli.arguments import (
    cloning,
    imitating,
    improving,
    integrations,
    judging,
    planning,
    playing,
    serving,
    worlds,
)

PREFIX = "define_"


def build_parser() -> ArgumentParser:
    """A function `define_some_name` gives `some-name`, which is run by `commands/some_name.py`."""
    parser = ArgumentParser("worldsim", description="A learned simulator for robot learning.")
    parser.add_argument("--version", action="version", version=version("worldsim"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    learning = (cloning, improving, imitating, planning)
    for group in (worlds, serving, playing, *learning, judging, integrations):
        for name, define in vars(group).items():
            if name.startswith(PREFIX):
                command, summary = name.removeprefix(PREFIX).replace("_", "-"), define.__doc__
                define(commands.add_parser(command, help=summary, description=summary))
    return parser
