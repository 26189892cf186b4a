"""The six task families: how a start and a task are drawn, and what counts as success."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from worldsim.tabletop.physics import Scene, clamp, unit
from worldsim.tabletop.shapes import BLOCKS, PUSHER_RADIUS, TABLE

FAMILIES = (
    "block_to_block",
    "block_to_place",
    "block_by_offset",
    "block_beside_block",
    "separate",
    "point",
)
COMPASS = tuple(complex(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y)
MIDDLE = complex(TABLE, TABLE) / 2
PLACE_SPACING = 20
SLIGHT_OFFSET, FULL_OFFSET = 10, 16
BESIDE = 12
CROWDED, APART = 12, 18
MARGIN = 10  # Blocks and goals start this far from the walls, so the pusher fits behind them.


@dataclass(frozen=True)
class Task:
    family: str
    start: Scene
    block: int
    other: int
    direction: complex  # One of COMPASS, or 0 for the middle place.
    slightly: bool

    def goal(self, scene: Scene) -> complex:
        """Where the block should end, for the families that name a spot."""
        if self.family == "block_to_place":
            return MIDDLE + PLACE_SPACING * self.direction
        if self.family == "block_by_offset":
            distance = SLIGHT_OFFSET if self.slightly else FULL_OFFSET
            return self.start.blocks[self.block] + distance * unit(self.direction)
        if self.family == "block_beside_block":
            return scene.blocks[self.other] + BESIDE * unit(self.direction)
        return scene.blocks[self.other]

    def solved(self, scene: Scene) -> bool:
        block = scene.blocks[self.block]
        if self.family == "separate":
            return clearance(scene, self.block, block) >= APART
        if self.family == "point":
            return abs(scene.pusher - block) <= 9 and self._moved(scene, self.block) <= 2
        if self.family == "block_beside_block" and self._moved(scene, self.other) > 5:
            return False
        tolerance = {"block_to_block": 11, "block_to_place": 6}.get(self.family, 5)
        return abs(block - self.goal(scene)) <= tolerance

    def _moved(self, scene: Scene, block: int) -> float:
        return abs(scene.blocks[block] - self.start.blocks[block])


def clearance(scene: Scene, block: int, place: complex) -> float:
    """The distance from `place` to the nearest block but `block`."""
    return min(abs(place - other) for k, other in enumerate(scene.blocks) if k != block)


def draw_task(family: str, rng: np.random.Generator) -> Task:
    block, other = rng.permutation(len(BLOCKS))[:2].tolist()
    directions = (*COMPASS, 0j) if family == "block_to_place" else COMPASS
    direction = directions[rng.integers(len(directions))]
    return draw_start(family, block, other, direction, bool(rng.integers(2)), rng)


def draw_start(
    family: str,
    block: int,
    other: int,
    direction: complex,
    slightly: bool,
    rng: np.random.Generator,
) -> Task:
    while True:
        start = draw_scene(rng, (block, other) if family == "separate" else None)
        task = Task(family, start, block, other, direction, slightly)
        if _is_fair(task):
            return task


def _is_fair(task: Task) -> bool:
    """The task is possible, and far enough from done that a stray nudge seldom does it."""
    scene, block = task.start, task.start.blocks[task.block]
    if task.family == "separate":
        return True
    if task.family == "point":
        return abs(scene.pusher - block) >= 20
    goal = task.goal(scene)
    if task.family == "block_to_block":
        return abs(goal - block) >= 18
    is_free = goal == clamp(goal, MARGIN) and clearance(scene, task.block, goal) >= 9
    return is_free and abs(goal - block) >= SLIGHT_OFFSET - 0.01


def draw_scene(rng: np.random.Generator, crowded: tuple[int, int] | None = None) -> Scene:
    radii = [*(block.radius for block in BLOCKS), PUSHER_RADIUS]
    while True:
        places = [complex(*xy) for xy in rng.uniform(MARGIN, TABLE - MARGIN, (len(BLOCKS), 2))]
        places.append(complex(*rng.uniform(4, TABLE - 4, 2)))
        if crowded:
            block, other = crowded
            gap = rng.uniform(radii[block] + radii[other], CROWDED)
            places[block] = places[other] + cmath.rect(gap, rng.uniform(0, math.tau))
            if places[block] != clamp(places[block], MARGIN):
                continue
        pairs = ((a, b) for a in range(len(places)) for b in range(a))
        if all(abs(places[a] - places[b]) >= radii[a] + radii[b] for a, b in pairs):
            return Scene(places[-1], places[:-1], rng.uniform(0, math.tau, len(BLOCKS)).tolist())
