"""Task-free play: short random bouts that put every kind of contact into the data."""

import cmath
import math
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from worldsim.tabletop.oracle import as_action, push_towards
from worldsim.tabletop.physics import unit
from worldsim.tabletop.shapes import BLOCKS, PUSHER_STRIDE, TABLE
from worldsim_client.backend import Floats


class PlayActor:
    """Its choices follow from the seed that the env was reset with."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._table: Any = env.unwrapped

    def reset(self) -> None:
        self._rng = self._table.np_random.spawn(1)[0]
        self._actions = self._play()

    def act(self, observation: Any) -> Floats:
        return next(self._actions)

    def _play(self) -> Iterator[Floats]:
        bouts = (self._carry, self._bump, self._wander, self._rest)
        while True:
            bout = bouts[self._rng.choice(len(bouts), p=(0.4, 0.35, 0.13, 0.12))]
            jitter = 0.0 if bout == self._rest else self._rng.choice((0.05, 0.2, 0.3, 0.5))
            for move in bout():
                noise = self._rng.normal(0, jitter, 2)
                yield (as_action(move) + noise).clip(-1, 1).astype(np.float32)

    def _carry(self) -> Iterator[complex]:
        """Steer a block to a spot or into another block."""
        block, other = self._rng.permutation(len(BLOCKS))[:2]
        goal = complex(*self._rng.uniform(6, TABLE - 6, 2))
        if self._rng.random() < 0.4:
            goal = self._table.scene.blocks[other]
        speed = self._rng.uniform(0.8, 1.4)
        for _ in range(self._rng.integers(8, 22)):
            yield speed * push_towards(self._table.scene, block, goal)

    def _bump(self) -> Iterator[complex]:
        """Run at a nearby block, off centre, whatever is behind it."""
        scene = self._table.scene
        distances = np.abs(np.array(scene.blocks) - scene.pusher)
        block = np.argmin(distances * self._rng.uniform(0.3, 1, len(BLOCKS)))
        aim = complex(*self._rng.normal(0, 2.5, 2))
        speed = self._rng.uniform(1.0, 1.5 * PUSHER_STRIDE)
        for _ in range(self._rng.integers(3, 9)):
            scene = self._table.scene
            yield speed * unit(scene.blocks[block] + aim - scene.pusher)

    def _wander(self) -> Iterator[complex]:
        speed = self._rng.uniform(0, 1.5 * PUSHER_STRIDE)
        move = cmath.rect(speed, self._rng.uniform(0, math.tau))
        yield from [move] * self._rng.integers(2, 10)

    def _rest(self) -> Iterator[complex]:
        yield from [0j] * self._rng.integers(1, 4)
