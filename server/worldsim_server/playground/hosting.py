"""Listens on loopback, and gives each open page a player on a thread of its own."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from worldsim_server.playground import messages, site
from worldsim_server.playground.pictures import MAX_PICTURE_BYTES
from worldsim_server.playground.player import Player, Setup
from worldsim_server.ports import available_port, listening_hosts

HOST = "127.0.0.1"
MAX_PAGES = 4

# Browsers open spare connections and drop them, and each would be logged as a failed handshake.
_socket_log = logging.getLogger(f"{__name__}.sockets")
_socket_log.addFilter(lambda record: "handshake" not in str(record.msg))


@asynccontextmanager
async def hosting(setup: Setup, port: int = 0) -> AsyncIterator[str]:
    """Yields the page's URL. Port 0 picks a free one."""
    with closing(Player(setup)) as player:  # An env or a policy that does not fit is refused now.
        player.rehearse()
    port = available_port(HOST, port)
    async with serve(
        partial(_admit, setup, asyncio.Semaphore(MAX_PAGES)),
        listening_hosts(HOST),  # type: ignore[arg-type]  # A list works too.
        port,
        process_request=lambda _, request: site.respond(request),
        logger=_socket_log,
        compression=None,
        max_size=MAX_PICTURE_BYTES,
        max_queue=1,
        open_timeout=2,  # Stopping waits for those spare connections.
        close_timeout=1,
    ):
        yield f"http://{HOST}:{port}"


async def _admit(setup: Setup, seats: asyncio.Semaphore, page: ServerConnection) -> None:
    with suppress(ConnectionClosed):
        if seats.locked():
            full = f"The playground is open in {MAX_PAGES} other pages. Close one of them."
            await page.send(messages.refusal(full))
            return
        async with seats:
            await _converse(setup, page)


async def _converse(setup: Setup, page: ServerConnection) -> None:
    # Always the same thread, since an env that draws with OpenGL cannot change threads.
    with ThreadPoolExecutor(1, "worldsim-playground") as worker:
        run = partial(asyncio.get_running_loop().run_in_executor, worker)
        try:
            player = await run(Player, setup)
        except (ValueError, OSError) as error:
            await page.send(messages.refusal(f"The playground cannot start an episode. {error}"))
            return
        try:
            await page.send(messages.greeting(player, setup))
            async for message in page:
                await page.send(await run(messages.answer, player, message))
        finally:
            await run(player.close)
