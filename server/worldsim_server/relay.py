"""One address for many replicas. It copies bytes, so TLS runs from the client to the replica.

A connection stays with one replica, which holds its episodes. If that is lost, the connection is
cut and never moved: the client raises, and its next reset connects again.
"""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass

from worldsim_server.logs import log
from worldsim_server.ports import format_address

SEATING_SECONDS = 20  # As long as gRPC's clients wait for a connection.
_SEATING_ATTEMPTS = 3
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Seat:
    """Where a replica listens."""

    host: str
    port: int
    pid: int


TakeSeat = Callable[[], AbstractAsyncContextManager[AsyncIterator[Seat]]]
Ends = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Relay:
    """Takes its port at once, and copies on a thread of its own."""

    def __init__(self, hosts: Sequence[str], port: int) -> None:
        self._loop = asyncio.new_event_loop()
        self._leaving = asyncio.Event()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(
                self._connect, hosts, port, limit=_CHUNK_BYTES, backlog=1024, start_serving=False
            )
        )
        threading.Thread(target=self._loop.run_forever, name="worldsim-relay", daemon=True).start()

    @contextlib.contextmanager
    def admitting(self, take_seat: TakeSeat) -> Iterator[None]:
        """On exit, seats are given up so that replicas can stop. Their last answers get through."""
        self._take_seat = take_seat
        asyncio.run_coroutine_threadsafe(self._server.start_serving(), self._loop).result()
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._server.close)
            self._loop.call_soon_threadsafe(self._leaving.set)

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = format_address(*writer.get_extra_info("peername")[:2])
        with contextlib.ExitStack() as sockets, contextlib.suppress(OSError):
            sockets.callback(writer.close)
            async with contextlib.AsyncExitStack() as held:
                seats, replica = await asyncio.wait_for(self._seat(held, peer), SEATING_SECONDS)
                sockets.callback(replica[1].close)
                copying = [
                    asyncio.create_task(_copy(reader, replica[1])),
                    asyncio.create_task(_copy(replica[0], writer)),
                ]
                # A replica's machine may vanish and close nothing. Only Ray then knows.
                lost = asyncio.create_task(_until_lost(seats))
                leaving = asyncio.create_task(self._leaving.wait())
                for task in (*copying, lost, leaving):
                    sockets.callback(task.cancel)
                await asyncio.wait([*copying, lost, leaving], return_when=asyncio.FIRST_COMPLETED)
                if not lost.cancel():
                    log("replica_lost", peer=peer)
            if leaving.done():
                await asyncio.wait(copying, return_when=asyncio.FIRST_COMPLETED)

    async def _seat(
        self, held: contextlib.AsyncExitStack, peer: str
    ) -> tuple[AsyncIterator[Seat], Ends]:
        for _ in range(_SEATING_ATTEMPTS):  # A replica may have died a moment ago.
            with contextlib.suppress(OSError):
                seats = await held.enter_async_context(self._take_seat())
                seat = await anext(seats)
                replica = await asyncio.open_connection(seat.host, seat.port, limit=_CHUNK_BYTES)
                log("relaying", peer=peer, replica=asdict(seat))
                return seats, replica
            await held.aclose()
        log("no_replica", peer=peer)
        raise ConnectionError


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while chunk := await reader.read(_CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()


async def _until_lost(seats: AsyncIterator[Seat]) -> None:
    with contextlib.suppress(ConnectionError):
        await anext(seats, None)
