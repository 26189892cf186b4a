"""`worldsim serve`: serves a world over gRPC until it is told to stop."""

import argparse
import contextlib
import signal
import time

from worldsim_server.ports import available_port
from worldsim_server.server import running


def run(args: argparse.Namespace) -> None:
    available_port(args.host, args.port)  # A bad address is refused before the slow part.
    from worldsim.simulator.simulator import load_simulator

    engine = load_simulator(
        args.world, steps=args.steps, guidance=args.guidance, device=args.device, reward=args.reward
    )
    # SIGINT too, since a shell starts its background jobs with that signal ignored.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), running(engine, args.host, args.port) as address:
        print(f"Serving {args.world} on {address}", flush=True)
        while True:
            time.sleep(1)  # Short, as a signal that lands on another thread does not end a sleep.
