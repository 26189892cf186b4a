"""Hosts the service on a gRPC server of its own, beside health, reflection and metrics."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import AsyncIterator, Iterator, Mapping

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import CollectorRegistry, start_http_server

from worldsim.simulator.engine import Engine
from worldsim_client import codec
from worldsim_server.limits import Limits
from worldsim_server.logs import log
from worldsim_server.ports import available_port, format_address, listening_hosts, port_taken
from worldsim_server.security import ServerCredentials, TokenCheck
from worldsim_server.service import DRAIN_SECONDS, Service

METRICS_HOST = "127.0.0.1"  # They have neither TLS nor a token.
_FLUSH_SECONDS = 1.0
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # By default, two servers on Linux would silently share a port.
    ("grpc.max_receive_message_length", codec.MAX_MESSAGE_BYTES),
    # A machine that vanishes closes no connection, so its slots are freed by an unanswered ping.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.max_connection_idle_ms", 300_000),  # For connections with no stream.
]


@contextlib.contextmanager
def running(
    engines: Engine | Mapping[str, Engine],
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    limits: Limits | None = None,
    credentials: ServerCredentials | None = None,
    metrics_port: int | None = None,
    drain_seconds: float = DRAIN_SECONDS,
) -> Iterator[str]:
    """Serves one engine, or several by name, in the background and yields the address.

    Port 0 picks a free one. Nothing else may call the engines meanwhile. On exit, requests under
    way get `drain_seconds` to finish; then streams end and their slots are released.
    """
    port = available_port(host, port, secured=credentials is not None)
    named = engines if isinstance(engines, Mapping) else {"default": engines}
    serving = _serving(named, host, port, limits, credentials, metrics_port, drain_seconds)
    loop = _background_loop()
    asyncio.run_coroutine_threadsafe(serving.__aenter__(), loop).result()
    try:
        yield format_address(host, port)
    finally:
        asyncio.run_coroutine_threadsafe(serving.__aexit__(None, None, None), loop).result()


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """Shared by a process's servers, since grpc.aio has one poller that loops would race for."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="worldsim-server", daemon=True).start()
    return loop


@contextlib.asynccontextmanager
async def _serving(
    engines: Mapping[str, Engine],
    host: str,
    port: int,
    limits: Limits | None,
    credentials: ServerCredentials | None,
    metrics_port: int | None,
    drain_seconds: float,
) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        service = Service(engines, limits)
        stack.push_async_callback(service.close)
        if metrics_port is not None:
            metrics_port = stack.enter_context(_exposed(service.metrics.registry, metrics_port))
        server = _listening(service, host, port, credentials)
        checks = health.aio.HealthServicer()
        await checks.set(codec.SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        services = [codec.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, server)
        await server.start()
        stack.push_async_callback(server.stop, _FLUSH_SECONDS)
        address, tls = format_address(host, port), credentials is not None
        log("serving", address=address, worlds=list(engines), tls=tls, metrics_port=metrics_port)
        yield
        log("draining", seconds=drain_seconds)
        await checks.enter_graceful_shutdown()
        await service.drain(drain_seconds)
    log("stopped")


def _listening(
    service: Service, host: str, port: int, credentials: ServerCredentials | None
) -> grpc.aio.Server:
    def note_refusal(peer: str) -> None:
        service.metrics.errors.labels("unauthenticated").inc()
        log("token_refused", peer=peer)

    async def run(_requests: object, context: grpc.aio.ServicerContext) -> None:
        async def read() -> bytes | None:
            payload = await context.read()
            return None if payload is grpc.aio.EOF else payload

        await service.serve(read, context.write, context.peer())

    interceptors = [TokenCheck(credentials, note_refusal)] if credentials else []
    server = grpc.aio.server(options=_OPTIONS, interceptors=interceptors)
    # It takes raw bytes, so that a request that does not parse is refused inside the stream.
    methods = {codec.METHOD: grpc.stream_stream_rpc_method_handler(run)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(codec.SERVICE, methods)])
    try:
        for ip in listening_hosts(host, secured=credentials is not None):
            if credentials:
                server.add_secure_port(format_address(ip, port), credentials.tls())
            else:
                server.add_insecure_port(format_address(ip, port))
    except RuntimeError:  # Someone took the port since it was checked.
        raise port_taken(port) from None
    return server


@contextlib.contextmanager
def _exposed(registry: CollectorRegistry, port: int) -> Iterator[int]:
    http, _ = start_http_server(available_port(METRICS_HOST, port), METRICS_HOST, registry)
    with http:
        try:
            yield http.server_port
        finally:
            http.shutdown()
