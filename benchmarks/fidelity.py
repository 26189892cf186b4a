"""How well a model follows the tabletop, read from the pixels of unseen episodes."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks import kept, walls
from benchmarks.models import Model, copying, truth, world_model
from benchmarks.table import Table
from worldsim.audit.metrics import MAX_PSNR, psnr, ssim
from worldsim.data.corpus import load_corpus
from worldsim.model.transitions import Recordings
from worldsim.tabletop.scoring import block_positions, intact
from worldsim_client.backend import Pixels

HORIZONS, LONG = (1, 5, 10, 20, 40), 500
COUNT, LONG_COUNT, WALL_COUNT = 256, 32, 128
MOVED = 1.0  # Pixels, from the start, for a block's position error to count.


class Episodes:
    def __init__(self, work: Path, policy: str, noise: float, steps: int, count: int) -> None:
        corpus = load_corpus([kept.unseen(work, policy, noise, steps, count)])
        self.data = Recordings(corpus, torch.device("cpu"))
        self.rows = torch.tensor([track.rows.start for track in corpus.tracks])

    def starting_at(self, rows: Tensor) -> "Episodes":
        others = copy.copy(self)
        others.rows = rows
        return others

    def score(
        self, model: Model, horizons: Sequence[int] = HORIZONS, shuffled: bool = False
    ) -> dict[int, dict[str, float]]:
        action_rows = self.rows.roll(1) if shuffled else self.rows
        frames = model(self.data, self.rows, action_rows, horizons)
        return {n: self._compare(guess, n) for n, guess in zip(horizons, frames, strict=True)}

    def share(self, model: Model, step: int, holds: Callable[[Pixels], bool]) -> float:
        """The share of rollouts whose frame at `step` passes a test."""
        (frames,) = model(self.data, self.rows, self.rows, [step])
        return float(np.mean([holds(frame) for frame in frames.numpy()]))

    def stillness(self, model: Model, steps: int) -> float:
        """PSNR to the first frame, after so many zero actions."""
        idle = copy.copy(self.data)
        idle.actions = torch.zeros_like(idle.actions)
        (frames,) = model(idle, self.rows, self.rows, [steps])
        return psnr(frames.numpy(), idle.frames[self.rows].numpy())

    def _compare(self, guess: Tensor, step: int) -> dict[str, float]:
        clips = (
            guess.numpy(),
            self.data.frames[self.rows + step].numpy(),
            self.data.frames[self.rows].numpy(),
        )
        imagined, true, first = (
            np.array([block_positions(frame) for frame in clip]) for clip in clips
        )
        errors = np.abs(imagined - true)[np.abs(true - first) > MOVED]
        return {
            "psnr": psnr(clips[0], clips[1]),
            "gain": psnr(clips[0], clips[1]) - psnr(clips[2], clips[1]),
            "ssim": ssim(clips[0], clips[1]),
            "error": float(np.median(errors)) if len(errors) else np.nan,
            "intact": float(np.mean([intact(frame) for frame in clips[0]])),
        }


def oracle_episodes(work: Path) -> Episodes:
    return Episodes(work, "oracle", 0.3, HORIZONS[-1], COUNT)


def table(world: str | Path, device: str, work: Path) -> Table:
    model, short = world_model(world, device), oracle_episodes(work)
    ours, copied, true = (short.score(each) for each in (model, copying, truth))
    shuffled = short.score(model, shuffled=True)
    rows = [
        [
            str(step),
            *(
                f"{run[step]['psnr']:.1f} / {run[step]['ssim']:.3f}"
                for run in (ours, copied, shuffled)
            ),
            f"{score['gain']:+.1f}",
            f"{score['error']:.2f}",
            f"{score['intact']:.1%} ({true[step]['intact']:.0%})",
        ]
        for step, score in ours.items()
    ]

    def share_row(
        name: str, episodes: Episodes, step: int, holds: Callable[[Pixels], bool]
    ) -> list[str]:
        imagined, control = (episodes.share(each, step, holds) for each in (model, truth))
        return [f"{step}, {name}", *[""] * 5, f"{imagined:.1%} ({control:.0%})"]

    long = Episodes(work, "play", 0, LONG, LONG_COUNT)
    jammed = Episodes(work, "walls", 0, walls.APPROACH + HORIZONS[-1], WALL_COUNT)
    jammed = jammed.starting_at(jammed.rows + walls.APPROACH)
    rows += [
        share_row("under play", long, LONG, intact),
        [f"{LONG}, zero actions", f"{long.stillness(model, LONG):.1f}", *[""] * 5],
        share_row("into a wall", jammed, HORIZONS[-1], walls.all_on_table),
    ]
    header = [
        "Steps",
        "PSNR / SSIM",
        "Copying",
        "Shuffled actions",
        "dB over copying",
        "Error of moved blocks, px",
        "Intact (true frames)",
    ]
    note = (
        f"{COUNT} episodes under the noisy oracle, {LONG_COUNT} of {LONG} steps, and {WALL_COUNT} "
        "in which a block is driven into a wall, where the pusher must still show too. Under zero "
        f"actions PSNR is to the first frame, and {MAX_PSNR:g} means that nothing changed."
    )
    return Table("Fidelity", header, rows, note)
