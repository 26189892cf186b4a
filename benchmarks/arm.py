"""Fetch's pick and place in MuJoCo, seen by two cameras, and demonstrations of it.

Importing this registers `benchmarks.arm:PickAndPlace-v0`.
"""

import argparse
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from worldsim.cli.arguments.common import COUNT
from worldsim.data.actors import NoisyActor
from worldsim.data.collect import collect

FETCH, ARM = "gymnasium_robotics:FetchPickAndPlace-v4", "PickAndPlace-v0"
SIZE, FIELD_OF_VIEW = 48, np.radians(45)
CAMERAS = {"front": (180, -35), "side": (90, -25)}  # Azimuth and elevation.
LOOK_AT, DISTANCE = np.array([1.34, 0.75, 0.57]), 0.85
TABLE_TOP, STRIDE = 0.425, 0.05  # The height of a resting block, and a full action, in metres.
RED, GREEN = 0, 1
Vector = NDArray[np.float64]


@cache
def _renderer() -> mujoco.Renderer:
    """One serves every env. The block is painted green, for black would vanish against the sky."""
    model = gymnasium.make(FETCH).unwrapped.model
    model.mat_rgba[model.geom("object0").matid] = 0, 0.8, 0, 1
    model.vis.global_.offwidth = model.vis.global_.offheight = SIZE
    return mujoco.Renderer(model, SIZE, SIZE)


class PickAndPlace(gymnasium.Env[Any, Any]):
    """The robot's state is its gripper's place and opening. The block and target are only seen."""

    metadata = {"render_modes": [], "render_fps": 25}  # noqa: RUF012

    def __init__(self) -> None:
        self._fetch: Any = gymnasium.make(FETCH).unwrapped
        picture = spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
        self.action_space = self._fetch.action_space
        self.observation_space = spaces.Dict(
            {f"pixels.{name}": picture for name in CAMERAS},
            agent_pos=spaces.Box(-np.inf, np.inf, (4,), np.float32),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._seen(self._fetch.reset(seed=seed)[0]), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, _, _, info = self._fetch.step(action)
        success = bool(info["is_success"])
        return self._seen(observation), float(success), success, False, {"is_success": success}

    def _seen(self, observation: Any) -> dict[str, Any]:
        robot, renderer = observation["observation"], _renderer()
        seen = {"agent_pos": np.array([*robot[:3], robot[9:11].sum()], np.float32)}
        self._fetch._render_callback()  # Puts the target's marker in its place.
        camera = mujoco.MjvCamera()
        camera.lookat, camera.distance = LOOK_AT, DISTANCE
        for name, (camera.azimuth, camera.elevation) in CAMERAS.items():
            renderer.update_scene(self._fetch.data, camera)
            for costly in ("SHADOW", "REFLECTION", "SKYBOX"):
                renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{costly}")] = False
            seen[f"pixels.{name}"] = renderer.render()
        return seen


def _ray(observation: Any, camera: str, colour: int) -> tuple[Vector, Vector]:
    """From a camera, towards the middle of what has this colour."""
    azimuth, elevation = np.radians(CAMERAS[camera])
    right = np.array([np.sin(azimuth), -np.cos(azimuth), 0])
    forward = np.array([-right[1], right[0], np.tan(elevation)]) * np.cos(elevation)
    pixels = observation[f"pixels.{camera}"].astype(float)
    weights = (pixels[..., colour] - np.delete(pixels, colour, 2).max(2) - 40).clip(1e-9)
    middle = (np.indices(weights.shape) * weights).sum((1, 2)) / weights.sum()
    down, across = ((2 * middle + 1) / SIZE - 1) * np.tan(FIELD_OF_VIEW / 2)
    way = forward + across * right - down * np.cross(right, forward)
    return LOOK_AT - DISTANCE * forward, way / np.linalg.norm(way)


class Demonstrator:
    """It finds the block and target in the first pictures, and then goes by the robot's state."""

    def reset(self) -> None:
        self._plan: list[tuple[Vector, float]] = []

    def act(self, obs: Any) -> Vector:
        self._plan = self._plan or self._planned(obs)
        (place, grip), hand, opening = self._plan[0], obs["agent_pos"][:3], obs["agent_pos"][3]
        ready = np.linalg.norm(place - hand) < 0.015 and (grip > 0 or opening < 0.055)
        if ready and len(self._plan) > 1:
            self._plan.pop(0)
            place, grip = self._plan[0]
        return np.append(((place - hand) / STRIDE).clip(-1, 1), grip)

    def _planned(self, obs: Any) -> list[tuple[Vector, float]]:
        eye, way = _ray(obs, "front", GREEN)
        block = eye + way * (TABLE_TOP - eye[2]) / way[2]
        (eye, way), (other, its_way) = (_ray(obs, camera, RED) for camera in CAMERAS)
        lengths = np.linalg.lstsq(np.stack([way, -its_way], 1), other - eye)[0]
        target = eye + way * lengths[0]
        return [(block + np.array([0, 0, 0.06]), 1), (block, 1), (block, -1), (target, -1)]


if ARM not in gymnasium.registry:
    gymnasium.register(ARM, PickAndPlace, max_episode_steps=50)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.arm", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--episodes", type=COUNT, default=200)
    args = parser.parse_args()
    env = gymnasium.make(ARM)
    actor = NoisyActor(Demonstrator(), env.action_space, 0.1, seed=0)
    collect(env, actor, args.out, episodes=args.episodes)


if __name__ == "__main__":
    main()
