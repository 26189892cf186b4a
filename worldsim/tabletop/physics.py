"""Quasi-static pushing: a block moves while something pushes it, and stops at once."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass

import pymunk

from worldsim.tabletop.shapes import BLOCKS, PUSHER_RADIUS, PUSHER_STRIDE, TABLE

SUBSTEPS = 16
PUSHER_MASS = 4.0  # A block's is 1.
FRICTION = 0.5  # Of each surface; pymunk multiplies the two that touch.


@dataclass(frozen=True)
class Scene:
    """The hidden state. Only the oracle, `play` and scoring may read it."""

    pusher: complex
    blocks: Sequence[complex]
    angles: Sequence[float]


class Physics:
    """One episode's table. A reused space would carry solver state over and break replays."""

    def __init__(self, scene: Scene) -> None:
        self._space = space = pymunk.Space()
        space.damping = 0.0
        space.iterations = 20
        space.collision_slop = 0.01
        space.collision_bias = 0.5**SUBSTEPS  # Half of any overlap goes in each substep.

        thickness = 8
        low, high = -thickness, TABLE + thickness
        corners = [(low, low), (high, low), (high, high), (low, high)]
        for k in range(4):
            space.add(pymunk.Segment(space.static_body, corners[k - 1], corners[k], thickness))

        self._blocks = []
        for block, place, angle in zip(BLOCKS, scene.blocks, scene.angles, strict=True):
            body = pymunk.Body(1.0, block.radius**2 / 2)
            body.position, body.angle = (place.real, place.imag), angle
            outlines = [[(corner.real, corner.imag) for corner in part] for part in block.parts]
            self._add(body, [pymunk.Poly(body, outline) for outline in outlines])
            self._blocks.append(body)

        self._pusher = pymunk.Body(PUSHER_MASS, float("inf"))
        self._pusher.position = (scene.pusher.real, scene.pusher.imag)
        self._add(self._pusher, [pymunk.Circle(self._pusher, PUSHER_RADIUS)])

        # The motor's force is limited, so a jammed block stops the pusher and is not crushed.
        self._hand = pymunk.Body(body_type=pymunk.Body.KINEMATIC)
        motor = pymunk.PivotJoint(self._hand, self._pusher, (0, 0), (0, 0))
        motor.max_bias = 0
        motor.max_force = 3 * PUSHER_MASS * PUSHER_STRIDE * SUBSTEPS
        space.add(motor)

    def _add(self, body: pymunk.Body, shapes: Sequence[pymunk.Shape]) -> None:
        for shape in shapes:
            shape.friction = FRICTION
        self._space.add(body, *shapes)

    def push(self, move: complex) -> Scene:
        start = complex(*self._pusher.position)
        move = clamp(start + move, PUSHER_RADIUS) - start
        self._hand.velocity = (move.real, move.imag)
        for _ in range(SUBSTEPS):
            self._space.step(1 / SUBSTEPS)
        # Velocities act one substep late. Resting lets the last one act and overlaps part, so
        # that nothing unseen carries into the next step.
        self._hand.velocity = (0, 0)
        for _ in range(SUBSTEPS // 2):
            self._space.step(1 / SUBSTEPS)
        return Scene(
            complex(*self._pusher.position),
            [complex(*body.position) for body in self._blocks],
            [body.angle for body in self._blocks],
        )


def clamp(point: complex, margin: float) -> complex:
    """The nearest point at least `margin` from every wall."""
    x, y = (min(max(value, margin), TABLE - margin) for value in (point.real, point.imag))
    return complex(x, y)


def unit(vector: complex) -> complex:
    return cmath.rect(1.0, cmath.phase(vector))
