"""Find the cameras, robot state and instruction in a Gymnasium observation, single or batched."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from worldsim.data.images import resize
from worldsim.data.view import same_proportions
from worldsim_client.backend import Floats, Pixels, Spec
from worldsim_client.spaces import decode_instruction

UNNAMED_CAMERA = "pixels"


def read_cameras(observation: Any) -> dict[str, Pixels]:
    """(..., height, width, 3) for each camera, not copied. Empty if there are no RGB pictures."""
    candidates: dict[str, Any] = {}
    for key, value in _parts(observation).items():
        if key == "pixels":
            candidates.update(value if isinstance(value, Mapping) else {UNNAMED_CAMERA: value})
        elif str(key).startswith("pixels."):
            candidates[key.removeprefix("pixels.")] = value
    return {name: frames for name, frames in candidates.items() if _is_rgb(frames)}


def read_goal(observation: Any) -> dict[str, Any]:
    """The goal's pictures, as an observation of their own."""
    parts = _parts(observation)
    keys = [key for key in parts if str(key).partition(".")[0] == "goal"]
    if not keys:
        raise ValueError(
            "This policy's task is a picture. Put it in the observation under 'goal', or with "
            "several cameras under 'goal.<camera>'."
        )
    return {key.replace("goal", "pixels", 1): parts[key] for key in keys}


def read_state(observation: Any) -> Floats | None:
    """A copy of `agent_pos`, (..., state_dim)."""
    state = _parts(observation).get("agent_pos")
    return None if state is None else np.array(state, np.float32, ndmin=1)


def read_instructions(observation: Any) -> list[str] | None:
    """One text for each env of a batch; a single observation gives a list of one."""
    instruction = _parts(observation).get("instruction")
    if instruction is None:
        return None
    values = np.asarray(instruction)
    if values.dtype == np.uint8:
        return [decode_instruction(row) for row in np.atleast_2d(values)]
    return [str(text) for text in values.ravel()]


def _parts(observation: Any) -> Mapping[str, Any]:
    return observation if isinstance(observation, Mapping) else {"pixels": observation}


def _is_rgb(value: Any) -> bool:
    is_bytes = isinstance(value, np.ndarray) and value.dtype == np.uint8
    return is_bytes and value.ndim >= 3 and value.shape[-1] == 3


def start_like(observation: Any, spec: Spec) -> dict[str, Any]:
    """The reset options that start a world at a true env's observation."""
    instruction = (read_instructions(observation) or [""])[0]
    cameras = read_cameras(observation)
    if len(cameras) == len(spec.cameras) == 1:
        cameras = dict(zip(spec.cameras, cameras.values(), strict=True))
    if not all(
        n in cameras and same_proportions(cameras[n].shape[:2], s) for n, s in spec.cameras.items()
    ):
        raise ValueError(
            "That env's cameras are not the world's. Name the env that it was trained on."
        )
    start = {name: resize(cameras[name], shape) for name, shape in spec.cameras.items()}
    return {"pixels": start, "agent_pos": read_state(observation), "instruction": instruction}
