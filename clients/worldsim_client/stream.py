"""One gRPC stream, used for one request and its responses at a time."""

import atexit
import contextlib
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass

import grpc

from worldsim_client.codec import MAX_MESSAGE_BYTES, METHOD, SERVICE, decode_error
from worldsim_client.credentials import VARIABLE, Credentials
from worldsim_client.v1 import simulator_pb2 as pb

Complete = Callable[[list[bytes]], bool]

_REMEDY = "Reset every env to connect again."
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Shared connections share their backoff, so a server that had just come up would look absent.
    ("grpc.use_local_subchannel_pool", 1),
    # A proxy from the environment can reach neither loopback nor, as a rule, a lab's machines.
    ("grpc.enable_http_proxy", 0),
]


@dataclass(frozen=True)
class Endpoint:
    address: str
    timeout: float  # Seconds, for each response.
    credentials: Credentials | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.address, str) or not self.address:
            raise ValueError(f"`address` is text like 'localhost:50051', not {self.address!r}.")
        if not isinstance(self.timeout, int | float) or not self.timeout > 0:
            raise ValueError(
                f"`timeout` must be a positive number of seconds, not {self.timeout!r}."
            )

    def channel(self) -> grpc.Channel:
        if self.credentials is None:
            return grpc.insecure_channel(self.address, _CHANNEL_OPTIONS)
        trust = grpc.ssl_channel_credentials(self.credentials.certificate)
        return grpc.secure_channel(self.address, trust, _CHANNEL_OPTIONS)


class Stream:
    """Any call that ends without its response closes the stream, so none can get a stale one."""

    _grpc_process: int | None = None  # The process that first used gRPC; a fork inherits this.

    def __init__(self, endpoint: Endpoint, owner: object) -> None:
        """It closes when `owner` is collected, so that a dropped env frees its slots."""
        Stream._grpc_process = Stream._grpc_process or os.getpid()
        self._refuse_fork()
        self._address, self._secured = endpoint.address, endpoint.credentials is not None
        self._timeout = min(endpoint.timeout, threading.TIMEOUT_MAX)
        self._answered = False
        self._deadline: float | None = None  # Set while a response is due.
        self._timed_out = False
        self._why_closed: str | None = None
        self._stop_watching: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._channel = endpoint.channel()
        run = self._channel.stream_stream(f"/{SERVICE}/{METHOD}")
        metadata = endpoint.credentials.metadata() if endpoint.credentials else None
        self._responses = run(iter(self._requests.get, None), metadata=metadata)
        self._watcher = threading.Thread(target=self._watch, name="worldsim-stream", daemon=True)
        self._finalizer = weakref.finalize(owner, self._abandon)
        atexit.register(self.close)
        self._watcher.start()

    def call(self, request: pb.Request, complete: Complete = bool) -> list[bytes]:
        """The serialized responses, until they are `complete`. A refusal is a `ValueError`."""
        self._refuse_fork()
        if self._why_closed:
            raise ConnectionError(
                f"The connection to {self._address} and its episodes are gone: "
                f"{self._why_closed}. {_REMEDY}"
            )
        payload = request.SerializeToString()
        if len(payload) > MAX_MESSAGE_BYTES:
            raise ValueError(
                f"The request takes {len(payload)} bytes; the limit is {MAX_MESSAGE_BYTES}. "
                "Reset fewer envs at a time, with `reset_mask`, or restore fewer."
            )
        answers: list[bytes] = []
        refusal = None
        try:
            self._requests.put(payload)
            while not refusal and not complete(answers):
                answer, refusal = self._receive()
                answers.append(answer)
        except BaseException as error:
            self._why_closed = f"an earlier call ended with {type(error).__name__}"
            self.close()
            raise
        if refusal:
            raise ValueError(refusal.message)
        return answers

    def _abandon(self) -> None:
        """Starts to close. It takes no lock, so the garbage collector may call it anywhere."""
        self._why_closed = self._why_closed or "it was closed"
        self._stop_watching.put(None)

    def close(self) -> None:
        self._finalizer.detach()
        self._abandon()
        self._watcher.join()

    def _receive(self) -> tuple[bytes, pb.Error | None]:
        self._deadline = time.monotonic() + self._timeout
        try:
            response = next(self._responses)
        except (grpc.RpcError, StopIteration):
            raise self._explain_loss() from None
        self._deadline = None
        self._answered = True
        error = decode_error(response)
        if error and error.code != pb.Error.CODE_REFUSED:
            raise ConnectionError(f"{error.message} {_REMEDY}")
        return response, error

    def _watch(self) -> None:
        self._timed_out = self._wait_for_close_or_timeout()
        self._responses.cancel()
        self._requests.put(None)
        self._channel.close()
        atexit.unregister(self.close)

    def _wait_for_close_or_timeout(self) -> bool:
        """True on a timeout. gRPC's own deadline is no use here: it spans a stream's whole life."""
        pause = self._timeout
        while pause > 0:
            with contextlib.suppress(queue.Empty):
                self._stop_watching.get(timeout=pause)
                return False
            deadline = self._deadline
            pause = self._timeout if deadline is None else deadline - time.monotonic()
        return True

    def _explain_loss(self) -> OSError:
        if self._timed_out:
            return TimeoutError(
                f"The server at {self._address} did not answer within {self._timeout:g} s. "
                "Check that it is running, or make a new env with a larger `timeout`."
            )
        status = self._responses.code().name
        if status == "UNAUTHENTICATED":
            return PermissionError(
                f"The server at {self._address} refused the token. "
                "Use a copy of the `client` folder of the credentials that it runs with."
            )
        if self._answered:
            return ConnectionError(
                f"Lost the server at {self._address} ({status}), and this env's episodes with it. "
                f"Start it again with `worldsim serve`. {_REMEDY}"
            )
        security = (
            "It must run with these credentials, made for that host name."
            if self._secured
            else f"If it has credentials, name their folder in {VARIABLE}."
        )
        return ConnectionError(
            f"No worldsim server answers at {self._address} ({status}). "
            f"Start one with `worldsim serve`, or check the address. {security}"
        )

    @staticmethod
    def _refuse_fork() -> None:
        if os.getpid() != Stream._grpc_process:
            raise RuntimeError(
                "gRPC can hang in a process forked after it was used. Use gymnasium.make_vec's "
                "default mode, which batches, or start processes with context='spawn'."
            )
