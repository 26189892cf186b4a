"""Networks that are stored as a folder of safetensors and JSON."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

from safetensors.torch import load_file, save_file
from torch import nn

from worldsim.data.view import View
from worldsim.grounding.network import Grounding
from worldsim.storage import atomic_folder, locate, read_manifest, reading, write_manifest

WEIGHTS = "weights.safetensors"


class GroundedModel(nn.Module):
    kind: ClassVar[str]
    takes_sides: ClassVar[bool]

    def __init__(self, view: View) -> None:
        super().__init__()
        self.view = view
        self.grounding = Grounding(view, self.takes_sides)
        self.history: list[dict[str, Any]] = []  # What each stage of its training was given.

    def save(self, folder: Path) -> None:
        manifest = {"network": "grounding", "view": asdict(self.view), "history": self.history}
        with atomic_folder(folder) as staged:
            save_file(self.state_dict(), staged / WEIGHTS)
            write_manifest(staged, self.kind, manifest)

    @classmethod
    def load(cls, name_or_folder: str | Path) -> Self:
        folder = locate(name_or_folder)
        manifest = read_manifest(folder, cls.kind)
        with reading(folder):
            model = cls(View.from_json(manifest["view"]))
            model.history = manifest["history"]
            model.load_state_dict(load_file(folder / WEIGHTS))
        model.grounding.parts.requires_grad_(False)
        return model.eval()
