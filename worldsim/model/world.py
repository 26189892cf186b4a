"""A world's folder: the diffusion pipeline, its start frames, and what it was trained on."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from worldsim.data.view import View
from worldsim.model.sampler import WorldSampler
from worldsim.model.starts import Starts
from worldsim.storage.formats import (
    WEIGHTS,
    locate,
    read_manifest,
    reading,
    replacing,
    write_manifest,
)

REWARD_FOLDER = "reward"
WORDS_FOLDER = "words"
LOG_FOLDER = "logs"
CHECKPOINT_FOLDER = "checkpoint"  # Only until training is done.


@dataclass
class Training:
    """How the weights came about."""

    datasets: list[str]
    device: str
    frames: int
    minutes: float | None  # The whole budget, in time or updates, of which `done` is spent.
    planned_updates: int | None
    weights: Sequence[float] | None  # Of the datasets, where the user gave them.
    done: float = 0.0
    updates: int = 0
    energy_scores: dict[str, float] = field(default_factory=dict)  # By denoising steps.
    warm: bool = False  # Whether it began from another world.


@dataclass
class World:
    view: View
    sampler: WorldSampler
    starts: Starts
    training: Training
    seen: frozenset[str]  # The fingerprint of every episode that it has been trained on.
    steps: int = 1  # Denoising steps, unless the user asks for others.

    @classmethod
    def load(cls, name_or_folder: str | Path) -> "World":
        folder = locate(name_or_folder)
        manifest = read_manifest(folder, "world")
        sampler, starts = WorldSampler.load(folder), Starts.load(folder)
        with reading(folder / "world.json"):
            view, training = View.from_json(manifest["view"]), Training(**manifest["training"])
            seen = frozenset(manifest["seen"].split())
            return cls(view, sampler, starts, training, seen, manifest["steps"])

    def save(
        self, folder: Path, earlier: Path | None = None, run: Mapping[str, Tensor] | None = None
    ) -> None:
        """Replace `folder`, but for its logs. An `earlier` world's reward and words come along."""
        with replacing(folder, "world") as staged:
            self.sampler.save(staged)
            self.starts.save(staged)
            if run:
                (staged / CHECKPOINT_FOLDER).mkdir()
                save_file(dict(run), staged / CHECKPOINT_FOLDER / WEIGHTS)
                write_manifest(staged / CHECKPOINT_FOLDER, "checkpoint", {})
            kept = {REWARD_FOLDER: earlier, WORDS_FOLDER: earlier, LOG_FOLDER: folder}
            for name, source in kept.items():
                if source and (source / name).is_dir():
                    shutil.copytree(source / name, staged / name)
            (staged / "README.md").write_text(self._card(), encoding="utf-8")
            manifest = {
                "view": asdict(self.view),
                "steps": self.steps,
                "training": asdict(self.training),
                "seen": " ".join(sorted(self.seen)),
            }
            write_manifest(staged, "world", manifest)

    def _card(self) -> str:
        view, training = self.view, self.training
        sizes = ", ".join(f"{width}×{height}" for height, width in view.cameras.values())
        took = f" in {training.done * training.minutes:.1f} minutes" if training.minutes else ""
        return (
            "# A worldsim world\n\n"
            "An action-conditioned video diffusion model. Run it with `worldsim serve FOLDER`.\n\n"
            f"- Frames: {sizes} at {view.fps:g} Hz\n"
            f"- Action values: {len(view.action_low)}; robot state values: {view.state_dim}\n"
            f"- Parameters: {self.sampler.dynamics.num_parameters():,}\n"
            f"- Default denoising steps: {self.steps}\n"
            f"- Data: {training.frames:,} frames, of which a tenth of the episodes were held out\n"
            f"- Training: {training.updates:,} updates{took} on {training.device}\n\n"
            "It knows only scenes and actions like those in its data. Check it with "
            "`worldsim audit`, and check policies on the true environment.\n"
        )
