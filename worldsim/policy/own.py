"""A policy that is a torch module of the user's. Its folder holds weights, and names no code."""

from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from worldsim.data.view import View
from worldsim.grounding.network import Situation
from worldsim.grounding.own import Builder, OwnGrounding
from worldsim.grounding.stored import GroundedModel, Senses
from worldsim.policy.network import PolicyNetwork
from worldsim.storage.formats import WEIGHTS, read_manifest, reading
from worldsim.user_code import import_callable


class OwnNetwork(PolicyNetwork):
    """The module gives the actions. All that is added is the spread that RL explores with."""

    method = "own"

    def __init__(self, view: View, build: Builder) -> None:
        grounding = OwnGrounding(view, build)
        GroundedModel.__init__(self, view, Senses("own"), grounding)  # It needs no head of ours.
        self.chunk, self.modes = grounding.chunk, 1
        self.log_spread = nn.Parameter(torch.zeros(len(view.action_low)))
        self._built_for = view
        self._set_view(view)

    @property
    def model(self) -> nn.Module:
        return self.grounding.get_submodule("model")

    def layout(self) -> dict[str, Any]:
        """The module is always built with the bounds that it first had, though ours may widen."""
        return {
            "action_low": self._built_for.action_low,
            "action_high": self._built_for.action_high,
        }

    @classmethod
    def load_into(cls, build: Builder, folder: Path) -> Self:
        manifest = read_manifest(folder, cls.kind)
        with reading(folder):
            view = View.from_json(manifest["view"])
            built_for = View.from_json(manifest["view"] | manifest["layout"])
            history, weights = manifest["history"], load_file(folder / WEIGHTS)
        network = cls(built_for, build)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip().rstrip(".")
            raise ValueError(
                f"The weights in {folder} do not fit that model: {cause}. "
                "Name the class that they were trained with."
            ) from error
        network.history = history
        network._set_view(view)
        return network.eval()

    def forward(self, situation: Situation) -> tuple[Tensor, Tensor]:
        assert situation.actions is not None
        return self.scale(situation.actions)[:, None], torch.zeros(len(situation.actions), 1)

    def follow_state(self, states: Tensor, scaled: Tensor) -> None:
        """The module starts as it was built."""

    def _rescale(self, middle: Tensor, half: Tensor) -> None:
        """Its actions are in the robot's units, whatever the bounds."""


def import_model(name: str) -> Builder:
    return import_callable(name, "model", "class")


def split_name(name: str | Path) -> tuple[str | Path, Builder | None]:
    """`FOLDER@file.py:Class` as the folder and the class. A path that exists is only a path."""
    if isinstance(name, str) and not Path(name).expanduser().exists():
        folder, at, code = name.rpartition("@")
        if at and ":" in code:
            return folder, import_model(code)
    return name, None
