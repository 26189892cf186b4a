"""`worldsim serve`: serves worlds over gRPC until it is told to stop."""

import argparse
import contextlib
import signal
import time

from worldsim.cli.serving import STOP_SIGNALS, limits, load_engines
from worldsim_server.logs import log_to_standard_error
from worldsim_server.ports import available_port
from worldsim_server.security import ServerCredentials
from worldsim_server.server import METRICS_HOST, running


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
