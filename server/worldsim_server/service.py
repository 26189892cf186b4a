"""Answers the requests of each stream, as protos/worldsim/v1/simulator.proto describes."""

import asyncio
import logging
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from worldsim.simulator.engine import Engine
from worldsim.simulator.session import Session
from worldsim_client import codec
from worldsim_client.backend import Spec
from worldsim_client.spaces import INSTRUCTION_BYTES
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_server.runner import Runner

MAX_ENVS_PER_STREAM = 1024

logger = logging.getLogger(__name__)


class Service:
    """Made and used on the event loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._runner = Runner(engine)
        self._streams: set[asyncio.Task[Any]] = set()

    def handler(self) -> grpc.GenericRpcHandler:
        # It takes raw bytes, so that a request that does not parse is refused inside the stream.
        run = grpc.stream_stream_rpc_method_handler(self._serve)
        return grpc.method_handlers_generic_handler(codec.SERVICE, {codec.METHOD: run})

    async def close(self) -> None:
        """Ends every stream and waits until their slots are free."""
        for task in self._streams:
            task.cancel()
        await asyncio.gather(*self._streams, return_exceptions=True)
        await self._runner.close()

    async def _serve(self, _requests: object, context: grpc.aio.ServicerContext) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._streams.add(task)
        client = _Client(self._engine, self._runner)
        try:
            while not client.failed and (payload := await context.read()) is not grpc.aio.EOF:
                await context.write(await client.answer(payload))
        finally:
            client.leave()
            self._streams.discard(task)


class _Client:
    """The state of one stream."""

    def __init__(self, engine: Engine, runner: Runner) -> None:
        self._engine = engine
        self._runner = runner
        self._session: Session | None = None
        self.failed = False

    async def answer(self, payload: bytes) -> bytes:
        try:
            return await self._dispatch(pb.Request.FromString(payload))
        except DecodeError:
            return codec.encode_error(
                pb.Error.CODE_REFUSED, "The message is not a worldsim.v1.Request."
            )
        except ValueError as error:
            return codec.encode_error(pb.Error.CODE_REFUSED, str(error))
        except Exception:
            logger.exception("A request failed, so its stream ends.")
            self.failed = True
            return codec.encode_error(
                pb.Error.CODE_FAILED,
                "The server failed, and this env's episodes are lost. "
                "Look for the cause in the server's log, then make a new env.",
            )

    def leave(self) -> None:
        self._runner.call(self._close_session)

    async def _dispatch(self, request: pb.Request) -> bytes:
        kind, session = request.WhichOneof("kind"), self._session
        if kind is None:
            raise ValueError("This server knows the requests open, reset and step. Send one.")
        if kind == "open":
            return await self._open(request.open.num_envs)
        if session is None:
            raise ValueError(f"The stream has no envs yet. Send open before {kind}.")
        if kind == "reset":
            reset = partial(session.reset, *codec.decode_reset_request(request.reset))
            return codec.encode_reset_response(await self._runner.call(reset))
        slots, actions = session.checked_step(*codec.decode_step_request(request.step))
        return codec.encode_step_response(await self._runner.step(slots, actions))

    async def _open(self, count: int) -> bytes:
        if self._session is not None:
            raise ValueError("The stream is already open. Start another for more envs.")
        limit = _env_limit(self._engine.spec)
        if not 1 <= count <= limit:
            raise ValueError(
                f"A stream holds from 1 to {limit} envs of this world, not {count}. "
                "For more, make several vector envs."
            )
        await self._runner.call(partial(self._open_session, count))
        return codec.encode_open_response(self._engine.spec)

    # These two run in turn on the engine's thread, so a client that leaves while its session is
    # being opened still frees it.
    def _open_session(self, count: int) -> None:
        self._session = Session(self._engine, count)

    def _close_session(self) -> None:
        if self._session is not None:
            self._session.close()


def _env_limit(spec: Spec) -> int:
    """The most envs for one stream. Their observations have to fit in a message."""
    frames = sum(3 * height * width for height, width in spec.cameras.values())
    text_and_framing = 2 * INSTRUCTION_BYTES
    env_bytes = frames + 4 * spec.state_dim + text_and_framing
    return min(MAX_ENVS_PER_STREAM, codec.MAX_MESSAGE_BYTES // env_bytes)
