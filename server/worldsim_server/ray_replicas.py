"""The server as a Ray Serve deployment, which places, balances and restarts its replicas.

Each replica is a whole `running` server, so limits, TLS and the token hold as they do without Ray.
Serve's own gRPC proxy stays off: it listens on every interface, and makes an actor call a message.
"""

import asyncio
import contextlib
import logging
import math
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray import serve

from worldsim.simulator.engine import Engine
from worldsim_server.limits import Limits
from worldsim_server.logs import log_to_standard_error
from worldsim_server.ray_cluster import keep_replica_on
from worldsim_server.relay import Seat
from worldsim_server.security import ServerCredentials
from worldsim_server.server import running
from worldsim_server.service import DRAIN_SECONDS

_SPARE_SEATS = 16  # Past the limit on clients, so that a full replica can itself say why.
_HEALTH_SECONDS = 2


@dataclass(frozen=True)
class Recipe:
    """What each replica serves. Credentials go by their folder, so no secret passes through Ray."""

    load_engines: Callable[[], Mapping[str, Engine]]
    limits: Limits
    credentials: str | None = None


class CannotServe(Exception):
    """A user's mistake, which comes back from a replica only as text in a traceback."""


class Replica:
    def __init__(self, recipe: Recipe) -> None:
        self._stack = contextlib.ExitStack()
        host = ray.util.get_node_ip_address()
        keep_replica_on(host)
        log_to_standard_error()
        try:
            credentials = ServerCredentials.load(recipe.credentials) if recipe.credentials else None
            engines = recipe.load_engines()
            server = running(engines, host, limits=recipe.limits, credentials=credentials)
            port = self._stack.enter_context(server).rpartition(":")[2]
        except (ValueError, OSError) as error:
            raise CannotServe(" ".join(str(error).split())) from None
        self._seat = Seat(host, int(port), os.getpid())

    async def seat(self) -> AsyncIterator[Seat]:
        """Lasts as long as a client's connection, so Serve counts connections as its load."""
        yield self._seat
        await asyncio.Future()

    def __del__(self) -> None:
        self._stack.close()  # Serve calls this to stop a replica, and it drains the server.


@contextlib.contextmanager
def deployed(name: str, recipe: Recipe, replicas: int, cpus: int, gpus: float) -> Iterator[Any]:
    """Yields the deployment's handle once every replica serves. `cpus` and `gpus` are for each."""
    _check_room("CPU", cpus, replicas)
    _check_room("GPU", gpus, replicas)
    deployment = serve.deployment(
        Replica,
        num_replicas=replicas,
        ray_actor_options={"num_cpus": cpus, "num_gpus": gpus},
        max_ongoing_requests=recipe.limits.clients + _SPARE_SEATS,
        max_queued_requests=recipe.limits.clients,
        max_constructor_retry_count=1,  # At the start only. A lost replica is replaced for ever.
        health_check_period_s=_HEALTH_SECONDS,
        graceful_shutdown_wait_loop_s=0.1,
        graceful_shutdown_timeout_s=DRAIN_SECONDS + 5,
    )
    logging.getLogger("ray.serve").disabled = True  # In this process, whose log is JSON.
    serve.start(proxy_location="Disabled")
    try:
        yield _run(deployment.bind(recipe), name)
    finally:
        serve.delete(name)


def _run(application: Any, name: str) -> Any:
    try:
        return serve.run(application, name=name, route_prefix=None)
    except RuntimeError:
        (deployment,) = serve.status().applications[name].deployments.values()
        if mistakes := re.findall(rf"\.{CannotServe.__name__}: (.*)", deployment.message):
            raise ValueError(mistakes[-1]) from None
        raise RuntimeError(deployment.message) from None


@contextlib.asynccontextmanager
async def take_seat(handle: Any) -> AsyncIterator[AsyncIterator[Seat]]:
    """Gives a seat and then nothing, until it raises `ConnectionError` when that is lost."""
    response = handle.options(stream=True).seat.remote()

    async def seats() -> AsyncIterator[Seat]:
        try:
            async for seat in response:
                yield seat
        except (ray.exceptions.RayError, serve.exceptions.RayServeException) as error:
            raise ConnectionError(type(error).__name__) from None

    try:
        yield seats()
    finally:
        response.cancel()


def gpus_for_each(replicas: int) -> float:
    """One of the cluster's GPUs, an equal share of one if they are too few, or 0 with none."""
    total = ray.cluster_resources().get("GPU", 0)
    return total and math.floor(100 / math.ceil(replicas / total)) / 100


def _check_room(resource: str, each: float, replicas: int) -> None:
    """Serve would wait for ever for a machine to join."""
    nodes = [node["Resources"].get(resource, 0) for node in ray.nodes() if node["Alive"]]
    per_node = (total * int(1 / each) if each < 1 else total // each for total in nodes)
    if each and sum(per_node) < replicas:
        raise ValueError(
            f"{replicas} replicas with {each:g} {resource}s each do not fit in the cluster's "
            f"{sum(nodes):g}. Lower --replicas or --{resource.lower()}s."
        )
