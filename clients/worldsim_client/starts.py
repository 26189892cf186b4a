"""Turns reset options into a `Start`, and checks a `Start` against a world."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldsim_client.backend import HISTORY, Floats, Pixels, Spec, Start
from worldsim_client.spaces import checked_actions, encode_instruction, pixel_keys

OPTIONS = ("instruction", "pixels", "agent_pos", "actions", "first_frame")
SEED_LIMIT = 2**63


def checked_options(options: Any, known: tuple[str, ...] = OPTIONS) -> dict[str, Any]:
    """A copy of `options`, without those that are None."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise ValueError(f"Reset options are a dict, not {type(options).__name__}.")
    for name in options:
        if name not in known:
            raise ValueError(f"There is no reset option {name!r}. Choose from {', '.join(known)}.")
    return {name: value for name, value in options.items() if value is not None}


def start_from_options(options: Mapping[str, Any], spec: Spec) -> Start:
    """What `checked_options` ask for. The seed is left for the caller to replace."""
    fields = dict(options)
    if "pixels" in options:
        fields["pixels"] = {
            name: frames[None] if frames.ndim == 3 else frames
            for name, frames in _by_camera(options["pixels"], "pixels", spec).items()
        }
    if "first_frame" in options:
        fields["first_frame"] = _by_camera(options["first_frame"], "first_frame", spec)
    if "agent_pos" in options:
        fields["agent_pos"] = np.atleast_2d(_array(options["agent_pos"], "agent_pos", np.float64))
    if "actions" in options:
        actions = _array(options["actions"], "actions", np.float64)
        fields["actions"] = actions if actions.size else actions.reshape(0, len(spec.action_low))
    return checked_start(Start(seed=0, **fields), spec)


def checked_start(start: Start, spec: Spec) -> Start:
    """A copy of `start` with its actions clipped and its last `HISTORY` frames, or a refusal."""
    if not 0 <= start.seed < SEED_LIMIT:
        raise ValueError(f"An episode's seed must be in [0, 2**63), not {start.seed}.")
    if start.instruction is not None:
        encode_instruction(start.instruction)
    if start.pixels is None:
        for name in ("agent_pos", "actions", "first_frame"):
            if getattr(start, name) is not None:
                raise ValueError(f"`{name}` describes frames to start from. Give `pixels` with it.")
        return start

    # Lengths are compared before the history is cut, which would hide a mismatch.
    count = max([1, *(len(frames) for frames in start.pixels.values() if frames.ndim == 4)])
    _check_cameras(start.pixels, "pixels", (count,), spec)
    agent_pos = _checked_agent_pos(start.agent_pos, count, spec)
    actions = _checked_past_actions(start.actions, count, spec)
    first_frame = start.first_frame
    if first_frame is not None:
        _check_cameras(first_frame, "first_frame", (), spec)
    elif count > HISTORY:
        first_frame = {name: frames[0] for name, frames in start.pixels.items()}

    kept = slice(max(count - HISTORY, 0), None)
    return Start(
        start.seed,
        start.instruction,
        pixels={name: start.pixels[name][kept].copy() for name in spec.cameras},
        agent_pos=None if agent_pos is None else agent_pos[kept],
        actions=None if actions is None else actions[kept],
        first_frame=first_frame and {name: first_frame[name].copy() for name in spec.cameras},
    )


def _array(value: Any, option: str, dtype: type | None = None) -> NDArray[Any]:
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError):
        raise ValueError(f"`{option}` must be a rectangular array of numbers.") from None


def _by_camera(value: Any, option: str, spec: Spec) -> dict[str, Pixels]:
    if not isinstance(value, Mapping):
        if len(spec.cameras) > 1:
            raise ValueError(f"Give `{option}` as a dict with the cameras {list(spec.cameras)}.")
        value = dict.fromkeys(spec.cameras, value)
    names = {key: name for name, key in pixel_keys(spec.cameras).items()}
    return {names.get(key, key): _array(frames, option) for key, frames in value.items()}


def _check_cameras(
    pixels: Mapping[str, Pixels], option: str, leading: tuple[int, ...], spec: Spec
) -> None:
    if pixels.keys() != spec.cameras.keys():
        raise ValueError(
            f"`{option}` has the cameras {list(pixels)}; this world needs {list(spec.cameras)}."
        )
    for name, size in spec.cameras.items():
        frames, shape = pixels[name], (*leading, *size, 3)
        if frames.dtype != np.uint8 or frames.shape != shape:
            raise ValueError(
                f"`{option}` of camera {name!r} is {frames.dtype} of shape {frames.shape}; "
                f"this world takes uint8 RGB of shape {shape}."
            )


def _checked_agent_pos(agent_pos: Floats | None, count: int, spec: Spec) -> Floats | None:
    if not spec.state_dim:
        if agent_pos is not None:
            raise ValueError("This world has no robot state. Leave `agent_pos` out.")
        return None
    shape = (count, spec.state_dim)
    if agent_pos is None:
        raise ValueError(
            f"This world has robot state. With `pixels`, give `agent_pos` of shape {shape}."
        )
    if agent_pos.shape != shape:
        raise ValueError(
            f"`agent_pos` has shape {agent_pos.shape}; it needs a row for each frame: {shape}."
        )
    if not (np.abs(agent_pos) <= np.finfo(np.float32).max).all():
        raise ValueError("`agent_pos` holds NaN or infinity as float32. Send finite numbers.")
    return agent_pos.astype(np.float32)


def _checked_past_actions(actions: Floats | None, count: int, spec: Spec) -> Floats | None:
    if actions is None:
        return None
    try:
        return checked_actions(actions, spec, count - 1)
    except ValueError as error:
        raise ValueError(f"`actions` holds those between the {count} frames. {error}") from None
