"""Training a world from datasets, within a time budget."""

import math
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load_file

from worldsim.data.corpus import load_corpus
from worldsim.model.doubt import calibrate_doubt
from worldsim.model.latents import encoded, load_vae
from worldsim.model.mixture import mix, of_source
from worldsim.model.objective import WorldObjective
from worldsim.model.presets import DEFAULT_VAE, LATENT_PRESET, LATENT_SIZE, PRESETS
from worldsim.model.regimes import regime_of
from worldsim.model.sampler import WorldSampler
from worldsim.model.shaping import new_dynamics, widened
from worldsim.model.starts import Starts
from worldsim.model.step_choice import best_steps, candidates, energy_scores
from worldsim.model.transitions import Transitions
from worldsim.model.world import CHECKPOINT_FOLDER, LOG_FOLDER, REWARD_FOLDER, Training, World
from worldsim.storage.formats import WEIGHTS, check_output, locate, read_manifest
from worldsim.training.devices import pick_device
from worldsim.training.loop import LEAST_SHARE, Plan, Progress, fit
from worldsim.training.processes import join

DEFAULT_MINUTES = 30.0
GPU_RATE, CPU_RATE, THINGS_PACE = 1.2e-3, 3e-3, 1.7


@dataclass(frozen=True)
class TrainOptions:
    minutes: float | None = None  # For everything, from reading the data to saving.
    updates: int | None = None
    preset: str | None = None
    vae: str | None = None
    size: int | None = None
    fps: float | None = None
    weights: Sequence[float] | None = None
    init: str | Path | None = None
    resume: bool = False
    overwrite: bool = False
    device: str | None = None
    seed: int = 0


def train_world(
    paths: Sequence[Path],
    out: Path,
    options: TrainOptions,
    started: float | None = None,
    pace: float = 1,
) -> World:
    """Train at `pace` times the usual rate, and save.

    `started`, on the monotonic clock, is when the budget began to run.
    """
    started = time.monotonic() if started is None else started
    device = pick_device(options.device)
    process = join(device)
    earlier_folder = out if options.resume else options.init and locate(options.init)
    earlier = World.load(earlier_folder) if earlier_folder else None
    check_output(out, options.overwrite or options.resume, "world")
    options, start = _settled(options, earlier, out)
    vae = earlier.sampler.vae if earlier else options.vae and load_vae(options.vae)
    corpus = load_corpus(
        paths, earlier.view if earlier else None, size=options.size, fps=options.fps, mixed=True
    )
    if not corpus.view.relative:
        raise ValueError("These datasets have no actions. A world needs at least one that has.")

    torch.manual_seed(options.seed)
    mixture = mix(corpus, options.weights, earlier.seen if earlier else frozenset())
    warm = bool(earlier and (not options.resume or earlier.training.warm))
    as_seen = encoded(corpus, vae.to(device)) if vae else corpus
    # An earlier world's tags stand for other datasets than these.
    data = Transitions(as_seen, mixture.weights, device, tagged=not warm)
    on_gpu = device.type == "cuda"
    if earlier:
        sampler = earlier.sampler
        corpus = corpus if options.resume else widened(corpus, sampler.dynamics)
    else:
        preset = PRESETS[options.preset or ("base" if on_gpu else "small")]
        sampler = WorldSampler(new_dynamics(data, corpus.view, preset, bool(vae)), vae or None)
    model = sampler.dynamics.to(device, memory_format=torch.channels_last)

    training = Training(
        [path.resolve().name for path in paths],
        _hardware(device, process.num_processes),
        len(corpus.frames),
        options.minutes,
        options.updates,
        options.weights,
        warm=warm,
    )
    seen = frozenset(t.fingerprint for t in mixture.tracks).union(earlier.seen if earlier else ())
    if earlier and earlier_folder and (earlier_folder / REWARD_FOLDER).is_dir():
        starts = earlier.starts  # A reward knows the instructions that it came with.
    else:
        starts = Starts.of(corpus, of_source(corpus, mixture.tracks, corpus.main_source))
    world = World(corpus.view, sampler, starts, training, seen)

    def save(progress: Progress) -> None:
        world.training = replace(training, done=progress.done, updates=progress.updates)
        world.save(out, earlier_folder or None, progress.state)
        shutil.copytree(logs, out / LOG_FOLDER, dirs_exist_ok=True)

    torch.manual_seed(options.seed + 1 + process.process_index)
    minutes = options.minutes or math.inf
    objective = WorldObjective(model, data, minutes)
    budget = 60 * minutes * (1 - start.done)
    choosing = min(0.05 * budget, 5 if on_gpu else 20)
    # TensorBoard keeps its file open, so that cannot lie in a folder that checkpoints replace.
    with tempfile.TemporaryDirectory() as logs:
        seconds = started + budget - choosing - 0.01 * min(budget, 300) - time.monotonic()
        seconds = max(seconds, LEAST_SHARE * budget)
        plan = Plan(
            "World",
            seconds,
            options.updates,
            pace * (GPU_RATE if on_gpu else CPU_RATE),
            regime_of(data).weight_decay,
            start=start,
            static=True,
            logs=Path(logs),
            paces={model.survey.things: THINGS_PACE} if model.survey.things else {},
            muon=on_gpu or not vae,  # On wide layers it would cost a CPU more than all the rest.
            muon_linear=not model.of_camera_video,  # There it gains nothing, and takes a tenth.
            memory=objective.memory,
        )
        progress = fit(model, objective.cycle(), plan, save)
        if process.is_main_process:
            try:
                own = of_source(corpus, mixture.held_out, corpus.main_source)
                calibrate_doubt(sampler, data, own)
                scores = energy_scores(sampler, data, own, choosing, progress.updates)
                training.energy_scores = {str(n): round(score, 4) for n, score in scores.items()}
                world.steps = best_steps(scores, candidates(sampler)[0])
            finally:
                save(progress)
    return world


def _settled(
    options: TrainOptions, earlier: World | None, out: Path
) -> tuple[TrainOptions, Progress]:
    """The options with their defaults, and where training starts."""
    if earlier and options.resume:  # The same command again, with whatever it chose at first.
        was = earlier.training
        if was.done >= 1:
            raise ValueError(
                f"{out} is fully trained. To train it further, use --init with a new --out."
            )
        read_manifest(out / CHECKPOINT_FOLDER, "checkpoint")
        start = Progress(was.done, was.updates, state=load_file(out / CHECKPOINT_FOLDER / WEIGHTS))
        return replace(
            options,
            minutes=options.minutes or was.minutes,
            updates=options.updates or was.planned_updates,
            weights=options.weights or was.weights,
            size=None,
            fps=None,
        ), start
    if earlier and (options.preset or options.vae):
        raise ValueError("The network comes from --init. Leave out --preset and --vae.")
    if options.preset == LATENT_PRESET:
        options = replace(options, vae=options.vae or DEFAULT_VAE, size=options.size or LATENT_SIZE)
    if not options.minutes and not options.updates:
        options = replace(options, minutes=DEFAULT_MINUTES)
    return options, Progress()


def _hardware(device: torch.device, processes: int) -> str:
    if device.type == "cuda":
        return f"{processes} {torch.cuda.get_device_name(device)}"
    return f"{processes * torch.get_num_threads()} CPU threads"
