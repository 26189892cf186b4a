"""Networks that are stored as a folder of safetensors and JSON."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from safetensors.torch import load_file, save_file
from torch import nn

from worldsim.data.corpus import Corpus, Track
from worldsim.data.view import View
from worldsim.grounding.attention import KeypointGrounding
from worldsim.grounding.backbone import LAYERS
from worldsim.grounding.following import FollowingGrounding, FollowingLessons
from worldsim.grounding.geometry import PartsGrounding
from worldsim.grounding.goals import GoalGrounding, GoalLessons
from worldsim.grounding.headings import HeadingsGrounding
from worldsim.grounding.lessons import Lessons
from worldsim.grounding.motion import MotionGrounding
from worldsim.grounding.network import Grounding, Vision
from worldsim.grounding.shown import ShownGrounding, ShownLessons
from worldsim.grounding.vlm import load_vlm
from worldsim.grounding.words import load_encoder
from worldsim.storage.formats import (
    WEIGHTS,
    locate,
    read_manifest,
    reading,
    replacing,
    write_manifest,
)

LESSONS: dict[type[Grounding], type[Lessons]] = {
    FollowingGrounding: FollowingLessons,
    ShownGrounding: ShownLessons,
}


@dataclass(frozen=True)
class Senses:
    vision: Vision = "parts"
    text_encoder: str | None = None  # A hub name or a folder. Without one, words are hashed.
    backbone: str | None = None  # Likewise, for a vision-language model.
    layers: int = LAYERS  # How many of the backbone's language layers are used, at most.
    goal: bool = False  # Whether the task is a picture of how things should end.
    shown: bool = False  # Whether it is what one video showed.
    ahead: int = 0  # If not zero, there is no task but to reach a picture in so many steps.
    guesses: bool = False  # Whether it tries the nearest thing until its words name one.

    def fetch(self) -> None:
        """Load the pretrained parts, whose failure is no damage to a folder that names them."""
        if self.text_encoder is not None:
            load_encoder(self.text_encoder)
        if self.backbone is not None:
            load_vlm(self.backbone, self.layers)


BUILT_IN = Senses()


class GroundedModel(nn.Module):
    kind: ClassVar[str]
    method: ClassVar[str]
    takes_sides: ClassVar[bool]

    def __init__(self, view: View, senses: Senses, grounding: Grounding | None = None) -> None:
        super().__init__()
        self.view, self.senses = view, senses
        self.grounding: Grounding = grounding or self._built_in()
        self.history: list[dict[str, Any]] = []  # What each stage of its training was given.

    def _built_in(self) -> Grounding:
        if self.senses.ahead:
            return FollowingGrounding(self.view, self.senses.vision, self.senses.ahead)
        if self.senses.vision == "motion":
            return MotionGrounding(self.view, self.senses.text_encoder)
        if self.senses.vision == "parts" and self.senses.shown:
            return ShownGrounding(self.view, self.takes_sides)
        if self.senses.vision == "parts" and self.senses.goal:
            return GoalGrounding(self.view)
        if self.senses.vision == "parts":
            return PartsGrounding(
                self.view, self.senses.text_encoder, self.takes_sides, self.senses.guesses
            )
        if self.senses.vision == "poses":
            return HeadingsGrounding(self.view)
        return KeypointGrounding(self.view, self.senses.text_encoder, self.senses.goal)

    def lessons(
        self, corpus: Corpus, tracks: Sequence[Track], deadline: float = math.inf
    ) -> Lessons:
        """The tracks, each with its task as this model takes it."""
        kind = GoalLessons if self.senses.goal else Lessons
        return LESSONS.get(type(self.grounding), kind)(self.grounding, corpus, tracks, deadline)

    def layout(self) -> dict[str, Any]:
        """The constructor's further arguments."""
        return {}

    def card(self) -> str | None:
        return None

    def save(self, folder: str | Path) -> None:
        manifest = {
            "method": self.method,
            "senses": asdict(self.senses),
            "layout": self.layout(),
            "view": asdict(self.view),
            "history": self.history,
        }
        # Copies, because safetensors takes neither tied weights nor other memory layouts.
        weights = {name: tensor.contiguous().clone() for name, tensor in self.state_dict().items()}
        with replacing(Path(folder).expanduser(), self.kind) as staged:
            save_file(weights, staged / WEIGHTS)
            if card := self.card():
                (staged / "README.md").write_text(card, encoding="utf-8")
            write_manifest(staged, self.kind, manifest)

    @classmethod
    def load(cls, name_or_folder: str | Path) -> Self:
        folder = locate(name_or_folder)
        manifest = read_manifest(folder, cls.kind)
        with reading(folder):
            senses = Senses(**manifest["senses"])
        senses.fetch()
        with reading(folder):
            model = cls(View.from_json(manifest["view"]), senses, **manifest["layout"])
            model.history = manifest["history"]
            model.load_state_dict(load_file(folder / WEIGHTS))
        model.grounding.parts.requires_grad_(False)
        return model.eval()
