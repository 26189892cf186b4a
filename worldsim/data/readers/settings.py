"""`worldsim.toml`: the few facts about a recording that its own files cannot state."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NAME = "worldsim.toml"

_BOOLEAN = ("true or false", lambda value: type(value) is bool)
_RULES: dict[str, tuple[str, Any]] = {
    "fps": ("a positive number", lambda v: type(v) in (int, float) and 0 < v < math.inf),
    "actions_per_frame": ("a whole number from 1", lambda v: type(v) is int and v > 0),
    "action_follows_frame": _BOOLEAN,
    "swap_red_blue": _BOOLEAN,
}


@dataclass(frozen=True)
class Settings:
    fps: float | None = None
    actions_per_frame: int = 1
    action_follows_frame: bool | None = None
    swap_red_blue: bool = False


def read_settings(path: Path) -> Settings:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not TOML: {error}. Write lines like `fps = 30`.") from error
    for key, value in values.items():
        if key not in _RULES:
            raise ValueError(f"{path} sets {key!r}. Choose from {', '.join(_RULES)}.")
        wanted, holds = _RULES[key]
        if not holds(value):
            raise ValueError(f"{path} sets {key} to {value!r}. Make it {wanted}.")
    return Settings(**values)
