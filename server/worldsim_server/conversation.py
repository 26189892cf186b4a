"""Answers one stream's requests, as protos/worldsim/v1/simulator.proto describes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from google.protobuf.message import DecodeError

from worldsim.rewards.errors import RewardError
from worldsim.simulator import snapshots
from worldsim.simulator.ledger import Ledger
from worldsim_client import codec
from worldsim_client.backend import Floats, Indices, RestoreResult, StepResult
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_server.limits import SMALL_REQUEST_BYTES, check_weight
from worldsim_server.worlds import Lease, Worlds

Write = Callable[[bytes], Awaitable[Any]]

_KINDS = [kind.name for kind in pb.Request.DESCRIPTOR.fields]


class Conversation:
    def __init__(self, worlds: Worlds, write: Write) -> None:
        self._worlds, self._write = worlds, write
        self.lease: Lease | None = None
        self._envs: _Envs | None = None

    async def answer(self, payload: bytes) -> str:
        """Writes the responses and returns the request's kind. A refusal is a `ValueError`."""
        request = self._parse(payload)
        kind = request.WhichOneof("kind")
        if kind is None:
            raise ValueError(f"This server knows the requests {', '.join(_KINDS)}. Send one.")
        if kind == "open":
            await self._open(request.open)
        elif self._envs is None:
            raise ValueError(f"The stream has no envs yet. Send open before {kind}.")
        else:
            await getattr(self._envs, kind)(getattr(request, kind))
        return kind

    def close(self) -> None:
        if self.lease:
            self._worlds.release(self.lease)

    def _parse(self, payload: bytes) -> pb.Request:
        if len(payload) > SMALL_REQUEST_BYTES:
            if self.lease is None:
                raise ValueError("The stream has no envs yet. Send open before anything large.")
            check_weight(payload, self.lease.engine.spec, self.lease.count)
        try:
            return pb.Request.FromString(payload)
        except DecodeError:
            raise ValueError("The message is not a worldsim.v1.Request.") from None

    async def _open(self, request: pb.OpenRequest) -> None:
        if self.lease:
            raise ValueError("The stream is already open. Start another for more envs.")
        if request.compression not in pb.Compression.values():
            raise ValueError(f"Choose a compression from {', '.join(pb.Compression.keys())}.")
        self.lease = lease = self._worlds.reserve(request.world, request.num_envs)
        ledger = Ledger(lease.engine, await self._worlds.open(lease))
        self._envs = _Envs(self._worlds, lease, ledger, bool(request.compression), self._write)
        engine, idle_seconds = lease.engine, self._worlds.limits.idle_seconds
        await self._write(
            codec.encode_open_response(engine.spec, lease.world, idle_seconds, engine.takes_words)
        )


class _Envs:
    """An open stream. Each public method answers the request of its name."""

    def __init__(
        self, worlds: Worlds, lease: Lease, ledger: Ledger, compress: bool, write: Write
    ) -> None:
        self._engine, self._ledger = lease.engine, ledger
        self._compress, self._write = compress, write
        self._batch = partial(worlds.runner.batch, lease.count)
        self._steps = worlds.metrics.steps.labels(lease.world)

    async def reset(self, request: pb.ResetRequest) -> None:
        envs, starts = codec.decode_reset_request(request)
        arguments = self._ledger.checked_reset(envs, starts)
        result = await self._batch(self._engine.reset, *arguments, refusable=True)
        await self._send(codec.encode_reset_response, self._ledger.note_reset(envs, result))

    async def step(self, request: pb.StepRequest) -> None:
        envs, actions = codec.decode_step_request(request)
        slots, actions = self._ledger.checked_step(envs, actions)
        await self._follow(envs, slots, actions[None])

    async def step_many(self, request: pb.StepManyRequest) -> None:
        envs, plan = codec.decode_step_request(request)
        await self._follow(envs, *self._ledger.checked_plan(envs, plan))

    async def say(self, request: pb.SayRequest) -> None:
        saying = self._ledger.checked_say(codec.decode_envs(request), request.commands[:])

        async def frames() -> None:
            nonlocal saying
            while len(saying.envs):
                saying = saying.after(await self._frame(self._engine.say, *saying))

        await self._all_or_nothing(saying.envs, frames, self._engine.may_refuse)

    async def snapshot(self, request: pb.SnapshotRequest) -> None:
        envs, framing = codec.decode_envs(request), 16
        most = codec.MAX_MESSAGE_BYTES // (snapshots.most_bytes(self._engine) + framing)
        if len(envs) > most:
            raise ValueError(
                f"At most {most} snapshots of this world fit in a message, not {len(envs)}. "
                "Take fewer at a time."
            )
        await self._write(codec.encode_snapshot_response(await self._snapshot(envs)))

    async def restore(self, request: pb.RestoreRequest) -> None:
        result = await self._restore(codec.decode_envs(request), request.snapshots)
        await self._send(codec.encode_restore_response, result)

    async def _follow(self, envs: Indices, slots: Indices, plan: Floats) -> None:
        async def frames() -> None:
            for actions in plan:
                await self._frame(self._engine.step, envs, slots, actions)

        undoable = self._engine.may_refuse and len(plan) * len(envs) > 1
        await self._all_or_nothing(envs, frames, undoable)

    async def _frame(self, work: Callable[..., StepResult], envs: Indices, *how: Any) -> StepResult:
        result = await self._batch(work, *how)
        self._steps.inc(len(envs))
        await self._send(codec.encode_step_response, self._ledger.note_step(envs, result))
        return result

    async def _all_or_nothing(
        self, envs: Indices, frames: Callable[[], Awaitable[None]], undoable: bool
    ) -> None:
        """The engine takes back the call that it refuses, but not the turns before it."""
        before = await self._snapshot(envs) if undoable else None
        try:
            await frames()
        except RewardError:
            if before:
                await self._restore(envs, before)
            raise

    # Hashing and compressing let go of the interpreter, so on a thread they hold nobody up.
    async def _snapshot(self, envs: Indices) -> list[bytes]:
        states = await self._batch(self._engine.save, self._ledger.slots(envs, started=True))
        return await asyncio.to_thread(self._ledger.sealed, envs, states)

    async def _restore(self, envs: Indices, sealed: Sequence[bytes]) -> RestoreResult:
        slots, opened = await asyncio.to_thread(self._ledger.checked_restore, envs, sealed)
        observations = await self._batch(self._engine.load, slots, [each.state for each in opened])
        return self._ledger.note_restore(envs, opened, observations)

    async def _send(self, encode: Callable[[Any, bool], bytes], result: Any) -> None:
        if self._compress:
            await self._write(await asyncio.to_thread(encode, result, True))
        else:
            await self._write(encode(result, False))
