"""A learned simulator for robot learning. Importing it registers its Gymnasium environments."""

import importlib
import os
from typing import Any

import gymnasium

# ONNX Runtime reports to its maker when it is imported, unless it is told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Gymnasium's own checks are off because these envs refuse an early step themselves, as ValueError.
gymnasium.register(
    "worldsim/Tabletop-v0",
    entry_point="worldsim.tabletop.env:TabletopEnv",
    max_episode_steps=60,
    order_enforce=False,
    disable_env_checker=True,
)
gymnasium.register(
    "worldsim/Arrange-v0", entry_point="worldsim.tabletop.arrange:ArrangeEnv", max_episode_steps=120
)
gymnasium.register(
    "worldsim/Imagined-v0",
    entry_point="worldsim.simulator.envs:ImaginedEnv",
    vector_entry_point="worldsim.simulator.envs:ImaginedVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing worldsim costs neither torch nor physics.
    if name == "load_policy":
        return importlib.import_module("worldsim.policy.policy").load_policy
    if name == "tabletop":
        return importlib.import_module("worldsim.tabletop")
    raise AttributeError(f"module 'worldsim' has no attribute {name!r}")
