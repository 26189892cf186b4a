"""The gRPC backend, and the envs behind `worldsim/Remote-v0`."""

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from worldsim_client import codec
from worldsim_client.backend import Floats, Indices, ResetResult, Start, StepResult
from worldsim_client.env import BackendEnv
from worldsim_client.stream import Stream
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_client.vector import BackendVectorEnv

DEFAULT_ADDRESS = "localhost:50051"
DEFAULT_TIMEOUT = 30.0  # Seconds, for each call.


class RemoteBackend:
    def __init__(self, address: str, count: int, timeout: float = DEFAULT_TIMEOUT) -> None:
        request = pb.Request(open=pb.OpenRequest(num_envs=count))
        self._stream = Stream(address, timeout)
        # An env that is dropped without being closed still frees its slots.
        weakref.finalize(self, self._stream.abandon)
        try:
            self.spec = codec.decode_open_response(self._stream.call(request).open)
        except ValueError:
            self.close()
            raise

    def reset(self, envs: Indices, starts: Sequence[Start]) -> ResetResult:
        response = self._stream.call(codec.encode_reset_request(envs, starts))
        return codec.decode_reset_response(response.reset)

    def step(self, envs: Indices, actions: Floats) -> StepResult:
        response = self._stream.call(codec.encode_step_request(envs, actions))
        return codec.decode_step_response(response.step)

    def close(self) -> None:
        self._stream.close()


class RemoteEnv(BackendEnv):
    """One episode at a time on a server. Other keywords are `BackendEnv`'s."""

    def __init__(
        self, address: str = DEFAULT_ADDRESS, *, timeout: float = DEFAULT_TIMEOUT, **kwargs: Any
    ) -> None:
        super().__init__(partial(RemoteBackend, address, timeout=timeout), **kwargs)


class RemoteVectorEnv(BackendVectorEnv):
    """Many episodes on a server, over one stream. Other keywords are `BackendVectorEnv`'s."""

    def __init__(
        self,
        num_envs: int = 1,
        address: str = DEFAULT_ADDRESS,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        **kwargs: Any,
    ) -> None:
        super().__init__(partial(RemoteBackend, address, timeout=timeout), num_envs, **kwargs)
