"""Our training against a plain loop, which has the same network and three times as long."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks import kept
from benchmarks.models import Model, copying, world_model
from benchmarks.table import Table
from worldsim.data.corpus import load_corpus
from worldsim.model.batches import GPU_BATCH
from worldsim.model.context import Context, stacked
from worldsim.model.dynamics import Dynamics
from worldsim.model.layers import to_picture, to_pixels
from worldsim.model.presets import PRESETS
from worldsim.model.regimes import regime_of
from worldsim.model.replay import spread_windows
from worldsim.model.sampler import WorldSampler
from worldsim.model.shaping import new_dynamics
from worldsim.model.train import TrainOptions
from worldsim.model.transitions import Recordings, cumulative, draw
from worldsim.training.loop import Losses, Plan, fit

MINUTES, HANDICAP = 3.0, 3
RATE = 1e-3
WINDOWS, BATCH = 2048, 64  # For scoring.


def whole_frames(model: Dynamics, context: Context) -> Tensor:
    """The next pictures, with no scout and no windows, and with gradients for every stage."""
    control, history = model.control(context), to_picture(stacked(context.frames))
    last = to_picture(context.frames[:, -1])
    if things := model.survey.things:  # The survey would detach their guess.
        history = torch.cat([history, things(last, control)], 1)
    place = model.place.permute(2, 0, 1).expand(len(last), -1, -1, -1)
    level = last.new_ones(len(last), 1)
    return model.denoiser(history, place, control, torch.zeros_like(last), level)[0]


def _train_plainly(play: Path, out: Path, minutes: float, preset: str, device: str) -> None:
    deadline = time.monotonic() + 60 * minutes
    view, data = kept.transitions(play, device)
    model = new_dynamics(data, view, PRESETS[preset], latent=False)
    if things := model.survey.things:
        # From zero nothing would move, and things that stay still pass back no gradient.
        things.mover.head.reset_parameters()
    model.to(device, memory_format=torch.channels_last)
    evenly = cumulative(data.weights)
    batch = GPU_BATCH if device == "cuda" else regime_of(data).cpu_batch

    def losses() -> Losses:
        rows = draw(evenly, batch)
        frames = whole_frames(model, data.context(rows))
        return {"frame": functional.mse_loss(frames, to_picture(data.frames[rows + 1]))}

    plan = Plan("Plain", deadline - time.monotonic(), rate=RATE, static=True, muon=False)
    fit(model, [losses], plan)
    WorldSampler(model.to(memory_format=torch.contiguous_format)).save(out)


def _plain_model(folder: Path, device: str) -> Model:
    """For one step ahead. Its scout is untrained, so it draws whole frames."""
    model = WorldSampler.load(folder).dynamics.to(device)

    @torch.inference_mode()
    def step(
        data: Recordings, rows: Tensor, action_rows: Tensor, horizons: Sequence[int]
    ) -> list[Tensor]:
        context = data.context(rows).acting(data.actions[action_rows])
        return [to_pixels(whole_frames(model, context.to(model.device))).cpu()]

    return step


def table(device: str, work: Path, minutes: float = MINUTES) -> Table:
    play, preset = kept.training_play(work), "base" if device == "cuda" else "small"
    plain = kept.kept(
        kept.named(work, "plain", play.name, minutes, device),
        lambda out: _train_plainly(play, out, minutes, preset, device),
    )
    options = TrainOptions(minutes / HANDICAP, preset=preset, device=device)
    ours = kept.trained(work, preset, [play], options)

    corpus = load_corpus([play])
    data = Recordings(corpus, torch.device("cpu"))
    held_out = spread_windows(corpus.split()[1], 1, WINDOWS)

    def error(model: Model) -> str:
        frames = torch.cat([model(data, rows, rows, [1])[0] for rows in held_out.split(BATCH)])
        squared = functional.mse_loss(frames.float(), data.frames[held_out + 1].float())
        return f"{squared.sqrt():.2f}"

    rows = [
        ["Copying the last frame", "", error(copying)],
        ["Plain loop", f"{minutes:.2f}", error(_plain_model(plain, device))],
        ["`worldsim train`", f"{options.minutes:.2f}", error(world_model(ours, device))],
    ]
    note = (
        f"Root-mean-square error one step ahead, on {len(held_out):,} held-out transitions. "
        f"Both train the `{preset}` network, and both times include set-up. The plain loop has "
        "AdamW and mean squared error on evenly drawn whole frames, with our schedule and "
        "precision. It is scored on whole frames, and ours through its default sampler."
    )
    return Table(f"Training on {device}", ["Loop", "Minutes", "Error, grey levels"], rows, note)
