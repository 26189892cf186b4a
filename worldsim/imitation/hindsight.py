"""Long episodes made by chaining commands in imagination. Each one's goal is its last frame."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from worldsim.data.episodes import Episode
from worldsim.data.view import join_canvas
from worldsim.imitation.inverse import InverseDynamics
from worldsim_client.spaces import pixel_keys


def chains(
    envs: VectorEnv[Any, Any, Any],
    commands: Sequence[str],
    lengths: Sequence[int],
    inverse: InverseDynamics,
    seed: int,
) -> Iterator[Episode]:
    """Without end. `envs` take words and never end an episode. `lengths` count commands."""
    random, view = np.random.default_rng(seed), inverse.view
    keys = pixel_keys(view.cameras)
    while True:
        starts, _ = envs.reset(seed=int(random.integers(2**31)))
        wanted = random.choice(lengths, envs.num_envs)
        said = random.choice(commands, (wanted.max(), envs.num_envs))
        clips = [envs.step(each)[4]["clip"] for each in said]
        for env, count in enumerate(wanted):
            whole = {
                key: np.concatenate([first[env][None], *(c[env][key] for c in clips[:count])])
                for key, first in starts.items()
                if key != "instruction"
            }
            frames, states = (
                {name: whole[key] for name, key in keys.items()},
                whole.get("agent_pos"),
            )
            canvases = join_canvas(frames, view.cameras)
            known = np.zeros((len(canvases), 0), np.float32) if states is None else states
            yield Episode(frames, inverse.label(canvases, known), states, success=True)
