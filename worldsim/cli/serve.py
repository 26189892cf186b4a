"""`worldsim serve`: serves worlds over gRPC until it is told to stop."""

import argparse
import contextlib
import signal
import time
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from worldsim.simulator.engine import Engine
from worldsim_server.limits import Limits
from worldsim_server.logs import log_to_standard_error
from worldsim_server.ports import available_port
from worldsim_server.security import ServerCredentials
from worldsim_server.server import METRICS_HOST, running

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(args: argparse.Namespace) -> None:
    # Mistakes are refused before the slow part.
    credentials = ServerCredentials.load(args.credentials) if args.credentials else None
    available_port(args.host, args.port, secured=credentials is not None)
    if args.metrics_port is not None:
        available_port(METRICS_HOST, args.metrics_port)
    engines = load_engines(args)

    log_to_standard_error()
    server = running(
        engines,
        args.host,
        args.port,
        limits=limits(args),
        credentials=credentials,
        metrics_port=args.metrics_port,
    )
    # SIGINT too, since a shell starts its background jobs with that signal ignored.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.default_int_handler)
    # The first signal starts the drain, and a second cuts it short.
    with contextlib.suppress(KeyboardInterrupt), server as address:
        print(f"Serving {', '.join(engines)} on {address}", flush=True)
        while True:
            time.sleep(1)  # Short, as a signal that lands on another thread does not end a sleep.


def load_engines(args: argparse.Namespace) -> dict[str, Engine]:
    folders = named_worlds(args.worlds)
    from worldsim.simulator.simulator import load_simulator

    sampling = {"steps": args.steps, "guidance": args.guidance, "device": args.device}
    return {
        name: load_simulator(folder, reward=args.reward, **sampling)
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
