"""The gRPC backend, and the envs behind `worldsim/Remote-v0`."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from worldsim_client import codec
from worldsim_client.backend import (
    Floats,
    Indices,
    ResetResult,
    RestoreResult,
    Start,
    StepResult,
)
from worldsim_client.credentials import Credentials
from worldsim_client.env import BackendEnv
from worldsim_client.episodes import OpenBackend
from worldsim_client.stream import Complete, Endpoint, Stream
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_client.vector import BackendVectorEnv

DEFAULT_ADDRESS = "localhost:50051"
DEFAULT_TIMEOUT = 30.0  # Seconds, for each response.
RETRY_SECONDS = 0.25


class RemoteBackend:
    """After a loss, only a call that replaces every episode connects again. No step is resent."""

    def __init__(self, endpoint: Endpoint, world: str, compress: bool, count: int) -> None:
        if not isinstance(world, str):
            raise ValueError(f"`world` is the name of one of the server's worlds, not {world!r}.")
        compression = pb.COMPRESSION_ZLIB if compress else pb.COMPRESSION_NONE
        self._opening = pb.OpenRequest(num_envs=count, world=world, compression=compression)
        self._endpoint, self._closed = endpoint, False
        opened = self._connect()
        self._opening.world = opened.world  # A restarted server's first world may be another.
        self.spec, self.takes_words = codec.decode_open_response(opened), opened.takes_words

    def reset(self, envs: Indices, starts: Sequence[Start]) -> ResetResult:
        response = self._begin(envs, codec.encode_reset_request(envs, starts))
        return codec.decode_reset_response(response.reset)

    def step(self, envs: Indices, actions: Floats) -> StepResult:
        (payload,) = self._call(codec.encode_step_request(envs, actions))
        return codec.decode_step_payload(payload)

    def step_many(self, envs: Indices, plan: Floats) -> Sequence[StepResult]:
        request = codec.encode_step_many_request(envs, plan)
        payloads = self._call(request, lambda answers: len(answers) == len(plan))
        return [codec.decode_step_payload(payload) for payload in payloads]

    def say(self, envs: Indices, commands: Sequence[str]) -> Sequence[StepResult]:
        def complete(answers: list[bytes]) -> bool:
            return bool(answers and np.all(codec.decode_step_payload(answers[-1]).last))

        payloads = self._call(codec.encode_say_request(envs, commands), complete)
        return [codec.decode_step_payload(payload) for payload in payloads]

    def snapshot(self, envs: Indices) -> Sequence[bytes]:
        response = self._ask(pb.Request(snapshot=pb.SnapshotRequest(envs=envs.tolist())))
        return response.snapshot.snapshots[:]

    def restore(self, envs: Indices, snapshots: Sequence[bytes]) -> RestoreResult:
        request = pb.Request(restore=pb.RestoreRequest(envs=envs.tolist(), snapshots=snapshots))
        return codec.decode_restore_response(self._begin(envs, request).restore)

    def close(self) -> None:
        self._closed = True
        self._stream.close()

    def _call(self, request: pb.Request, complete: Complete = bool) -> list[bytes]:
        if self._closed:
            raise ConnectionError("This env was closed. Make a new env.")
        return self._stream.call(request, complete)

    def _ask(self, request: pb.Request) -> pb.Response:
        return pb.Response.FromString(self._call(request)[0])

    def _begin(self, envs: Indices, request: pb.Request) -> pb.Response:
        try:
            return self._ask(request)
        except ConnectionError:
            if self._closed or len(envs) < self._opening.num_envs:
                raise
        try:
            self._reconnect()
            return self._ask(request)
        except ValueError:
            self._stream.close()  # It has no episodes, so the loss must go on showing.
            raise

    def _reconnect(self) -> None:
        deadline = time.monotonic() + self._endpoint.timeout
        while True:
            try:
                opened = self._connect()
                break
            except ConnectionError:
                if time.monotonic() + 2 * RETRY_SECONDS > deadline:
                    raise
                time.sleep(RETRY_SECONDS)
        if codec.decode_open_response(opened) != self.spec:
            raise ValueError(
                f"The server at {self._endpoint.address} now has another world under the name "
                f"{opened.world!r}. Make a new env."
            )

    def _connect(self) -> pb.OpenResponse:
        self._stream = Stream(self._endpoint, owner=self)
        try:
            return self._ask(pb.Request(open=self._opening)).open
        except ValueError:
            self._stream.close()
            raise


def _connector(
    address: str, timeout: float, world: str, credentials: str | Path | None, compress: bool
) -> OpenBackend:
    endpoint = Endpoint(address, timeout, Credentials.named(credentials))
    return partial(RemoteBackend, endpoint, world, compress)


class RemoteEnv(BackendEnv):
    """One episode at a time on a server. Other keywords are `BackendEnv`'s."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        world: str = "",
        credentials: str | Path | None = None,
        compress: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(_connector(address, timeout, world, credentials, compress), **kwargs)


class RemoteVectorEnv(BackendVectorEnv):
    """Many episodes on a server, over one stream. Other keywords are `BackendVectorEnv`'s."""

    def __init__(
        self,
        num_envs: int = 1,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        world: str = "",
        credentials: str | Path | None = None,
        compress: bool = False,
        **kwargs: Any,
    ) -> None:
        connect = _connector(address, timeout, world, credentials, compress)
        super().__init__(connect, num_envs, **kwargs)
