"""The scripted expert. It reads the hidden state and keeps none of its own."""

import cmath
import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from worldsim.tabletop.physics import Scene, clamp, unit
from worldsim.tabletop.shapes import PUSHER_RADIUS, PUSHER_STRIDE, ring
from worldsim.tabletop.tasks import APART, Task, clearance
from worldsim_client.backend import Floats

ORBIT = 9.0  # The pusher clears any block at this distance from its centre.
BLOCK_GAP = 11.5  # One block clears another at this distance.
PUSH_SPEED = 2.8


def oracle_action(env: gymnasium.Env[Any, Any]) -> Floats:
    """The expert's next action in a tabletop env."""
    table: Any = env.unwrapped
    if not hasattr(table, "task"):
        raise ValueError("The oracle acts only in a worldsim/Tabletop-v0 env that has been reset.")
    task, scene = table.task, table.scene
    if task.solved(scene):
        return as_action(0j)
    if task.family == "point":
        block = scene.blocks[task.block]
        others = [place for k, place in enumerate(scene.blocks) if k != task.block]
        return as_action(_walk(scene.pusher, block + 8.2 * unit(scene.pusher - block), others))
    return as_action(push_towards(scene, task.block, _goal(task, scene)))


class OracleActor:
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._env = env

    def reset(self) -> None:
        """The oracle has no memory."""

    def act(self, observation: Any) -> Floats:
        return oracle_action(self._env)


def as_action(move: complex) -> Floats:
    move /= max(PUSHER_STRIDE, abs(move.real), abs(move.imag))
    return np.array([move.real, move.imag], np.float32)


def push_towards(scene: Scene, block: int, goal: complex) -> complex:
    """The pusher's next move: round to the far side of the block, then through it."""
    place = scene.blocks[block]
    others = [other for k, other in enumerate(scene.blocks) if k != block]
    heading = unit(_detour(place, goal, [o for o in others if o != goal], BLOCK_GAP) - place)
    # Seen from the block, with the way to go along the positive real axis.
    pusher = (scene.pusher - place) / heading
    off_line = cmath.phase(-pusher)
    if abs(off_line) < 0.6 and abs(pusher) < ORBIT + 2.5:
        return heading * complex(PUSH_SPEED * math.cos(1.5 * off_line), -0.9 * pusher.imag)
    if abs(pusher) > ORBIT + 2.5:
        behind = _detour(scene.pusher, place - (ORBIT - 1) * heading, [place], ORBIT)
        return _walk(scene.pusher, behind, others)
    turn = math.copysign(min(abs(off_line), 0.55), off_line)
    radius = min(ORBIT - 0.5, abs(pusher) + 1.5)
    waypoint = place - heading * cmath.rect(radius, off_line - turn)
    return clamp(waypoint, PUSHER_RADIUS) - scene.pusher


def _goal(task: Task, scene: Scene) -> complex:
    if task.family != "separate":
        return task.goal(scene)
    place = scene.blocks[task.block]

    def cost(spot: complex) -> float:
        crowding = max(0.0, APART + 2 - clearance(scene, task.block, spot))
        way_round = abs(cmath.phase((spot - place) / (place - scene.pusher)))
        return abs(spot - place) + 6 * crowding + 2 * way_round

    spots = (place + step for reach in (4, 8, 12, 17, 23) for step in ring(16, reach))
    return min((spot for spot in spots if spot == clamp(spot, 6)), key=cost)


def _walk(pusher: complex, goal: complex, obstacles: Sequence[complex]) -> complex:
    heading = unit(_detour(pusher, goal, obstacles, ORBIT - 0.5) - pusher)
    return heading * min(abs(goal - pusher) + 0.5, 1.25 * PUSHER_STRIDE)


def _detour(start: complex, goal: complex, obstacles: Sequence[complex], gap: float) -> complex:
    """`goal`, or a point as far away on the tangent that passes the first obstacle by `gap`."""
    heading, length = unit(goal - start), abs(goal - start)
    ahead = [(obstacle - start) / heading for obstacle in obstacles]
    blocking = [spot for spot in ahead if 0 < spot.real < length and abs(spot.imag) < gap]
    if not blocking:
        return goal
    nearest = min(blocking, key=abs)
    swerve = math.asin(min(1.0, gap / abs(nearest)))
    angle = cmath.phase(nearest) - math.copysign(swerve, nearest.imag)
    return start + heading * cmath.rect(length, angle)
