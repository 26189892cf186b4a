"""Driving a block into a wall, and seeing whether anything went through."""

import math
from typing import Any

import gymnasium
import numpy as np

from worldsim.tabletop.oracle import as_action, push_towards
from worldsim.tabletop.scoring import intact
from worldsim.tabletop.shapes import PUSHER_RADIUS, PUSHER_RGB, TABLE, TABLE_RGB
from worldsim_client.backend import Floats, Pixels

APPROACH = 10  # Steps that the pusher is given to get behind its block.
OUTWARDS = (1, -1, 1j, -1j)


class WallActor:
    """Pushes the block that is nearest to a wall straight at that wall, and never lets up."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._table: Any = env.unwrapped

    def reset(self) -> None:
        places = np.array(self._table.scene.blocks) - complex(TABLE, TABLE) / 2
        reach = (places[:, None] / np.array(OUTWARDS)).real
        self._block, side = divmod(int(reach.argmax()), len(OUTWARDS))
        self._way = OUTWARDS[side]

    def act(self, observation: Any) -> Floats:
        scene = self._table.scene
        beyond = scene.blocks[self._block] + TABLE * self._way
        return as_action(push_towards(scene, self._block, beyond))


def all_on_table(frame: Pixels) -> bool:
    """Every block is intact, and at least half of the pusher shows."""
    # No block is bright in all three channels.
    pusher = (frame > np.add(PUSHER_RGB, TABLE_RGB) / 2).all(2)
    return bool(pusher.sum() > math.pi * PUSHER_RADIUS**2 / 2) and intact(frame)
