"""`worldsim serve-ray`: serves worlds from Ray Serve replicas until it is told to stop."""

import contextlib
import importlib.util
import signal
import socket
import time
from argparse import Namespace
from functools import partial

import psutil

from worldsim.cli import serving
from worldsim_server.logs import log_to_standard_error
from worldsim_server.ports import available_port, format_address, listening_hosts
from worldsim_server.ray_cluster import joined_cluster, private_cluster
from worldsim_server.relay import Relay
from worldsim_server.security import ServerCredentials


def run(args: Namespace) -> None:
    # Mistakes are refused before the slow part.
    if not importlib.util.find_spec("ray"):
        raise ValueError("This needs Ray Serve. In worldsim's clone, run pip install '.[ray]'.")
    if args.credentials:
        ServerCredentials.load(args.credentials)
    available_port(args.host, args.port, secured=bool(args.credentials))
    names = ", ".join(serving.named_worlds(args.worlds))
    if args.gpus and args.gpus > 1:
        raise ValueError("A replica uses at most one GPU. For more, raise --replicas.")
    cpus = args.cpus or max(1, (psutil.cpu_count(logical=False) or 1) // args.replicas)

    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        joining = args.ray_address
        stack.enter_context(
            joined_cluster(joining) if joining else private_cluster(cpus * args.replicas)
        )
        log_to_standard_error()
        for stop_signal in serving.STOP_SIGNALS:  # After Ray has set its own.
            signal.signal(stop_signal, signal.default_int_handler)
        print(f"Serving {names} on {_start(args, cpus, stack)}", flush=True)
        while True:
            time.sleep(1)


def _start(args: Namespace, cpus: int, stack: contextlib.ExitStack) -> str:
    from worldsim_server import ray_replicas  # Only now, with Ray's settings in place.

    gpus = args.gpus
    if gpus is None:
        gpus = 0 if args.device == "cpu" else ray_replicas.gpus_for_each(args.replicas)
    load_engines = partial(serving.load_engines, args)
    recipe = ray_replicas.Recipe(load_engines, serving.limits(args), args.credentials)
    secured = bool(args.credentials)
    port = available_port(args.host, args.port, secured)
    # The same at each start, so that replicas which outlived a killed command are replaced.
    name = f"worldsim-{socket.gethostname()}-{port}"

    relay = Relay(listening_hosts(args.host, secured), port)
    handle = stack.enter_context(ray_replicas.deployed(name, recipe, args.replicas, cpus, gpus))
    stack.enter_context(relay.admitting(partial(ray_replicas.take_seat, handle)))
    return format_address(args.host, port)
