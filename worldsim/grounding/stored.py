"""Networks that are stored as a folder of safetensors and JSON."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from safetensors.torch import load_file, save_file
from torch import nn

from worldsim.data.view import View
from worldsim.grounding.attention import KeypointGrounding
from worldsim.grounding.geometry import PartsGrounding
from worldsim.grounding.network import Grounding
from worldsim.grounding.words import load_encoder
from worldsim.storage import atomic_folder, locate, read_manifest, reading, write_manifest

WEIGHTS = "weights.safetensors"

Vision = Literal["parts", "keypoints"]


@dataclass(frozen=True)
class Senses:
    vision: Vision = "parts"
    text_encoder: str | None = None  # A hub name or a folder. Without one, words are hashed.


BUILT_IN = Senses()


class GroundedModel(nn.Module):
    kind: ClassVar[str]
    method: ClassVar[str]
    takes_sides: ClassVar[bool]

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__()
        self.view, self.senses = view, senses
        self.grounding: Grounding = (
            PartsGrounding(view, senses.text_encoder, self.takes_sides)
            if senses.vision == "parts"
            else KeypointGrounding(view, senses.text_encoder)
        )
        self.history: list[dict[str, Any]] = []  # What each stage of its training was given.

    def layout(self) -> dict[str, Any]:
        """The constructor's further arguments."""
        return {}

    def save(self, folder: Path) -> None:
        manifest = {
            "method": self.method,
            "senses": asdict(self.senses),
            "layout": self.layout(),
            "view": asdict(self.view),
            "history": self.history,
        }
        with atomic_folder(folder) as staged:
            save_file(self.state_dict(), staged / WEIGHTS)
            write_manifest(staged, self.kind, manifest)

    @classmethod
    def load(cls, name_or_folder: str | Path) -> Self:
        folder = locate(name_or_folder)
        manifest = read_manifest(folder, cls.kind)
        with reading(folder):
            senses = Senses(**manifest["senses"])
        if senses.text_encoder is not None:
            load_encoder(senses.text_encoder)  # Its failure is not damage to this folder.
        with reading(folder):
            model = cls(View.from_json(manifest["view"]), senses, **manifest["layout"])
            model.history = manifest["history"]
            model.load_state_dict(load_file(folder / WEIGHTS))
        model.grounding.parts.requires_grad_(False)
        return model.eval()
