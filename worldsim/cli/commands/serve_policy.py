"""`worldsim serve-policy`: serves a policy to openpi's client until it is told to stop."""

import asyncio
import signal
from argparse import Namespace

from worldsim.policy.policy import Policy, load_policy
from worldsim_server.openpi import serving_policy


def run(args: Namespace) -> None:
    asyncio.run(_serve(load_policy(args.policy), args))


async def _serve(policy: Policy, args: Namespace) -> None:
    stop = asyncio.Event()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop_signal, stop.set)
    async with serving_policy(
        policy, args.host, args.port, args.control_fps, args.credentials
    ) as url:
        print(f"Serving {args.policy} on {url}", flush=True)
        await stop.wait()
