"""The same frames from our server and from dm_env_rpc, with no model behind either.

Each is timed at its user's interface: a Gymnasium env, and dm_env_rpc's `DmEnvAdaptor`.
"""

import threading
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import connection, dm_env_adaptor

from benchmarks.lab import rival_server
from benchmarks.lab.processes import SPAWN, child
from benchmarks.lab.rival_server import ENVS, FRAMES, SIZE, ZEROS
from benchmarks.table import Table
from worldsim_client.backend import Indices, Observations, ResetResult, Spec, StepResult
from worldsim_client.remote import RemoteEnv, RemoteVectorEnv
from worldsim_server.server import running

ROUNDS, ROUND_SECONDS = 9, 0.25
ACTIONS = np.zeros((ENVS, 2), np.float32)

Step = Callable[[], Any]  # Returns the frames.


def table(args: Namespace) -> Table:
    with ExitStack() as stack:

        def start(serve: Callable[..., None], *arguments: Any) -> str:
            addresses = SPAWN.Queue()
            stack.enter_context(child(serve, addresses, *arguments))
            return addresses.get(timeout=60)

        ours = start(_serve_ours)
        theirs, tuned = start(rival_server.serve, False), start(rival_server.serve, True)

        def rival(count: int, address: str = theirs) -> Step:
            channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
            link = connection.Connection(stack.enter_context(channel))
            env = dm_env_adaptor.join_world(link, str(count), {})
            return lambda: env.step({"action": ACTIONS[:count]}).observation["pixels"]

        env = stack.enter_context(closing(RemoteEnv(ours, max_episode_steps=-1)))
        envs = stack.enter_context(closing(RemoteVectorEnv(ENVS, ours, max_episode_steps=-1)))
        env.reset()
        envs.reset()
        pool, singles = stack.enter_context(ThreadPoolExecutor(8)), [rival(1) for _ in range(ENVS)]
        one, rival_one, many, rival_many, rival_tuned, rival_apart = _rates(
            [
                (1, lambda: env.step(ACTIONS[0])[0]["pixels"]),
                (1, rival(1)),
                (ENVS, lambda: envs.step(ACTIONS)[0]["pixels"]),
                (ENVS, rival(ENVS)),
                (ENVS, rival(ENVS, tuned)),
                (ENVS, lambda: np.concatenate(list(pool.map(lambda step: step(), singles)))),
            ]
        )

    def row(name: str, rate: Any, other: Any) -> list[str]:
        medians = (f"{np.median(rates):,.0f}" for rates in (rate, other))
        return [name, *medians, f"{np.median(rate / other):.2f}×"]

    rows = [
        row("One env", one, rival_one),
        row(f"{ENVS} envs; theirs as one tensor", many, rival_many),
        row("The same, with our allocator setting in their server", many, rival_tuned),
        row(f"{ENVS} envs; theirs on a connection each", many, rival_apart),
    ]
    note = f"Medians of {ROUNDS} alternating rounds, with frames of {SIZE[0]}×{SIZE[1]}."
    return Table("Transport, in steps a second", ["", "Ours", "dm_env_rpc", "Ratio"], rows, note)


def _rates(contenders: Sequence[tuple[int, Step]]) -> Any:
    rates = np.zeros((len(contenders), 1 + ROUNDS))
    for turn in range(1 + ROUNDS):  # The first warms up.
        for index, (count, step) in enumerate(contenders):
            calls, started = 0, time.perf_counter()
            while time.perf_counter() - started < ROUND_SECONDS:
                frames, calls = step(), calls + 1
            rates[index, turn] = count * calls / (time.perf_counter() - started)
            assert frames.size == FRAMES[:count].size
            assert (frames.reshape(count, *SIZE, 3)[0] == FRAMES[0]).all()
    return rates[:, 1:]


class _StillEngine:
    spec = Spec({"pixels": SIZE}, (-1.0, -1.0), (1.0, 1.0), 0, fps=10, max_episode_steps=60)
    may_refuse = takes_words = False

    def open(self, count: int) -> Indices:
        return np.arange(count)

    def release(self, slots: Indices) -> None:
        pass

    def reset(self, slots: Indices, _starts: object) -> ResetResult:
        return ResetResult(self.step(slots, None).observations, [""] * len(slots))

    def step(self, slots: Indices, _actions: object) -> StepResult:
        zeros = ZEROS[: len(slots)]
        return StepResult(
            Observations({"pixels": FRAMES[: len(slots)]}, None), zeros, zeros > 0, zeros
        )


def _serve_ours(addresses: Any) -> None:
    with running(_StillEngine()) as address:
        addresses.put(address)
        threading.Event().wait()
