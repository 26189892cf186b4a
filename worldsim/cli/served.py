"""A server in a process of its own, for as long as a command needs it."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

from worldsim.cli.imports import import_diffusers_lightly
from worldsim_client.credentials import VARIABLE


@contextmanager
def served(
    world: str | Path, steps: int | None = None, guidance: float = 1.0, device: str | None = None
) -> Iterator[Callable[[], str]]:
    """Start it, and yield a function that waits for its address: the caller can work meanwhile."""
    ours, theirs = multiprocessing.Pipe()
    arguments = (theirs, world, steps, guidance, device)
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
    process.start()
    theirs.close()

    @cache
    def address() -> str:
        try:
            started, text = ours.recv()
        except EOFError:
            raise ConnectionError(
                "The server stopped as it started. Try `worldsim serve`."
            ) from None
        if not started:
            raise ValueError(text)
        return str(text)

    credentials = os.environ.pop(VARIABLE, None)  # They are for some other server.
    try:
        yield address
    finally:
        if credentials:
            os.environ[VARIABLE] = credentials
        process.kill()  # It holds nothing that needs saving.
        process.join()


def _serve(
    parent: Connection, world: str | Path, steps: int | None, guidance: float, device: str | None
) -> None:
    for stop_signal in (signal.SIGINT, signal.SIGTERM):  # The parent saves first, then ends this.
        signal.signal(stop_signal, signal.SIG_IGN)
    import_diffusers_lightly()
    from worldsim.simulator.simulator import load_simulator
    from worldsim_server.server import running

    try:
        engine = load_simulator(world, steps=steps, guidance=guidance, device=device)
    except ValueError as error:
        parent.send((False, str(error)))
        return
    with suppress(EOFError, ConnectionError), running(engine) as address:
        parent.send((True, address))
        parent.recv()  # Returns by an error once the parent is gone, however it went.
