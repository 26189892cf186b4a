"""A dm_env_rpc server of fixed frames."""

import importlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc, spec_manager

ENVS, SIZE = 64, (64, 64)
FRAMES = np.random.default_rng(0).integers(256, size=(ENVS, *SIZE, 3), dtype=np.uint8)
ZEROS = np.zeros(ENVS, np.float32)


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


def serve(addresses: Any, tuned: bool) -> None:
    if tuned:  # Our codec makes the allocator keep large buffers, which helps any server.
        importlib.import_module("worldsim_client.codec")
    server = grpc.server(ThreadPoolExecutor(2 * ENVS))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(_StillWorld(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    addresses.put(f"127.0.0.1:{port}")
    server.wait_for_termination()
