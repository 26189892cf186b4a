"""The tabletop's long task: arrange all four blocks as a picture shows them."""

from typing import Any

import gymnasium

from worldsim.tabletop.drawing import draw
from worldsim.tabletop.env import SPEC, Observation
from worldsim.tabletop.physics import Physics
from worldsim.tabletop.shapes import PUSHER_STRIDE
from worldsim.tabletop.tasks import draw_scene
from worldsim_client import spaces
from worldsim_client.backend import Floats

TOLERANCE = 6


class ArrangeEnv(gymnasium.Env[Observation, Floats]):
    """The return is the share of the blocks' total distance to their goals that was removed."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": SPEC.fps}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        picture = spaces.observation_space(SPEC)["pixels"]
        self.observation_space = gymnasium.spaces.Dict(pixels=picture, goal=picture)  # type: ignore[assignment]
        self.action_space = spaces.action_space(SPEC)  # type: ignore[assignment]
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.scene, self.goal = draw_scene(self.np_random), draw_scene(self.np_random)
        self._physics, self._picture = Physics(self.scene), draw(self.goal)
        self._at_first = sum(self._distances())
        return self._observe()

    def step(self, action: Floats) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        move = complex(*spaces.checked_actions(action, SPEC).tolist())
        before = sum(self._distances())
        self.scene = self._physics.push(PUSHER_STRIDE * move)
        observation, info = self._observe()
        reward = (before - sum(self._distances())) / self._at_first
        return observation, reward, info["is_success"], False, info

    def render(self) -> Any:
        return draw(self.scene) if self.render_mode else None

    def _distances(self) -> list[float]:
        return [abs(a - b) for a, b in zip(self.scene.blocks, self.goal.blocks, strict=True)]

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        observation = {"pixels": draw(self.scene), "goal": self._picture.copy()}
        return observation, {"is_success": max(self._distances()) <= TOLERANCE}
