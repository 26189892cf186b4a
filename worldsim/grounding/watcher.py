"""Turning a stream of observations into what a grounding network takes."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from worldsim.data.images import resize
from worldsim.data.observations import read_cameras, read_goal, read_instructions, read_state
from worldsim.data.view import View, join_canvas, same_proportions
from worldsim.grounding.network import Grounding, Percepts


class Watcher:
    """Follows a batch of episodes, and remembers how each began."""

    canvases: Tensor  # The latest.

    def __init__(self, grounding: Grounding, view: View) -> None:
        self._grounding, self._view = grounding, view
        self._first: Tensor | None = None

    @torch.no_grad()
    def see(
        self, observations: Any, starting: NDArray[np.bool_], goals: Tensor | None = None
    ) -> Percepts:
        """`starting` marks each episode's first. `goals` take the place of the observed ones."""
        canvases, states, instructions = read_batch(observations, self._view, len(starting))
        self.canvases, parts = canvases, self._grounding.perceive(canvases, instructions)
        earlier = parts if self._first is None else self._first
        first = torch.where(torch.from_numpy(starting)[:, None, None], parts, earlier)
        self._first = parts if self._grounding.by_motion else first
        if self._grounding.by_goal:
            if goals is None:
                goals = _canvases(read_goal(observations), self._view, len(starting))
            first = self._grounding.perceive(goals, instructions)
        return Percepts(parts, first, states, self._grounding.tokenise(instructions))


def read_batch(observations: Any, view: View, count: int) -> tuple[Tensor, Tensor, list[str]]:
    """Canvases at the view's size, robot states and instructions, each `count` long."""
    return (
        _canvases(observations, view, count),
        _states(observations, view, count),
        read_instructions(observations) or [""] * count,
    )


def _canvases(observations: Any, view: View, count: int) -> Tensor:
    wanted, found = view.cameras, read_cameras(observations)
    if len(wanted) == len(found) == 1:  # A lone camera has no name in an observation.
        found = dict(zip(wanted, found.values(), strict=True))
    shapes = {name: frames.shape[-3:-1] for name, frames in found.items()}
    if not all(name in found and same_proportions(shapes[name], wanted[name]) for name in wanted):
        raise ValueError(
            f"The observation's uint8 RGB cameras are {shapes}, but the model was trained on "
            f"{dict(wanted)} (height, width). Give it the same cameras, at any size."
        )
    sized = {name: resize(found[name], shape) for name, shape in wanted.items()}
    canvases = join_canvas(sized, wanted)
    return torch.from_numpy(canvases.reshape(count, *canvases.shape[-3:]))


def _states(observations: Any, view: View, count: int) -> Tensor:
    dim, states = view.state_dim, read_state(observations)
    if not dim:
        return torch.zeros(count, 0)
    if states is None or states.size != count * dim or not np.isfinite(states).all():
        raise ValueError(
            f"The model needs `agent_pos` with {dim} finite values. Add it to the observation."
        )
    return torch.from_numpy(states.reshape(count, dim))
