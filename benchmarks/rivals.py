"""Models trained here on the same data for the same time: each preset, the baseline, a plain loop.

What has been trained is kept in the work folder, and used again.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_model, save_model
from torch import Tensor

from benchmarks.baseline import Baseline
from benchmarks.fidelity import Model
from worldsim.cli.collect import record
from worldsim.cli.envs import TABLETOP, make_env
from worldsim.data.corpus import Corpus, load_corpus, window_rows
from worldsim.model.context import stacked
from worldsim.model.dynamics import PRESETS
from worldsim.model.layers import to_picture
from worldsim.model.objective import WorldObjective
from worldsim.model.replay import spread_windows
from worldsim.model.train import (
    CPU_RATE,
    GPU_RATE,
    TrainOptions,
    new_pipeline,
    train_world,
)
from worldsim.model.transitions import Recordings, Transitions, cumulative, draw
from worldsim.training.devices import autocast
from worldsim.training.loop import Plan, fit

FRAMES = 100_000


def play_data(work: Path) -> Path:
    if not (work / "play").exists():
        record(make_env(TABLETOP, {}), "play", 0, 1, out=work / "play", frames=FRAMES)
    return work / "play"


def preset_world(work: Path, preset: str, minutes: float, device: str) -> Path:
    if not (work / preset).exists():
        train_world(
            [play_data(work)], work / preset, TrainOptions(minutes, preset=preset, device=device)
        )
    return work / preset


def baseline_model(work: Path, minutes: float, device: str) -> Model:
    network = Baseline(action_dim=2)
    if (weights := work / "baseline.safetensors").exists():
        load_model(network, weights)
    else:
        data = _transitions(load_corpus([play_data(work)]), device)
        network.to(device, memory_format=torch.channels_last).learn(data, 60 * minutes)  # type: ignore[call-overload]
        save_model(network.to(memory_format=torch.contiguous_format), str(weights))  # type: ignore[call-overload]
    network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def model(data: Recordings, rows: Tensor, action_rows: Tensor) -> Iterator[Tensor]:
        actions = data.actions[action_rows[:, None] + torch.arange(40)]
        return network.replay(data.context(rows).to(torch.device(device)), actions.to(device))

    return model


def training_errors(work: Path, minutes: float, device: str) -> dict[str, float]:
    """Held-out error in grey levels: a plain loop's, and ours in a third of the time."""
    if (kept := work / "training.json").exists():
        return dict(json.loads(kept.read_text()))
    corpus, on_gpu = load_corpus([play_data(work)]), device == "cuda"
    data = _transitions(corpus, device)
    held_out = spread_windows(corpus.split()[1], 1, 2048).to(device)
    errors = {}
    for name in ("plain", "ours"):
        torch.manual_seed(0)
        model = new_pipeline(
            corpus, data.usable.nonzero()[:, 0].cpu(), PRESETS["base" if on_gpu else "small"]
        ).dynamics
        model.to(device, memory_format=torch.channels_last)

        def squared_error(rows: Tensor, model: torch.nn.Module = model) -> Tensor:
            context, target = data.context(rows), to_picture(data.frames[rows + 1])
            place = model.place.permute(2, 0, 1).expand(len(rows), -1, -1, -1)  # type: ignore[operator]
            level = torch.ones(len(rows), 1, device=device)
            inputs = (
                to_picture(stacked(context.frames)),
                place,
                model.control(context),
                torch.randn_like(target),
                level,
            )  # type: ignore[operator]
            with autocast(torch.device(device)):
                return (model.denoiser(*inputs)[0] - target).square().mean()  # type: ignore[operator]

        objective = WorldObjective(model, data)
        if name == "ours":
            plan = Plan("Ours", 20 * minutes, rate=GPU_RATE if on_gpu else CPU_RATE, static=True)
            fit(model, objective.cycle(), plan)
        else:
            optimiser, started, evenly = (
                torch.optim.AdamW(model.parameters()),
                time.monotonic(),
                cumulative(data.usable),
            )
            while (left := 1 - (time.monotonic() - started) / (60 * minutes)) > 0:
                optimiser.param_groups[0]["lr"] = 1e-3 * left
                optimiser.zero_grad()
                squared_error(draw(evenly, objective.batch)).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimiser.step()
        with torch.no_grad():
            errors[name] = 127.5 * float(
                torch.stack([*map(squared_error, held_out.split(32))]).mean().sqrt()
            )
    kept.write_text(json.dumps(errors))
    return errors


def _transitions(corpus: Corpus, device: str) -> Transitions:
    return Transitions(corpus, window_rows(corpus.split()[0]), torch.device(device))
