"""The large preset learns a short clip by heart, in a pretrained VAE's latents."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks import kept
from benchmarks.models import Model, copying, truth, world_model
from benchmarks.table import Table
from worldsim.audit.metrics import psnr
from worldsim.data.actions import combine_actions, relative_dimensions
from worldsim.data.corpus import load_corpus
from worldsim.data.episodes import Episode
from worldsim.data.formats import open_dataset
from worldsim.data.store import StoreWriter
from worldsim.data.view import scaled_cameras, split_canvas
from worldsim.model.presets import LATENT_PRESET, LATENT_SIZE
from worldsim.model.train import TrainOptions
from worldsim.model.transitions import Recordings
from worldsim.storage.formats import read_manifest
from worldsim_client.backend import Pixels

MINUTES = 3.0  # With encoding. Scoring then costs one more encoding, and one decoding.
FRAMES, FPS = 8, 5.0


def _write_clip(data: Path, out: Path) -> None:
    """Where the first episode's first camera changes most: a still clip would only test the VAE."""
    dataset = open_dataset(data)
    info, camera = dataset.info, next(iter(dataset.info.cameras))
    stride = min(max(1, round(info.fps / FPS)), (dataset.lengths[0] - 1) // (FRAMES - 1))
    if not info.action_dim or not stride:
        raise ValueError(f"The first episode of {data} needs actions, and {FRAMES} frames.")
    cameras = scaled_cameras({camera: info.cameras[camera]}, LATENT_SIZE)
    episode = dataset.episode(0, cameras)
    assert episode.actions is not None
    frames = episode.frames[camera][::stride]
    actions = combine_actions(
        episode.actions, stride, relative_dimensions([episode], info.action_dim)
    )
    start = int(np.argmin([*map(psnr, frames[: 1 - FRAMES], frames[FRAMES - 1 :])]))
    span = slice(start, start + FRAMES)
    states = None if episode.states is None else episode.states[::stride][span]
    # Summed motions may pass the source's bounds.
    info = replace(info, cameras=cameras, fps=info.fps / stride, action_low=None, action_high=None)
    with StoreWriter(out, info) as writer:
        writer.add(Episode({camera: frames[span]}, actions[start : span.stop - 1], states))


def table(
    data: Path,
    device: str,
    work: Path,
    minutes: float = MINUTES,
    updates: int | None = None,
    vae: str | None = None,
) -> Table:
    data = data.resolve()
    clip = kept.kept(kept.named(work, "clip", data), lambda out: _write_clip(data, out))
    options = TrainOptions(minutes, updates, preset=LATENT_PRESET, vae=vae, device=device)
    folder = kept.trained(work, LATENT_PRESET, [clip], options)
    done = read_manifest(folder, "world")["training"]["updates"]

    corpus = load_corpus([clip], size=LATENT_SIZE)
    recordings, first = Recordings(corpus, torch.device("cpu")), torch.tensor([0])

    def last_frame(model: Model) -> Pixels:
        (canvas,) = model(recordings, first, first, [FRAMES - 1])
        (frame,) = split_canvas(canvas.numpy(), corpus.view.cameras).values()
        return frame

    true = last_frame(truth)
    ours, copied = (psnr(last_frame(each), true) for each in (world_model(folder, device), copying))
    row = [data.name, str(done), f"{ours:.1f}", f"{copied:.1f}", f"{ours - copied:+.1f}"]
    note = (
        f"The last of {FRAMES} frames at {LATENT_SIZE} px, imagined from the first and scored in "
        "pixels. The world trained on this clip, so this shows only that it can learn."
    )
    header = ["Clip from", "Updates", "PSNR", "Copying", "dB over copying"]
    return Table(f"The {LATENT_PRESET} preset on {device}", header, [row], note)
