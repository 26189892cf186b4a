"""Each method's name. Nothing is imported until it is asked for, so that help is quick."""

from pkgutil import resolve_name
from typing import Any

BONUSES = {
    "ucb": "counts:UpperConfidence",
    "density": "density:Density",
    "simhash": "simhash:SimHash",
    "simhash-ae": "simhash:LearnedSimHash",
    "icm": "icm:Curiosity",
    "rnd": "rnd:Distillation",
    "uncertainty": "uncertainty:Uncertainty",
}
EXPLORERS = {
    "auto": "planning:Planner",
    "diayn": "diayn:Skills",
    "go-explore": "go_explore:GoExplore",
    "thompson": "thompson:Thompson",
    "bootstrapped-dqn": "bootstrapped:BootstrappedDQN",
}
RETURNS = ("snapshot", "replay", "policy")


def method(name: str) -> Any:
    """The class of a bonus or an explorer."""
    return resolve_name(f"{__package__}.{(BONUSES | EXPLORERS)[name]}")
