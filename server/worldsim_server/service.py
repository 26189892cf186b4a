"""The `Simulator` service, apart from whatever hosts it: each stream's life from start to end."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping

from worldsim.simulator.engine import Engine
from worldsim_client import codec
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_server.conversation import Conversation, Write
from worldsim_server.limits import OPENING_SECONDS, Limits
from worldsim_server.logs import log, logger
from worldsim_server.metrics import Metrics
from worldsim_server.worlds import Worlds

Read = Callable[[], Awaitable[bytes | None]]

DRAIN_SECONDS = 20.0
_FAREWELL_SECONDS = 1.0
_LONGEST_ERROR = 1000  # Characters. A refusal may quote the request.
_STOPPING = "The server is stopping, and this env's episodes are lost."
_FAILED = "The server failed, and this env's episodes are lost. The cause is in the server's log."


class Service:
    """Made and used on one event loop. The first of `engines` is the default world.

    Nothing else may call the engines until `close` returns. Authentication is the host's job.
    """

    def __init__(self, engines: Mapping[str, Engine], limits: Limits | None = None) -> None:
        self.metrics = Metrics()
        self._worlds = Worlds(engines, limits or Limits(), self.metrics)
        self._streams: dict[_Stream, asyncio.Task[None]] = {}
        self._numbers = itertools.count(1)
        self._stopping = False
        self.metrics.streams.set_function(self._streams.__len__)

    async def serve(self, read: Read, write: Write, peer: str = "") -> None:
        """Runs one call of `Run`, to its end. Cancel it when the client goes.

        `read` gives the next serialized Request, or None after the last. `write` takes a serialized
        Response, and should wait while the client is not reading. `peer` is for the log.
        """
        stream = _Stream(self._worlds, read, write, {"stream": next(self._numbers), "peer": peer})
        most = self._worlds.limits.clients
        if self._stopping:
            return await stream.tell(pb.Error.CODE_ENDED, _STOPPING)
        if len(self._streams) >= most:
            return await stream.tell(
                pb.Error.CODE_ENDED,
                f"The server already has its limit of {most} clients. Try later, put many envs in "
                "one vector env, or serve with a larger --max-clients.",
            )
        # A task of its own, so that it can be cut short without cancelling the host's.
        self._streams[stream] = stream.task = asyncio.create_task(stream.run())
        stream.task.add_done_callback(lambda _: self._streams.pop(stream))
        await stream.task

    async def drain(self, seconds: float) -> None:
        """Takes no new requests, and waits up to `seconds` for those under way to be answered."""
        self._stopping = True
        for stream in self._streams:
            stream.end(_STOPPING, once_answered=True)
        if self._streams:
            await asyncio.wait(self._streams.values(), timeout=seconds)

    async def close(self) -> None:
        """Ends every stream now, and waits until their slots are free."""
        await self.drain(0)
        for stream in self._streams:
            stream.end(_STOPPING)
        await asyncio.gather(*self._streams.values(), return_exceptions=True)
        await self._worlds.runner.close()


class _Stream:
    task: asyncio.Task[None]
    _timer: asyncio.Handle

    def __init__(self, worlds: Worlds, read: Read, write: Write, names: dict[str, object]) -> None:
        self._metrics, self._idle_seconds = worlds.metrics, worlds.limits.idle_seconds
        self._read, self._write, self._names = read, write, names
        self._conversation = Conversation(worlds, self._send)
        self._began = time.monotonic()
        self._waiting_since: float | None = None  # Set while it is the client's move.
        self._reading = self._writing = self._conversing = False
        self._farewell: str | None = None
        self._requests = self._refusals = 0

    async def run(self) -> None:
        self._timer = asyncio.get_running_loop().call_soon(self._watch)
        code, self._conversing = pb.Error.CODE_ENDED, True
        try:
            await self._converse()
        except asyncio.CancelledError:
            if self._farewell is None:
                raise
        except Exception:
            if not (self._reading or self._writing):  # Those mean only that the client is gone.
                logger.exception("request_failed", extra={"fields": self._names})
                code, self._farewell = pb.Error.CODE_FAILED, _FAILED
        finally:
            self._conversing = False
            self._timer.cancel()
            self._conversation.close()
            del self._conversation  # It refers back here, and a cycle would wait for the collector.
            self._log_end()
        if self._farewell and not self._writing:
            await self.tell(code, self._farewell)

    def end(self, farewell: str, once_answered: bool = False) -> None:
        self._farewell = farewell
        if self._conversing and (self._reading or not once_answered):
            self._conversing = False
            self.task.cancel()

    async def tell(self, code: pb.Error.Code, farewell: str) -> None:
        """The stream's last message, if the client takes it soon."""
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._write(self._error(code, farewell)), _FAREWELL_SECONDS)

    async def _converse(self) -> None:
        while self._farewell is None and (payload := await self._receive()) is not None:
            self._requests += 1
            started = time.perf_counter()
            try:
                kind = await self._conversation.answer(payload)
            except ValueError as refusal:
                self._refusals += 1
                await self._send(self._error(pb.Error.CODE_REFUSED, str(refusal)))
                continue
            self._metrics.request_seconds(kind).observe(time.perf_counter() - started)
            if kind == "open" and (lease := self._conversation.lease):
                log("stream_opened", **self._names, world=lease.world, envs=lease.count)

    async def _receive(self) -> bytes | None:
        self._reading, self._waiting_since = True, time.monotonic()
        payload = await self._read()
        self._reading, self._waiting_since = False, None
        return payload

    async def _send(self, response: bytes) -> None:
        self._writing, self._waiting_since = True, time.monotonic()
        await self._write(response)
        self._writing, self._waiting_since = False, None

    def _error(self, code: pb.Error.Code, message: str) -> bytes:
        self._metrics.errors.labels(pb.Error.Code.Name(code).removeprefix("CODE_").lower()).inc()
        return codec.encode_error(code, message[:_LONGEST_ERROR])

    def _watch(self) -> None:
        """One timer that sets itself again costs a step nothing, unlike a timeout on each read."""
        now = time.monotonic()
        if self._conversation.lease:
            limit, since = self._idle_seconds, self._waiting_since or now
            farewell = (
                f"The env sat idle past the limit of {limit:g} s, so its episodes were freed."
            )
        else:
            limit, since = min(self._idle_seconds, OPENING_SECONDS), self._began
            farewell = f"The stream was not opened within {limit:g} s."
        if now - since >= limit:
            self.end(farewell)
        else:
            self._timer = asyncio.get_running_loop().call_later(since + limit - now, self._watch)

    def _log_end(self) -> None:
        log(
            "stream_closed",
            **self._names,
            seconds=round(time.monotonic() - self._began, 3),
            requests=self._requests,
            refusals=self._refusals,
            reason=self._farewell or "The client left.",
        )
