"""The table's pieces. Points are complex numbers x + iy in pixels, with y running down."""

import cmath
import math
from dataclasses import dataclass

TABLE = 64
PUSHER_RADIUS = 2.5
PUSHER_STRIDE = 4.0

Polygon = tuple[complex, ...]


@dataclass(frozen=True)
class Block:
    colour: str
    shape: str
    rgb: tuple[int, int, int]
    parts: tuple[Polygon, ...]  # Convex, and together centred on their centroid.

    @property
    def radius(self) -> float:
        return max(abs(corner) for part in self.parts for corner in part)


def ring(corners: int, radius: float, turn: float = 0.0) -> Polygon:
    return tuple(cmath.rect(radius, math.tau * (k + turn) / corners) for k in range(corners))


def _centred(parts: list[Polygon]) -> tuple[Polygon, ...]:
    edges = [(a, b) for part in parts for a, b in zip(part, part[1:] + part[:1], strict=True)]
    areas = [(a.conjugate() * b).imag for a, b in edges]
    moment = sum((a + b) * area for (a, b), area in zip(edges, areas, strict=True))
    return tuple(tuple(corner - moment / (3 * sum(areas)) for corner in part) for part in parts)


def _moon() -> tuple[Polygon, ...]:
    angles = [math.radians(degrees) for degrees in range(-120, 121, 30)]
    outer = [cmath.rect(4.7, angle) for angle in angles]
    inner = [cmath.rect(2.9, angle * 0.72) - 3.0 for angle in angles]
    return _centred([(outer[k], outer[k + 1], inner[k + 1], inner[k]) for k in range(8)])


def _star() -> tuple[Polygon, ...]:
    tips, notches = ring(5, 5.2), ring(5, 2.9, turn=0.5)
    return tuple((0j, notches[k - 1], tips[k], notches[k]) for k in range(5))


BLOCKS = (
    Block("red", "moon", (222, 48, 44), _moon()),
    Block("blue", "cube", (44, 96, 226), (ring(4, 4 * math.sqrt(2), turn=0.5),)),
    Block("green", "star", (40, 176, 72), _star()),
    Block("yellow", "pentagon", (240, 204, 36), (ring(5, 4.7),)),
)
TABLE_RGB = (58, 58, 62)
PUSHER_RGB = (236, 236, 236)
