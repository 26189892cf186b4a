"""`worldsim play`: serves the playground until it is told to stop."""

import asyncio
import signal
import threading
import webbrowser
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from worldsim.cli.envs import TABLETOP, make_env, refuse_sampling
from worldsim.cli.served import served
from worldsim.storage.formats import SHIPPED, locate
from worldsim_client.episodes import NO_TIME_LIMIT
from worldsim_client.remote import RemoteEnv
from worldsim_server.ports import available_port

if TYPE_CHECKING:
    from worldsim_server.playground.player import Setup

DEFAULT_WORLD, DEFAULT_POLICY = "tabletop", "tabletop-rl"


def run(args: Namespace) -> None:
    available_port("127.0.0.1", args.port)  # Refused before the slow part.
    with ExitStack() as stack:
        if args.address:
            refuse_sampling(args)
            setup = _setup(args, args.world or args.address, lambda: args.address, args.world or "")
        else:
            folder = locate(args.world or DEFAULT_WORLD)
            if folder == SHIPPED / DEFAULT_WORLD:
                args.env, args.policy = args.env or TABLETOP, args.policy or DEFAULT_POLICY
            address = stack.enter_context(served(folder, args.steps, args.guidance, args.device))
            setup = _setup(args, folder.absolute().name, address)
        asyncio.run(_host(setup, args))


def _setup(args: Namespace, name: str, address: Callable[[], str], world: str = "") -> "Setup":
    if args.env_kwargs and not args.env:
        raise ValueError("--env-kwargs are for the true env. Name it with --env.")
    # Imported late, so that the server's process loads its own libraries meanwhile.
    import torch

    from worldsim.cli.actors import named_policy
    from worldsim_server.playground.player import Setup

    torch.set_num_threads(1)  # The policy is small, and the world and the browser need the cores.
    make_actor = named_policy(args.policy).for_env if args.policy else None
    make_truth = None
    if args.env:
        endless = {"terminate_on_success": False} if args.env.endswith(TABLETOP) else {}
        kwargs = {"max_episode_steps": NO_TIME_LIMIT, **endless, **args.env_kwargs}
        make_truth = partial(make_env, args.env, kwargs)
    connect = partial(RemoteEnv, address(), world=world)
    return Setup(name, connect, make_truth, args.policy, make_actor, args.seed)


async def _host(setup: "Setup", args: Namespace) -> None:
    from worldsim_server.playground.hosting import hosting

    stop = asyncio.Event()
    async with hosting(setup, args.port) as url:
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop_signal, stop.set)
        print(f"Playing {setup.world_name} on {url}", flush=True)
        if not args.no_browser:  # On a thread, as some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        await stop.wait()
