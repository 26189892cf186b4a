"""Starts a private Ray cluster, or joins one. Ray reads its settings when it is first imported."""

import contextlib
import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

from worldsim_server.ports import format_address

LOOPBACK = "127.0.0.1"

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_OBJECT_STORE_BYTES = 80 * 2**20  # About the least that Ray takes. No frame passes through it.
_JOINING_SECONDS = 10


@contextlib.contextmanager
def private_cluster(cpus: int) -> Iterator[str]:
    """Yields the address of a new cluster that listens on loopback and contacts nobody."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray is already imported, so it cannot be kept to loopback.")
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this is what means loopback.
        RAY_worker_niceness="0",  # By default any other busy process would starve the replicas.
        RAY_AUTH_MODE="token",  # Ray runs any code that it is sent, by any user of the machine.
        RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
    )
    import ray

    # Even with the dashboard and statistics off, the dashboard's process would start and query
    # three clouds' metadata addresses. No setting prevents that.
    with mock.patch("ray._private.services.start_api_server", return_value=(None, None)):
        cluster = ray.init(
            "local",
            num_cpus=cpus,
            resources={"TPU": 0},  # Ray describes a TPU by asking Google's metadata address.
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            _node_ip_address=LOOPBACK,
            _system_config={"enable_metrics_collection": False},
            **_QUIET,
        )
    with cluster:
        yield cluster.address_info["gcs_address"]


@contextlib.contextmanager
def joined_cluster(address: str) -> Iterator[str]:
    """Somebody else's cluster, whose settings are theirs. It must have a node on this machine."""
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"--ray-address is HOST:PORT or auto, not {address!r}.")
    import ray

    try:
        if host:  # Ray would go on trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _JOINING_SECONDS).close()
        cluster = ray.init(address, **_QUIET)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise ConnectionError(
            f"Cannot join a Ray cluster at {address}: {str(error).strip().partition('. ')[0]}. "
            "Run this on one of its nodes, with its RAY_AUTH_MODE and token."
        ) from None
    with cluster:
        yield cluster.address_info["gcs_address"]


def keep_replica_on(host: str) -> None:
    """Call in a replica's constructor, after which Serve opens a port that unpickles requests.

    It would open it on every interface, even in a cluster on loopback.
    """
    from ray.serve._private import replica

    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, format_address(host, 0))
