"""A reward that is a Python function of the user's."""

import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldsim.data.view import View, split_canvas
from worldsim.rewards.errors import RewardError
from worldsim.rewards.reward import Reward
from worldsim_client.spaces import (
    INSTRUCTION_BYTES,
    decode_instruction,
    encode_instruction,
    pixel_keys,
)

RewardFunction = Callable[[dict[str, Any]], Any]  # Gives a reward, or (reward, success).
LARGEST = float(np.finfo(np.float32).max)


class FunctionReward(Reward):
    """Calls the function on each episode's observation. Its memory is the instruction."""

    on_host = True
    memory_width = INSTRUCTION_BYTES

    def __init__(self, function: RewardFunction, view: View) -> None:
        self.view, self._function = view, function
        self._name = getattr(function, "__name__", type(function).__name__)

    def serve_on(self, device: torch.device) -> None:
        """It stays on the host."""

    def begin(
        self, instructions: Sequence[str], first: Tensor, frames: Tensor, states: Tensor
    ) -> Tensor:
        encoded = np.stack([encode_instruction(text) for text in instructions])
        return torch.from_numpy(encoded).to(frames.device, torch.float32)

    def step(
        self, memories: Tensor, frames: Tensor, states: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        keys, verdicts = pixel_keys(self.view.cameras), []
        arrays = (tensor.cpu().numpy() for tensor in (memories.byte(), frames, states))
        for instruction, canvas, state in zip(*arrays, strict=True):
            # Copies, so that the function cannot change what the agent sees.
            cameras = split_canvas(canvas, self.view.cameras)
            observation: dict[str, Any] = {keys[name]: cameras[name].copy() for name in keys}
            observation["instruction"] = decode_instruction(instruction)
            if self.view.state_dim:
                observation["agent_pos"] = state.copy()
            verdicts.append(self._call(observation))
        rewards, success = zip(*verdicts, strict=True)
        return torch.tensor(rewards, dtype=torch.float32), torch.tensor(success), memories

    def _call(self, observation: dict[str, Any]) -> tuple[float, bool]:
        try:
            result = self._function(observation)
        except (Exception, SystemExit) as error:
            raise RewardError(
                f"The reward function {self._name} raised {type(error).__name__}: {error}. "
                "Make it return a number for every observation."
            ) from error
        pair = result if isinstance(result, tuple) and len(result) == 2 else (result, False)
        reward, success = map(_plain, pair)
        if not (
            isinstance(reward, int | float) and abs(reward) <= LARGEST and type(success) is bool
        ):
            raise RewardError(
                f"The reward function {self._name} returned {reprlib.repr(result)}. "
                "Make it return one finite number, or that and a bool for success."
            )
        return float(reward), success


def _plain(value: Any) -> Any:
    is_scalar = isinstance(value, np.generic | np.ndarray | Tensor) and value.ndim == 0
    return value.item() if is_scalar else value
