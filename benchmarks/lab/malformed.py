"""Sends a server nothing but bad requests, and checks that it only ever refuses them."""

import math
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from benchmarks.lab.processes import serving
from benchmarks.table import Table
from worldsim_client import codec
from worldsim_client.backend import Spec, Start
from worldsim_client.remote import RemoteEnv
from worldsim_client.stream import Endpoint
from worldsim_client.v1 import simulator_pb2 as pb

EACH_STREAM = 1000
EARLY = 100  # Of those, sent before the stream is open.
FIRST, SECOND = np.arange(2)[:, None]  # A stream has two envs, and resets only the first.


def table(args: Namespace) -> Table:
    random, verdicts, memory = np.random.default_rng(0), Counter[str](), []
    streams = math.ceil(args.requests / EACH_STREAM)
    with serving(args.world) as server, closing(RemoteEnv(server.address)) as bystander:
        bystander.reset(seed=0)
        snapshot, started = bystander.snapshot(), time.perf_counter()
        for _ in range(streams):
            verdicts += _one_stream(server.address, bystander.world_spec, snapshot, random)
            memory.append(server.megabytes())
        seconds = time.perf_counter() - started
        verdicts["changed"] += bystander.snapshot() != snapshot
        bystander.step(bystander.action_space.sample())
        leaked = server.metric("worldsim_envs") - 1
    parts = np.array_split(memory, min(4, streams))
    rows = [
        ["Refused with a reason", f"{verdicts['refused']:,} of {streams * EACH_STREAM:,}"],
        ["Episodes changed", f"{verdicts['changed']}"],
        ["Envs left held", f"{leaked:.0f}"],
        ["The server's most memory in each quarter, MB", ", ".join(f"{max(p):.0f}" for p in parts)],
        ["Seconds in all", f"{seconds:.0f}"],
    ]
    return Table("Malformed and out-of-order requests", ["What", "Result"], rows)


def _one_stream(
    address: str, spec: Spec, snapshot: bytes, random: np.random.Generator
) -> Counter[str]:
    look = pb.Request(snapshot=pb.SnapshotRequest(envs=FIRST))
    begin = [_open(2), codec.encode_reset_request(FIRST, [Start(1)]), look]
    early, late = _too_early(spec, snapshot, random), _malformed(spec, snapshot, random)
    script = [
        *(next(early) for _ in range(EARLY)),
        *begin,
        *(next(late) for _ in range(EACH_STREAM - EARLY)),
        look,
    ]
    payloads = (each if isinstance(each, bytes) else each.SerializeToString() for each in script)
    with Endpoint(address, 60).channel() as channel:
        run = channel.stream_stream(f"/{codec.SERVICE}/{codec.METHOD}")
        responses = [pb.Response.FromString(reply) for reply in run(payloads, timeout=60)]
    before, after = responses[EARLY + len(begin) - 1], responses[-1]
    errors = [each.error for each in responses[:EARLY] + responses[EARLY + len(begin) : -1]]
    return Counter(
        refused=sum(e.code == pb.Error.CODE_REFUSED and e.message.endswith(".") for e in errors),
        changed=int(before != after or not before.snapshot.snapshots),
    )


def _too_early(spec: Spec, snapshot: bytes, random: np.random.Generator) -> Iterator[pb.Request]:
    action = np.float32([spec.action_low])
    while True:
        yield codec.encode_step_request(FIRST, action)
        yield codec.encode_step_many_request(FIRST, action[None])
        yield codec.encode_reset_request(FIRST, [Start(1)])
        yield pb.Request(snapshot=pb.SnapshotRequest(envs=FIRST))
        yield _restore(FIRST, [snapshot])
        yield _open(0)
        yield _open(int(random.integers(1025, 2**32)))
        yield _open(1, world=random.bytes(40).hex())
        yield _open(1, compression=int(random.integers(2, 1000)))


def _malformed(
    spec: Spec, snapshot: bytes, random: np.random.Generator
) -> Iterator[pb.Request | bytes]:
    action = np.float32([spec.action_low])
    step = codec.encode_step_request(FIRST, action).SerializeToString()

    def some(least: int, limit: int) -> int:
        return int(random.integers(least, limit))

    def stepping(**tensor: object) -> pb.Request:
        return pb.Request(step=pb.StepRequest(envs=FIRST, actions=tensor))

    while True:
        yield b"\x07" + random.bytes(some(0, 200))  # No field has this tag.
        yield step[: some(0, len(step))]
        yield _open(2)
        yield codec.encode_step_request(SECOND, action)
        yield codec.encode_step_request(np.array([some(2, 2**32)]), action)
        yield codec.encode_step_request(FIRST.repeat(2), action.repeat(2, 0))
        yield codec.encode_step_request(FIRST, action + random.choice([np.nan, np.inf, -np.inf]))
        yield codec.encode_step_request(FIRST, action.repeat(some(2, 50), 1))
        yield stepping(shape=[some(0, 2**32) for _ in range(some(0, 6))], data=b"odd")
        yield stepping(shape=[0, *(some(2**31, 2**32) for _ in range(3))])
        yield stepping(shape=action.shape, data=action.tobytes(), compression=some(1, 9))
        yield codec.encode_step_many_request(
            FIRST, action[None].repeat(random.choice([0, 1025]), 0)
        )
        yield codec.encode_step_many_request(FIRST, np.stack([action, action * np.nan]))
        yield codec.encode_reset_request(FIRST, [Start(2**63 + some(0, 2**62))])
        yield codec.encode_reset_request(FIRST, [Start(1, "é" * some(257, 2000))])
        yield codec.encode_reset_request(FIRST, [Start(1)] * random.choice([0, 2, 100]))
        frames = np.zeros([some(0, 7) for _ in range(some(0, 5))], np.uint8)
        for cameras in (spec.cameras, [random.bytes(8).hex()]):
            yield codec.encode_reset_request(
                FIRST, [Start(1, None, dict.fromkeys(cameras, frames))]
            )
        yield pb.Request(snapshot=pb.SnapshotRequest(envs=SECOND))
        yield _restore(FIRST, [snapshot[: some(0, len(snapshot))]])
        altered = bytearray(snapshot)
        altered[some(0, len(snapshot))] ^= some(1, 256)
        yield _restore(np.arange(2), [snapshot, bytes(altered)])
        yield _restore(FIRST, [b""] * random.choice([0, 2, 50_000]))


def _open(count: int, **fields: object) -> pb.Request:
    return pb.Request(open={"num_envs": count, **fields})


def _restore(envs: Sequence[int], snapshots: Sequence[bytes]) -> pb.Request:
    return pb.Request(restore=pb.RestoreRequest(envs=envs, snapshots=snapshots))
