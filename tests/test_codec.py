"""Whatever is encoded comes back to the bit, through real bytes."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from worldsim_client import codec
from worldsim_client.backend import Observations, ResetResult, Spec, Start, StepResult
from worldsim_client.v1 import simulator_pb2 as pb

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)

shapes = array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=3)
floats = arrays(np.float32, shapes).map(np.transpose)  # Not contiguous, and NaN is welcome.
frames = arrays(np.uint8, shapes | st.tuples(st.integers(120, 130))).map(np.transpose)
cameras = st.dictionaries(st.text(), frames, min_size=1, max_size=2)
envs = arrays(np.int64, st.integers(0, 4), elements=st.integers(0, 2**32 - 1))
column = arrays(np.float32, 3, elements=st.floats(allow_nan=False, width=32))
observations = st.builds(Observations, cameras, st.none() | floats)
starts = st.builds(
    Start,
    seed=st.integers(0, 2**63 - 1),
    instruction=st.none() | st.text(),
    pixels=st.none() | cameras,
    agent_pos=st.none() | floats,
    actions=st.none() | floats,
    first_frame=st.none() | cameras,
)
sizes = st.integers(0, 4096)
bounds = st.lists(st.floats(allow_nan=False), max_size=3).map(tuple)


def sent(message):
    return type(message).FromString(message.SerializeToString())


def exact(value):
    """`value` in a form where == compares dtypes, shapes and bits."""
    if dataclasses.is_dataclass(value):
        return exact(vars(value))
    if isinstance(value, dict):
        return {key: exact(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [exact(part) for part in value]
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


@quick
@given(
    st.builds(
        Spec,
        st.dictionaries(st.text(), st.tuples(sizes, sizes)),
        bounds,
        bounds,
        sizes,
        st.floats(0.1, 100),
        sizes,
    )
)
def test_spec_keeps_its_values_and_camera_order(spec):
    decoded = codec.decode_open_response(
        pb.Response.FromString(codec.encode_open_response(spec, "lab", 1, False)).open
    )
    assert decoded == spec
    assert list(decoded.cameras) == list(spec.cameras)


@quick
@given(envs, st.lists(starts, max_size=2))
def test_reset_request(envs, starts):
    message = sent(codec.encode_reset_request(envs, starts)).reset
    assert exact(codec.decode_reset_request(message)) == exact([envs, starts])


@quick
@given(st.builds(ResetResult, observations, st.lists(st.text())))
def test_reset_response(result):
    message = pb.Response.FromString(codec.encode_reset_response(result)).reset
    assert exact(codec.decode_reset_response(message)) == exact(result)


@quick
@given(envs, floats)
def test_step_request(envs, actions):
    message = sent(codec.encode_step_request(envs, actions)).step
    assert exact(codec.decode_step_request(message)) == exact([envs, actions])


@quick
@given(st.builds(StepResult, observations, column, arrays(np.bool_, 3), column), st.booleans())
def test_step_response(result, compress):
    payload = codec.encode_step_response(result, compress)
    message = pb.Response.FromString(payload)
    assert exact(codec.decode_step_response(message.step)) == exact(result)
    with mock.patch.object(codec, "_WORTH_NOT_COPYING", 0):
        for each in (payload, message.SerializeToString()):  # A proxy may write it again.
            assert exact(codec.decode_step_payload(each)) == exact(result)


def test_tensors_are_row_major_and_little_endian():
    actions = np.array([[1, 0], [-2, 0]], ">f4").T
    tensor = codec.encode_step_request(np.arange(2), actions).step.actions
    assert tensor.data == bytes.fromhex("0000803f 000000c0 00000000 00000000")


@pytest.mark.parametrize(
    ("shape", "length"), [([2, 2], 15), ([2, 2], 20), ([], 0), ([2**31] * 4, 0), ([1] * 5, 4)]
)
def test_a_malformed_tensor_is_refused(shape, length):
    message = pb.StepRequest(actions=pb.Tensor(shape=shape, data=bytes(length)))
    with pytest.raises(ValueError, match="tensor"):
        codec.decode_step_request(message)
