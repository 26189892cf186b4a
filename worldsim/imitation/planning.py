"""Model-predictive control: try actions in a world, take the start of the best, and look again."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from worldsim.data.images import resize
from worldsim.data.observations import start_like
from worldsim.imitation.correspondence import Features, match, radii
from worldsim.imitation.tracking import film, learn_tracker
from worldsim_client.backend import HISTORY, Floats, Pixels

MOVES, HOLD = 3, 2  # A plan is a few moves, each one action held for some steps.
NOISE = (0.1, 0.7)  # The least and the most, in halves of the actions' range.
ARRIVED = 0.75  # In the object's radii.
BYSTANDER, APPROACH = 0.25, 0.5  # Weights, beside 1 for the object that is being moved.
VISIBLE = 0.6  # The share of its size below which an object is lost.


@dataclass(frozen=True)
class Goal:
    parts: Tensor  # The tracker's, of the objects that the picture shows.
    places: Tensor  # (objects, 2)
    radii: Tensor
    sizes: Tensor  # As the tracker gave them at first.
    robot_radius: float
    unmatched: int

    def gaps(self, parts: Tensor) -> Tensor:
        """(..., objects): how far each is from its place. A lost one is a picture's width away."""
        objects = parts[..., self.parts, :]
        distances = (objects[..., :2] - self.places).norm(dim=-1)
        return distances.where(objects[..., 2] > VISIBLE * self.sizes, 2)

    def unmet(self, parts: Tensor) -> Tensor:
        return self.gaps(parts) > ARRIVED * self.radii


class Planner:
    """`envs` is a world's vector env, with an env for each plan to try and no end to episodes."""

    def __init__(self, envs: Any, features: Features, camera: str, seed: int) -> None:
        self._envs, self._features, self._camera = envs, features, camera
        self._tracker = learn_tracker(envs, camera, seed)
        self._robot = int(self._tracker.robot().argmax())

    def aim(self, observation: Any, picture: Pixels) -> Goal:
        """`picture` shows the observation's objects as the camera would, at any size."""
        frame, parts = self._frame(observation), self.look(observation)
        masks = self._tracker.masks(frame)
        objects = (self._tracker.movable() & (radii(masks) > 0)).nonzero()[:, 0]
        if not len(objects):
            raise ValueError("The scene shows none of the world's objects. Try another --seed.")
        picture = resize(picture, self._envs.world_spec.cameras[self._camera])
        places = match(self._features, frame, masks[objects], picture)
        found = places[:, 0].isfinite()
        if not found.any():
            raise ValueError(
                "None of the scene's objects was found in the goal picture. Give one that shows "
                "them as the camera does."
            )
        kept, extents = objects[found], radii(masks)
        robot_radius, unmatched = float(extents[self._robot]), int((~found).sum())
        return Goal(kept, places[found], extents[kept], parts[kept, 2], robot_radius, unmatched)

    def look(self, observation: Any) -> Tensor:
        """The tracker's parts in one observation."""
        return self._tracker(torch.tensor(self._frame(observation))[None])[0]

    def pursue(
        self, env: gymnasium.Env[Any, Any], observation: Any, goal: Goal, seed: int
    ) -> Iterator[Any]:
        """Act in `env` and yield its observations, until all is in place or the episode ends."""
        rng, spec = np.random.default_rng(seed), self._envs.world_spec
        starts = deque([start_like(observation, spec)], HISTORY)
        actions: deque[Floats] = deque(maxlen=HISTORY - 1)
        plan, subject = np.zeros((MOVES, len(spec.action_low))), None
        while (unmet := goal.unmet(parts := self.look(observation))).any():
            if subject is None or not unmet[subject]:
                subject = int((goal.gaps(parts) * unmet).argmax())
            plans = _variations(plan, self._envs.num_envs, rng)
            imagined = self._imagine(_history(starts, actions), plans, seed)
            plan = plans[int(_costs(imagined, self._robot, goal, subject).argmin())]
            for _ in range(HOLD):
                actions.append(self._in_bounds(plan[0]))
                observation, _, terminated, truncated, _ = env.step(actions[-1])
                starts.append(start_like(observation, spec))
                yield observation
                if terminated or truncated:
                    return
            plan = np.concatenate([plan[1:], plan[-1:]])

    def _imagine(self, start: dict[str, Any], plans: np.ndarray, seed: int) -> Tensor:
        """(MOVES, plans, PARTS, features). All have one seed, so that none wins by luck."""
        self._envs.reset(seed=[seed] * len(plans), options=start)
        actions = self._in_bounds(plans).swapaxes(0, 1).repeat(HOLD, 0)
        frames = film(self._envs, actions, self._camera)[HOLD - 1 :: HOLD]
        return torch.stack([self._tracker(each) for each in frames])

    def _in_bounds(self, actions: np.ndarray) -> Floats:
        space = self._envs.single_action_space
        return (space.low + (space.high - space.low) * (actions + 1) / 2).astype(np.float32)

    def _frame(self, observation: Any) -> Pixels:
        return start_like(observation, self._envs.world_spec)["pixels"][self._camera]


def _history(starts: deque[dict[str, Any]], actions: deque[Floats]) -> dict[str, Any]:
    """The reset options for the latest frames together, which show how things are moving."""
    last = starts[-1]
    pixels = {name: np.stack([each["pixels"][name] for each in starts]) for name in last["pixels"]}
    states = None if last["agent_pos"] is None else np.stack([s["agent_pos"] for s in starts])
    return last | {"pixels": pixels, "agent_pos": states, "actions": np.array(actions)}


def _variations(plan: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, MOVES, action_dim) in [-1, 1]: the plan, changes to it, and for a third new ones."""
    plans = plan + np.geomspace(*NOISE, count)[:, None, None] * rng.normal(
        size=(count, *plan.shape)
    )
    fresh = plans[1::3]
    fresh[:] = rng.uniform(-1, 1, fresh[:, :1].shape) + NOISE[1] * rng.normal(size=fresh.shape) / 2
    plans[0] = plan
    return plans.clip(-1, 1)


def _costs(imagined: Tensor, robot: int, goal: Goal, subject: int) -> Tensor:
    """For each plan. Few would touch the object, so the robot's way to its far side counts too."""
    gaps, weights = goal.gaps(imagined), torch.full_like(goal.radii, BYSTANDER)
    weights[subject] = 1
    places = torch.view_as_complex(imagined[..., :2].contiguous())
    place = places[..., goal.parts[subject]]
    ahead = torch.view_as_complex(goal.places[subject]) - place
    reach, touching = place - places[..., robot], goal.radii[subject] + goal.robot_radius
    way_round = (reach.abs() - touching).relu() + touching * (reach * ahead.conj()).angle().abs()
    # At the goal there is no far side, and the angle is noise.
    needed = (gaps[..., subject] / goal.radii[subject]).clamp(max=1)
    return (gaps @ weights + APPROACH * needed * way_round).mean(0)
