"""What the commands that serve have in common."""

import argparse
import signal
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from worldsim.cli.envs import sampling
from worldsim.cli.imports import import_diffusers_lightly
from worldsim.simulator.engine import Engine
from worldsim_server.limits import Limits

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def load_engines(args: argparse.Namespace) -> dict[str, Engine]:
    folders = named_worlds(args.worlds)
    import_diffusers_lightly()
    from worldsim.simulator.simulator import load_simulator

    return {
        name: load_simulator(folder, reward=args.reward, **sampling(args))
        for name, folder in folders.items()
    }


def limits(args: argparse.Namespace) -> Limits:
    given = {limit.name: getattr(args, limit.name) for limit in fields(Limits)}
    return Limits(**{name: value for name, value in given.items() if value is not None})


def named_worlds(words: Sequence[str]) -> dict[str, str]:
    """Each world's folder, by the name that clients use: NAME=WORLD, or else the folder's own."""
    folders: dict[str, str] = {}
    for word in words:
        name, _, folder = word.partition("=")
        if not (name and folder) or Path(word).expanduser().exists():
            name, folder = Path(word).expanduser().absolute().name, word
        if name in folders:
            raise ValueError(f"Two worlds are named {name!r}. Name each as NAME=WORLD.")
        folders[name] = folder
    return folders
