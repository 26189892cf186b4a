"""The Gymnasium spaces of true and imagined environments, and the checks on what enters them."""

import string
from collections.abc import Collection
from typing import Any

import numpy as np
from gymnasium import spaces

from worldsim_client.backend import Floats, Pixels, Spec

INSTRUCTION_BYTES = 512
MAX_PLAN_STEPS = 1024


def pixel_keys(cameras: Collection[str]) -> dict[str, str]:
    """Each camera's key in an observation."""
    return {name: "pixels" if len(cameras) == 1 else f"pixels.{name}" for name in cameras}


def observation_space(spec: Spec) -> spaces.Dict:
    parts: dict[str, spaces.Space[Any]] = {
        key: spaces.Box(0, 255, (*spec.cameras[name], 3), np.uint8)
        for name, key in pixel_keys(spec.cameras).items()
    }
    parts["instruction"] = spaces.Box(0, 255, (INSTRUCTION_BYTES,), np.uint8)
    if spec.state_dim:
        parts["agent_pos"] = spaces.Box(-np.inf, np.inf, (spec.state_dim,), np.float32)
    return spaces.Dict(parts)


def action_space(spec: Spec) -> spaces.Box:
    return spaces.Box(np.array(spec.action_low, np.float32), np.array(spec.action_high, np.float32))


def command_space() -> spaces.Text:
    """For sampling. A command may hold any other characters too."""
    return spaces.Text(INSTRUCTION_BYTES, charset=string.ascii_letters + string.digits + " ,.'-")


def encode_instruction(text: str) -> Pixels:
    if not isinstance(text, str):
        raise ValueError(f"An instruction is text, not {type(text).__name__}.")
    encoded = text.encode()
    if len(encoded) > INSTRUCTION_BYTES:
        raise ValueError(
            f"The instruction takes {len(encoded)} bytes of UTF-8; the limit is "
            f"{INSTRUCTION_BYTES}. Shorten it."
        )
    return np.frombuffer(encoded.ljust(INSTRUCTION_BYTES, b"\0"), np.uint8).copy()


def decode_instruction(encoded: Pixels) -> str:
    return np.asarray(encoded, np.uint8).tobytes().rstrip(b"\0").decode(errors="replace")


def checked_actions(actions: Any, spec: Spec, *leading: int) -> Floats:
    """One action, or a `leading` shape of them, clipped to the bounds. Anything else is refused."""
    shape = (*leading, len(spec.action_low))
    try:
        values = np.asarray(actions, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"An action is an array of numbers of shape {shape}.") from None
    if values.shape != shape:
        raise ValueError(f"The action has shape {values.shape}; this environment takes {shape}.")
    if not np.isfinite(values).all():
        raise ValueError("The action holds NaN or infinity. Send finite numbers.")
    return np.minimum(np.maximum(values, spec.action_low), spec.action_high).astype(np.float32)


def checked_plan(plan: Any, spec: Spec, *leading: int) -> Floats:
    """The same for the actions of several steps, which lie along the first axis."""
    try:
        steps = len(plan)
    except TypeError:
        steps = 0
    if not 1 <= steps <= MAX_PLAN_STEPS:
        raise ValueError(f"Give the actions of 1 to {MAX_PLAN_STEPS} steps, not {steps}.")
    return checked_actions(plan, spec, steps, *leading)


def checked_commands(commands: Any, count: int) -> list[str]:
    listed = isinstance(commands, list | tuple) or np.ndim(commands) == 1
    if not listed or len(commands) != count:
        raise ValueError(f"Give a list of commands, one for each of the {count} envs.")
    for command in commands:
        if not isinstance(command, str) or not command.strip():
            raise ValueError(f"A command is a sentence, not {command!r:.80}. Say what to do.")
        encode_instruction(command)
    return [str(command) for command in commands]
