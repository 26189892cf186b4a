"""Worlds of real robots, trained and audited by the commands that a user would type."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks import kept
from benchmarks.commands import audit_gains, worldsim
from benchmarks.table import Table
from worldsim.model.world import World

MINUTES, HORIZON = 5.0, 10


def table(
    datasets: Sequence[Path],
    device: str,
    work: Path,
    minutes: float = MINUTES,
    size: int | None = None,
    fps: float | None = None,
) -> Table:
    options = {"minutes": minutes, "size": size, "fps": fps, "device": device}

    def row(data: Path) -> list[str]:
        folder = kept.kept(
            kept.named(work, data.name, data, options),
            lambda out: worldsim("train", data, out=out, **options),
        )
        world, gains = World.load(folder), audit_gains(folder, data, device).get(HORIZON)
        sizes = ", ".join(f"{width}×{height}" for height, width in world.view.cameras.values())
        figures = [f"{gain:+.1f}" for gain in gains.values()] if gains else ["too short"] * 3
        view = f"{sizes} at {world.view.fps:g} Hz"
        return [data.name, view, f"{world.training.updates:,}", *figures, str(world.steps)]

    header = [
        "Dataset",
        "Frames",
        "Updates",
        "dB over copying",
        "dB over shuffled actions",
        "dB lost by the default sampler",
        "Its denoising steps",
    ]
    note = f"{HORIZON} steps ahead on held-out episodes, after {minutes:g} minutes of training."
    return Table(f"Real robots on {device}", header, [row(d.resolve()) for d in datasets], note)
