"""Playgrounds over counting engines, for the tests."""

import asyncio
import contextlib
import io
import threading
from functools import partial

from worldsim_client.remote import RemoteEnv
from worldsim_server.playground.hosting import hosting
from worldsim_server.playground.player import Setup


def setup_for(address, **more):
    return Setup("counting", partial(RemoteEnv, address), **more)


@contextlib.contextmanager
def hosted(setup, port=0):
    """The page's URL, served from another thread."""
    loop, site = asyncio.new_event_loop(), hosting(setup, port)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        url = asyncio.run_coroutine_threadsafe(site.__aenter__(), loop).result()
        try:
            yield url
        finally:
            asyncio.run_coroutine_threadsafe(site.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def saved(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()
