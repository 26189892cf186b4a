"""Starts and stops the gRPC server."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Iterator

import grpc

from worldsim.simulator.engine import Engine
from worldsim_client.codec import MAX_MESSAGE_BYTES
from worldsim_server.ports import available_port, format_address, listening_hosts, port_taken
from worldsim_server.service import Service

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # By default, two servers on Linux would silently share a port.
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
]


@contextlib.contextmanager
def running(engine: Engine, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serves `engine` in the background and yields the address. Port 0 picks a free one.

    Nothing else may call the engine meanwhile. On exit, streams end and their slots are released.
    """
    port = available_port(host, port)
    loop = _background_loop()
    server, service = asyncio.run_coroutine_threadsafe(_start(engine, host, port), loop).result()
    try:
        yield format_address(host, port)
    finally:
        asyncio.run_coroutine_threadsafe(_stop(server, service), loop).result()


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """Shared by a process's servers, since grpc.aio has one poller that loops would race for."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="worldsim-server", daemon=True).start()
    return loop


async def _start(engine: Engine, host: str, port: int) -> tuple[grpc.aio.Server, Service]:
    server = grpc.aio.server(options=_OPTIONS)
    try:
        for ip in listening_hosts(host):
            server.add_insecure_port(format_address(ip, port))
    except RuntimeError:  # Someone took the port since it was checked.
        raise port_taken(port) from None
    service = Service(engine)
    server.add_generic_rpc_handlers([service.handler()])
    await server.start()
    return server, service


async def _stop(server: grpc.aio.Server, service: Service) -> None:
    await server.stop(grace=None)
    await service.close()
