import numpy as np
import pytest
from gymnasium.vector.utils import batch_space

from worldsim.data.images import resize
from worldsim.data.observations import read_cameras, read_instructions, read_state
from worldsim_client.backend import Spec
from worldsim_client.spaces import encode_instruction, observation_space


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("cameras", [{"pixels": (4, 6)}, {"a.b": (4, 6), "c": (2, 2)}])
def test_our_observations_are_read_singly_and_in_batches(cameras, batch):
    space = observation_space(Spec(cameras, (0,), (1,), 5, 10, 60))
    observation = (batch_space(space, *batch) if batch else space).sample()
    observation["instruction"][:] = encode_instruction("schieb den Würfel")
    shapes = {name: frames.shape for name, frames in read_cameras(observation).items()}
    assert shapes == {name: (*batch, *shape, 3) for name, shape in cameras.items()}
    np.testing.assert_array_equal(read_state(observation), observation["agent_pos"])
    assert read_instructions(observation) == ["schieb den Würfel"] * (3 if batch else 1)


def test_a_batch_of_plain_texts_is_read():
    assert read_instructions({"instruction": ("up", "down")}) == ["up", "down"]


@pytest.mark.parametrize("observation", [np.zeros((4, 4, 3)), np.zeros((4, 3), np.uint8), 7, {}])
def test_other_observations_hold_nothing(observation):
    assert read_cameras(observation) == {}
    assert read_state(observation) is None and read_instructions(observation) is None


def test_resize_averages_areas_under_any_leading_axes():
    frames = np.random.default_rng(0).integers(0, 256, (2, 3, 8, 12, 3), np.uint8)
    means = frames.reshape(2, 3, 2, 4, 4, 3, 3).mean(axis=(3, 5))
    np.testing.assert_allclose(resize(frames, (2, 4)), means, atol=1)
    np.testing.assert_allclose(resize(frames[1, 2, ::-1], (2, 4)), means[1, 2, ::-1], atol=1)
    assert resize(frames, (8, 12)) is frames


@pytest.mark.parametrize("frames", [np.zeros((4, 4, 3)), np.zeros((3, 4, 4), np.uint8)])
def test_resize_refuses_what_is_not_8_bit_rgb(frames):
    with pytest.raises(ValueError, match="8-bit RGB"):
        resize(frames, (4, 4))
