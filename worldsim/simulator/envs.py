"""The envs behind `worldsim/Imagined-v0`, which run a world in this process."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from worldsim.simulator.engine import Engine
from worldsim.simulator.session import Session
from worldsim_client.env import BackendEnv
from worldsim_client.vector import BackendVectorEnv

NamedReward = str | Path | Callable[[dict[str, Any]], Any] | None
_first_process = cache(os.getpid)  # The one that first loaded a world. A fork inherits this.


class ImaginedEnv(BackendEnv):
    """One episode at a time. Other keywords are `BackendEnv`'s."""

    def __init__(
        self,
        world: str | Path = "tabletop",
        *,
        steps: int | None = None,
        guidance: float = 1.0,
        device: str | None = None,
        reward: NamedReward = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            lambda count: Session(_load_engine(world, steps, guidance, device, reward), count),
            **kwargs,
        )


class ImaginedVectorEnv(BackendVectorEnv):
    """Many episodes, stepped in one model call. Other keywords are `BackendVectorEnv`'s."""

    def __init__(
        self,
        num_envs: int = 1,
        world: str | Path = "tabletop",
        *,
        steps: int | None = None,
        guidance: float = 1.0,
        device: str | None = None,
        reward: NamedReward = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            lambda count: Session(_load_engine(world, steps, guidance, device, reward), count),
            num_envs,
            **kwargs,
        )


def _load_engine(
    world: str | Path, steps: int | None, guidance: float, device: str | None, reward: NamedReward
) -> Engine:
    if _first_process() != os.getpid():
        raise RuntimeError(
            "A world can hang in a process forked after one was used. Use gymnasium.make_vec's "
            "default mode, which batches, or start processes with context='spawn'."
        )
    # Imported late, so that a mistaken keyword is reported without waiting for the model's stack.
    from worldsim.simulator.simulator import load_simulator

    return load_simulator(world, steps=steps, guidance=guidance, device=device, reward=reward)
