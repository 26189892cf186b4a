"""A policy's model card."""

from collections.abc import Mapping, Sequence
from typing import Any

from worldsim.data.view import View


def policy_card(view: View, history: Sequence[Mapping[str, Any]]) -> str:
    sizes = ", ".join(f"{width}×{height}" for height, width in view.cameras.values())
    stages = "".join(f"{number}. {_said(stage)}\n" for number, stage in enumerate(history, 1))
    return (
        "# A worldsim policy\n\n"
        f"It takes frames of {sizes} at {view.fps:g} Hz and {view.state_dim} state values, and "
        f"gives {len(view.action_low)} action values. It learned by:\n\n{stages}\n"
        "Check it on the true environment before you rely on it.\n"
    )


def _said(stage: Mapping[str, Any]) -> str:
    if stage["stage"] == "bc":
        return f"Cloning {stage['episodes']:,} successful episodes"
    if stage["stage"] == "subgoals":
        return f"Following its world's plans, as learned from {stage['episodes']:,} episodes"
    if stage["stage"] == "new":
        return "Starting from nothing" + " but a reward's vision and words" * stage["taught"]
    return f"{stage['stage'].upper()}, for {stage['steps']:,} steps"
