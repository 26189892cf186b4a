"""The tabletop as a Gymnasium environment."""

from typing import Any

import gymnasium

from worldsim.tabletop.drawing import draw
from worldsim.tabletop.physics import Physics, Scene
from worldsim.tabletop.shapes import PUSHER_STRIDE, TABLE
from worldsim.tabletop.tasks import FAMILIES, Task, draw_task
from worldsim.tabletop.wording import describe
from worldsim_client import spaces
from worldsim_client.backend import Floats, Pixels, Spec

SPEC = Spec({"pixels": (TABLE, TABLE)}, (-1.0, -1.0), (1.0, 1.0), 0, fps=10, max_episode_steps=60)
Observation = dict[str, Pixels]


class TabletopEnv(gymnasium.Env[Observation, Floats]):
    """Each reset draws a task from `family`: one name, several, or names with their weights."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": SPEC.fps}  # noqa: RUF012
    task: Task
    scene: Scene

    def __init__(
        self,
        family: str | list[str] | dict[str, float] | None = None,
        terminate_on_success: bool = True,
        render_mode: str | None = None,
    ) -> None:
        self.observation_space = spaces.observation_space(SPEC)  # type: ignore[assignment]
        self.action_space = spaces.action_space(SPEC)  # type: ignore[assignment]
        self.render_mode = render_mode
        self._shares = _family_shares(family or FAMILIES)
        self.families = tuple(name for name, share in self._shares.items() if share)
        self.terminate_on_success = terminate_on_success
        self._physics: Physics | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        options = options or {}
        if unknown := sorted(options.keys() - {"family"}):
            raise ValueError(f"The tabletop's only reset option is 'family', not {unknown}.")
        shares = _family_shares(options["family"]) if options.get("family") else self._shares
        super().reset(seed=seed)
        family = str(self.np_random.choice(list(shares), p=list(shares.values())))
        self.task, self._instruction = self._draw(family)
        self.scene = self.task.start
        self._physics = Physics(self.scene)
        return self._observe()

    def _draw(self, family: str) -> tuple[Task, str]:
        task = draw_task(family, self.np_random)
        return task, describe(task, self.np_random)

    def step(self, action: Floats) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._physics is None:
            raise ValueError("The episode has not started. Call reset() before step().")
        move = complex(*spaces.checked_actions(action, SPEC).tolist())
        self.scene = self._physics.push(PUSHER_STRIDE * move)
        observation, info = self._observe()
        solved = info["is_success"]
        return observation, float(solved), solved and self.terminate_on_success, False, info

    def render(self) -> Any:
        return draw(self.scene) if self.render_mode else None

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        text = self._instruction
        observation = {"pixels": draw(self.scene), "instruction": spaces.encode_instruction(text)}
        solved = bool(self.task.solved(self.scene))
        return observation, {"instruction": text, "is_success": solved, "family": self.task.family}


def _family_shares(family: Any) -> dict[str, float]:
    names = [family] if isinstance(family, str) else family
    weights = family if isinstance(family, dict) else dict.fromkeys(names, 1.0)
    if unknown := sorted(weights.keys() - set(FAMILIES)):
        raise ValueError(f"No task family is called {unknown[0]!r}. Choose from {FAMILIES}.")
    if min(weights.values()) < 0 or not sum(weights.values()) > 0:
        raise ValueError("Family weights must not be negative, and one must be positive.")
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}
