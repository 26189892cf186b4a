"""Converts between the wire's messages and a backend's values, for the client and the server.

Responses are encoded straight to bytes. Decoded tensors are read-only.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldsim_client import wire
from worldsim_client.backend import (
    Floats,
    Indices,
    Observations,
    Pixels,
    ResetResult,
    RestoreResult,
    Spec,
    Start,
    StepResult,
)
from worldsim_client.v1 import simulator_pb2 as pb

SERVICE = "worldsim.v1.Simulator"
METHOD = "Run"
MAX_MESSAGE_BYTES = 256 * 2**20

_UINT8 = np.dtype("u1")
_FLOAT32 = np.dtype("<f4")
_MAP_KEY, _MAP_VALUE = 1, 2
_WORTH_NOT_COPYING = 2**18  # Bytes.
_ERROR_TAG = wire.field(pb.Response.ERROR_FIELD_NUMBER)[0][:1]

# glibc keeps freed memory only up to twice the largest block freed so far. Freeing this one, never
# touched, stops it from returning every batch's buffers and faulting them in again at each step.
np.empty(16 * 2**20, np.uint8)


def encode_error(code: pb.Error.Code, message: str) -> bytes:
    return pb.Response(error=pb.Error(code=code, message=message)).SerializeToString()


def encode_open_response(spec: Spec, world: str, idle_seconds: float, takes_words: bool) -> bytes:
    message = pb.Spec(
        cameras=[pb.Camera(name=name, height=h, width=w) for name, (h, w) in spec.cameras.items()],
        action_low=spec.action_low,
        action_high=spec.action_high,
        state_dim=spec.state_dim,
        fps=spec.fps,
        max_episode_steps=spec.max_episode_steps,
    )
    opened = pb.OpenResponse(
        spec=message, world=world, idle_seconds=idle_seconds, takes_words=takes_words
    )
    return pb.Response(open=opened).SerializeToString()


def decode_open_response(message: pb.OpenResponse) -> Spec:
    spec = message.spec
    return Spec(
        cameras={camera.name: (camera.height, camera.width) for camera in spec.cameras},
        action_low=tuple(spec.action_low),
        action_high=tuple(spec.action_high),
        state_dim=spec.state_dim,
        fps=spec.fps,
        max_episode_steps=spec.max_episode_steps,
    )


def encode_reset_request(envs: Indices, starts: Sequence[Start]) -> pb.Request:
    request = pb.Request(reset=pb.ResetRequest(envs=envs.tolist()))
    for start in starts:
        message = request.reset.starts.add(seed=start.seed, instruction=start.instruction)
        _write_cameras(message.pixels, start.pixels)
        _write_tensor(message.agent_pos, start.agent_pos, _FLOAT32)
        _write_tensor(message.actions, start.actions, _FLOAT32)
        _write_cameras(message.first_frame, start.first_frame)
    return request


def decode_reset_request(message: pb.ResetRequest) -> tuple[Indices, list[Start]]:
    starts = [
        Start(
            seed=start.seed,
            instruction=start.instruction if start.HasField("instruction") else None,
            pixels=_read_cameras(start.pixels) or None,
            agent_pos=_read_optional_floats(start, "agent_pos"),
            actions=_read_optional_floats(start, "actions"),
            first_frame=_read_cameras(start.first_frame) or None,
        )
        for start in message.starts
    ]
    return decode_envs(message), starts


def encode_reset_response(result: ResetResult, compress: bool = False) -> bytes:
    rest = pb.ResetResponse(instructions=result.instructions)
    return _response_bytes(pb.Response.RESET_FIELD_NUMBER, result.observations, rest, compress)


def decode_reset_response(message: pb.ResetResponse) -> ResetResult:
    return ResetResult(_read_observations(message.observations), message.instructions[:])


def encode_step_request(envs: Indices, actions: Floats) -> pb.Request:
    request = pb.Request()
    request.step.envs.extend(envs.tolist())
    _write_tensor(request.step.actions, actions, _FLOAT32)
    return request


def encode_step_many_request(envs: Indices, plan: Floats) -> pb.Request:
    request = pb.Request(step_many=pb.StepManyRequest(envs=envs.tolist()))
    _write_tensor(request.step_many.actions, plan, _FLOAT32)
    return request


def encode_say_request(envs: Indices, commands: Sequence[str]) -> pb.Request:
    return pb.Request(say=pb.SayRequest(envs=envs.tolist(), commands=commands))


def decode_step_request(message: pb.StepRequest | pb.StepManyRequest) -> tuple[Indices, Floats]:
    return decode_envs(message), _read_tensor(message.actions, _FLOAT32)


def encode_step_response(result: StepResult, compress: bool = False) -> bytes:
    rest = pb.StepResponse(
        reward=result.reward.tolist(),
        success=result.success.tolist(),
        uncertainty=result.uncertainty.tolist(),
        last=None if result.last is None else result.last.tolist(),
    )
    return _response_bytes(pb.Response.STEP_FIELD_NUMBER, result.observations, rest, compress)


def decode_step_response(message: pb.StepResponse) -> StepResult:
    return _step_result(message, _read_observations(message.observations))


def decode_step_payload(payload: bytes) -> StepResult:
    """From a serialized Response. Large frames stay in it, where protobuf would copy them twice."""
    if len(payload) < _WORTH_NOT_COPYING:
        return decode_step_response(pb.Response.FromString(payload).step)
    (step,), _ = wire.split(memoryview(payload), pb.Response.STEP_FIELD_NUMBER)
    (observations,), rest = wire.split(step, pb.StepResponse.OBSERVATIONS_FIELD_NUMBER)
    entries, state = wire.split(observations, pb.Observations.PIXELS_FIELD_NUMBER)
    pixels = {}
    for entry in entries:
        parts = {number: contents or memoryview(b"") for number, contents, _ in wire.fields(entry)}
        data, header = wire.split(parts[_MAP_VALUE], pb.Tensor.DATA_FIELD_NUMBER)
        frames = _array(pb.Tensor.FromString(header), data[0] if data else b"", _UINT8, True)
        pixels[str(parts.get(_MAP_KEY, b""), "utf-8")] = frames
    agent_pos = _read_optional_floats(pb.Observations.FromString(state), "agent_pos")
    return _step_result(pb.StepResponse.FromString(rest), Observations(pixels, agent_pos))


def decode_error(payload: bytes) -> pb.Error | None:
    """The error in a serialized Response, found without parsing any frames."""
    return pb.Response.FromString(payload).error if payload[:1] == _ERROR_TAG else None


def _step_result(message: pb.StepResponse, observations: Observations) -> StepResult:
    return StepResult(
        observations,
        reward=np.array(message.reward[:], np.float32),
        success=np.array(message.success[:], np.bool_),
        uncertainty=np.array(message.uncertainty[:], np.float32),
        last=np.array(message.last[:], np.bool_) if message.last else None,
    )


def encode_snapshot_response(snapshots: Sequence[bytes]) -> bytes:
    number = pb.SnapshotResponse.SNAPSHOTS_FIELD_NUMBER
    chunks = [chunk for snapshot in snapshots for chunk in wire.field(number, snapshot)]
    return b"".join(wire.field(pb.Response.SNAPSHOT_FIELD_NUMBER, *chunks))


def encode_restore_response(result: RestoreResult, compress: bool = False) -> bytes:
    rest = pb.RestoreResponse(
        instructions=result.instructions,
        steps=result.steps.tolist(),
        success=result.success.tolist(),
    )
    return _response_bytes(pb.Response.RESTORE_FIELD_NUMBER, result.observations, rest, compress)


def decode_restore_response(message: pb.RestoreResponse) -> RestoreResult:
    return RestoreResult(
        _read_observations(message.observations),
        message.instructions[:],
        steps=np.array(message.steps[:], np.int64),
        success=np.array(message.success[:], np.bool_),
    )


def decode_envs(message: Any) -> Indices:
    """The envs that a request names."""
    return np.array(message.envs[:], np.int64)


# Tensors are written in place, since a message passed to a constructor is copied.
def _write_tensor(message: pb.Tensor, array: NDArray[Any] | None, dtype: np.dtype[Any]) -> None:
    if array is not None:
        message.shape.extend(array.shape)
        message.data = array.astype(dtype, copy=False).tobytes()


def _read_tensor(message: pb.Tensor, dtype: np.dtype[Any], inflate: bool = False) -> NDArray[Any]:
    return _array(message, message.data, dtype, inflate)


def _array(
    message: pb.Tensor, data: wire.Chunk, dtype: np.dtype[Any], inflate: bool
) -> NDArray[Any]:
    if len(message.shape) > 4:
        raise ValueError(f"A tensor has {len(message.shape)} axes; none takes more than 4.")
    shape = tuple(message.shape[:])
    expected = math.prod(shape) * dtype.itemsize
    if message.compression:
        if not inflate:
            raise ValueError("A request's tensors cannot be compressed. Send them as they are.")
        data = zlib.decompress(data, bufsize=expected)
    if len(data) != expected:
        raise ValueError(
            f"A {dtype.name} tensor of shape {shape} takes {expected} bytes, not {len(data)}."
        )
    return np.frombuffer(data, dtype).reshape(shape)


def _read_optional_floats(message: pb.Start | pb.Observations, field: str) -> Floats | None:
    return _read_tensor(getattr(message, field), _FLOAT32) if message.HasField(field) else None


def _write_cameras(tensors: Mapping[str, pb.Tensor], pixels: Mapping[str, Pixels] | None) -> None:
    for name, frames in (pixels or {}).items():
        _write_tensor(tensors[name], frames, _UINT8)


def _read_cameras(tensors: Mapping[str, pb.Tensor], inflate: bool = False) -> dict[str, Pixels]:
    return {name: _read_tensor(tensors[name], _UINT8, inflate) for name in tensors}


def _read_observations(message: pb.Observations) -> Observations:
    pixels = _read_cameras(message.pixels, inflate=True)
    return Observations(pixels, _read_optional_floats(message, "agent_pos"))


def _response_bytes(
    kind: int,
    observations: Observations,
    rest: pb.ResetResponse | pb.StepResponse | pb.RestoreResponse,
    compress: bool,
) -> bytes:
    """Frames the pixels by hand, to copy them once.

    Protobuf would copy them four times into fresh memory, which costs more than sending them.
    """
    state = pb.Observations()
    _write_tensor(state.agent_pos, observations.agent_pos, _FLOAT32)
    chunks: list[wire.Chunk] = [state.SerializeToString()]
    for name, frames in observations.pixels.items():
        header = pb.Tensor(shape=frames.shape)
        data: wire.Chunk = frames.astype(_UINT8, copy=False).ravel().data
        if compress:
            header.compression, data = pb.COMPRESSION_ZLIB, zlib.compress(data, zlib.Z_BEST_SPEED)
        tensor = [header.SerializeToString(), *wire.field(header.DATA_FIELD_NUMBER, data)]
        entry = wire.field(_MAP_KEY, name.encode()) + wire.field(_MAP_VALUE, *tensor)
        chunks += wire.field(pb.Observations.PIXELS_FIELD_NUMBER, *entry)
    chunks = wire.field(rest.OBSERVATIONS_FIELD_NUMBER, *chunks)
    return b"".join(wire.field(kind, *chunks, rest.SerializeToString()))
