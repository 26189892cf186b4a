"""Training a world from datasets, within a time budget."""

import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from worldsim.data.corpus import Corpus, load_corpus, window_rows
from worldsim.model.dynamics import PRESETS, Dynamics, Preset
from worldsim.model.objective import WorldObjective, regime_of
from worldsim.model.pipeline import WorldPipeline
from worldsim.model.starts import Starts
from worldsim.model.step_choice import best_steps, energy_scores
from worldsim.model.transitions import Transitions
from worldsim.model.world import LOG_FOLDER, REWARD_FOLDER, Training, World
from worldsim.storage import check_output, locate
from worldsim.training.devices import pick_device
from worldsim.training.loop import Plan, Progress, fit

DEFAULT_MINUTES = 30.0
GPU_RATE, CPU_RATE = 1.2e-3, 3e-3


@dataclass(frozen=True)
class TrainOptions:
    minutes: float | None = None  # For everything, from reading the data to saving.
    updates: int | None = None
    preset: str | None = None
    size: int | None = None
    fps: float | None = None
    init: str | Path | None = None
    resume: bool = False
    overwrite: bool = False
    device: str | None = None
    seed: int = 0


def train_world(
    paths: Sequence[Path], out: Path, options: TrainOptions, started: float | None = None
) -> World:
    """Train and save. `started`, on the monotonic clock, is when the budget began to run."""
    started = time.monotonic() if started is None else started
    device = pick_device(options.device)
    earlier_folder = out if options.resume else options.init and locate(options.init)
    if not options.resume:
        check_output(out, options.overwrite, "world")
    earlier = World.load(earlier_folder) if earlier_folder else None
    if earlier and options.resume:  # The same command again, with whatever it chose at first.
        options = _resumed(options, earlier.training, out)
    elif earlier and options.preset:
        raise ValueError("The network comes from --init. Leave out --preset.")
    corpus = load_corpus(
        paths, earlier.view if earlier else None, size=options.size, fps=options.fps
    )
    if not corpus.view.relative:
        raise ValueError("These datasets have no actions. A world needs at least one that has.")

    torch.manual_seed(options.seed)
    tracks, held_out = corpus.split(earlier.seen if earlier else frozenset())
    rows = window_rows(tracks)
    if not len(rows):
        raise ValueError("No episode left to train on has two frames. Record longer episodes.")
    on_gpu = device.type == "cuda"
    data = Transitions(corpus, rows, device)
    preset = PRESETS[options.preset or ("base" if on_gpu else "small")]
    if not regime_of(data).crisp:  # With no healing to learn, the time is better spent on updates.
        preset = replace(preset, redraws=1)
    pipeline = earlier.pipeline if earlier else new_pipeline(corpus, torch.from_numpy(rows), preset)
    model = pipeline.dynamics.to(device, memory_format=torch.channels_last)

    hardware = (
        torch.cuda.get_device_name(device) if on_gpu else f"{torch.get_num_threads()} CPU threads"
    )
    names = [path.resolve().name for path in paths]
    training = Training(names, hardware, len(corpus.frames), options.minutes or DEFAULT_MINUTES)
    if earlier and options.resume:
        training = replace(training, done=earlier.training.done, updates=earlier.training.updates)
    seen = frozenset(track.fingerprint for track in tracks).union(earlier.seen if earlier else ())
    reward = earlier_folder / REWARD_FOLDER if earlier_folder else None
    # A reward knows the instructions that it came with, so they stay together.
    starts = earlier.starts if earlier and reward and reward.is_dir() else Starts.of(corpus, tracks)
    world = World(corpus.view, pipeline, starts, training, seen)

    def save(progress: Progress) -> None:
        updates = training.updates + progress.updates
        world.training = replace(training, done=progress.done, updates=updates)
        world.save(out, reward)
        shutil.copytree(logs, out / LOG_FOLDER, dirs_exist_ok=True)

    objective = WorldObjective(model, data)
    budget = 60 * training.minutes * (1 - training.done)
    deadline, choosing = started + budget, min(0.05 * budget, 5 if on_gpu else 60)
    # TensorBoard keeps its file open, so that cannot lie in a folder that checkpoints replace.
    with tempfile.TemporaryDirectory() as logs:
        seconds = deadline - choosing - 0.01 * min(budget, 300) - time.monotonic()
        rate = GPU_RATE if on_gpu else CPU_RATE
        plan = Plan(
            "World",
            seconds,
            options.updates,
            rate,
            done=training.done,
            static=True,
            logs=Path(logs),
        )
        progress = fit(model, objective.cycle(), plan, save)
        try:
            scores = energy_scores(pipeline, data, held_out, choosing)
            training.energy_scores = {
                str(steps): round(score, 4) for steps, score in scores.items()
            }
            world.steps = best_steps(scores)
        finally:
            save(progress)
    return world


def _resumed(options: TrainOptions, training: Training, out: Path) -> TrainOptions:
    if training.done >= 1:
        raise ValueError(
            f"{out} is fully trained. To train it further, use --init with a new --out."
        )
    return replace(options, minutes=options.minutes or training.minutes, size=None, fps=None)


def new_pipeline(corpus: Corpus, rows: torch.Tensor, preset: Preset) -> WorldPipeline:
    frames, actions, states = map(torch.from_numpy, (corpus.frames, corpus.actions, corpus.states))
    shapes = (*frames.shape[1:3], actions.shape[1], states.shape[1])
    model = Dynamics(*shapes, **asdict(preset))
    model.calibrate(frames, actions, states, rows)
    return WorldPipeline.around(model)
