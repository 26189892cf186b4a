"""The same frames from our server and from dm_env_rpc, with no model behind either.

Each is timed at its user's interface: a Gymnasium env, and dm_env_rpc's `DmEnvAdaptor`.
"""

import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import connection, dm_env_adaptor, dm_env_rpc_pb2_grpc, spec_manager
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm

from benchmarks.lab.processes import SPAWN, child
from benchmarks.table import Table
from worldsim_client.backend import Indices, Observations, ResetResult, Spec, StepResult
from worldsim_client.remote import RemoteEnv, RemoteVectorEnv
from worldsim_server.server import running

ENVS, SIZE = 64, (64, 64)
ROUNDS, ROUND_SECONDS = 9, 0.4
FRAMES = np.random.default_rng(0).integers(256, size=(ENVS, *SIZE, 3), dtype=np.uint8)
ZEROS = np.zeros(ENVS, np.float32)
ACTIONS = np.zeros((ENVS, 2), np.float32)

Step = Callable[[], Any]  # Returns the frames.


def table(args: Namespace) -> Table:
    with ExitStack() as stack:
        addresses = SPAWN.Queue()
        stack.enter_context(child(_serve_ours, addresses))
        ours = addresses.get(timeout=60)
        stack.enter_context(child(_serve_theirs, addresses))
        theirs = addresses.get(timeout=60)

        def rival(count: int) -> Step:
            channel = grpc.insecure_channel(theirs, [("grpc.enable_http_proxy", 0)])
            link = connection.Connection(stack.enter_context(channel))
            env = dm_env_adaptor.join_world(link, str(count), {})
            return lambda: env.step({"action": ACTIONS[:count]}).observation["pixels"]

        env = stack.enter_context(closing(RemoteEnv(ours, max_episode_steps=-1)))
        envs = stack.enter_context(closing(RemoteVectorEnv(ENVS, ours, max_episode_steps=-1)))
        env.reset()
        envs.reset()
        pool, singles = stack.enter_context(ThreadPoolExecutor(8)), [rival(1) for _ in range(ENVS)]
        one, rival_one, many, rival_many, rival_apart = _rates(
            [
                (1, lambda: env.step(ACTIONS[0])[0]["pixels"]),
                (1, rival(1)),
                (ENVS, lambda: envs.step(ACTIONS)[0]["pixels"]),
                (ENVS, rival(ENVS)),
                (ENVS, lambda: np.concatenate(list(pool.map(lambda step: step(), singles)))),
            ]
        )

    def row(name: str, rate: Any, other: Any) -> list[str]:
        medians = (f"{np.median(rates):,.0f}" for rates in (rate, other))
        return [name, *medians, f"{np.median(rate / other):.2f}×"]

    rows = [
        row("One env", one, rival_one),
        row(f"{ENVS} envs; theirs as one tensor", many, rival_many),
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
    may_refuse = False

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


class _StillWorld(dm_env_rpc_pb2_grpc.EnvironmentServicer):
    """A world's name is its number of envs."""

    def Process(self, requests: Iterator[Any], _context: object) -> Iterator[Any]:
        count, joined = int(next(requests).join_world.world_name), dm.EnvironmentResponse()
        specs, floats = joined.join_world.specs, partial(dm.TensorSpec, dtype=dm.FLOAT)
        specs.actions[1].CopyFrom(floats(name="action", shape=[count, 2]))
        specs.observations[1].CopyFrom(
            dm.TensorSpec(name="pixels", shape=[count, *SIZE, 3], dtype=dm.UINT8)
        )
        specs.observations[2].CopyFrom(floats(name="rewards", shape=[count]))
        actions, observations = map(spec_manager.SpecManager, (specs.actions, specs.observations))
        yield joined
        for request in requests:
            actions.unpack(request.step.actions)
            response = dm.EnvironmentResponse()
            response.step.state = dm.RUNNING
            tensors = observations.pack({"pixels": FRAMES[:count], "rewards": ZEROS[:count]})
            for uid, tensor in tensors.items():
                response.step.observations[uid].CopyFrom(tensor)
            yield response


def _serve_ours(addresses: Any) -> None:
    with running(_StillEngine()) as address:
        addresses.put(address)
        threading.Event().wait()


def _serve_theirs(addresses: Any) -> None:
    server = grpc.server(ThreadPoolExecutor(2 * ENVS))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(_StillWorld(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    addresses.put(f"127.0.0.1:{port}")
    server.wait_for_termination()
