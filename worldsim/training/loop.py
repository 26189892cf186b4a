"""The one training loop: time budget, schedule, precision, progress, logs and checkpoints."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from tqdm import tqdm

from worldsim.training.devices import Graphed, autocast
from worldsim.training.muon import Muon
from worldsim.training.processes import agreed, average_gradients, join
from worldsim.training.state import RunState

Losses = dict[str, Tensor]  # Their sum is minimised.
WARM_UP_UPDATES = 40
REPORT_SECONDS = 0.5
CHECKPOINT_SECONDS = 60
LEAST_SHARE = 0.5  # Of a command's minutes, that learning gets however long the data took to read.


@dataclass
class Progress:
    done: float = 0.0  # The share of the schedule.
    updates: int = 0
    curve: list[tuple[int, float]] = field(default_factory=list)  # (update, total loss)
    state: Mapping[str, Tensor] = field(default_factory=dict)  # All else that resuming needs.


@dataclass(frozen=True)
class Plan:
    """Training ends after `seconds` more, or `updates` in all, with the rate at zero."""

    name: str
    seconds: float
    updates: int | None = None
    rate: float = 3e-3
    weight_decay: float = 0.05
    start: Progress = field(default_factory=Progress)  # Where an interrupted run had got to.
    static: bool = False  # Fixed shapes and no host work: fit for bfloat16 and CUDA graphs.
    logs: Path | None = None  # For TensorBoard.
    paces: Mapping[nn.Module, float] = field(default_factory=dict)  # Multiples of the rate.
    muon: bool = True  # For wide inner layers. The rest have AdamW.
    muon_linear: bool = True  # Whether those include linear layers, or only convolutions.
    memory: Mapping[str, Tensor] = field(default_factory=dict)  # What the objectives carry along.


Checkpoint = Callable[[Progress], None]


def _progress_bar(plan: Plan, shown: bool) -> "tqdm[NoReturn]":
    """A bar from 0 to 1 on standard error. Into a file it writes only now and then."""
    return tqdm(
        desc=plan.name,
        initial=plan.start.done,
        total=1.0,
        bar_format="{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}",
        smoothing=0,
        mininterval=REPORT_SECONDS if sys.stderr.isatty() else 10,
        disable=not shown or (plan.seconds == math.inf and not plan.updates),
    )


def fit(
    model: nn.Module,
    objectives: Sequence[Callable[[], Losses]],
    plan: Plan,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Minimise the objectives, one an update in turn. Ctrl-C saves a checkpoint and goes on up."""
    started, reported, saved = time.monotonic(), 0.0, 0.0
    device = next(model.parameters()).device
    processes = join(device)
    alone, first = processes.num_processes == 1, processes.is_main_process
    accelerator = Accelerator(
        cpu=not alone and device.type == "cpu",
        device_placement=False,
        log_with="tensorboard" if plan.logs else None,
        project_dir=plan.logs,
    )
    accelerator.init_trackers(plan.name)
    optimisers = _optimisers(model, device, plan)
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    state = RunState(accelerator, optimisers, plan.memory, device)
    if plan.start.state:
        state.restore(plan.start.state)

    weights = list(model.parameters())  # Walking the modules each time takes a tenth of an update.

    def update(objective: Callable[[], Losses]) -> Losses:
        for weight in weights:
            weight.grad = None
        with autocast(device, plan.static):
            losses = objective()
        accelerator.backward(sum(losses.values()))
        average_gradients(accelerator, model)
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        for optimiser in optimisers:
            optimiser.step()
        return {name: loss.detach() for name, loss in losses.items()}

    def save() -> None:
        gathered = state.gathered()
        if checkpoint and first:
            checkpoint(replace(progress, state=gathered))

    wrap = Graphed if plan.static and device.type == "cuda" and alone else partial
    steps = {objective: wrap(partial(update, objective)) for objective in objectives}
    progress = Progress(plan.start.done, plan.start.updates)
    recent: dict[str, list[float]] = defaultdict(list)
    model.train()
    try:
        with _progress_bar(plan, first) as bar:
            while progress.done < 1:
                warmth = min(1, (progress.updates + 1) / WARM_UP_UPDATES)
                rate = plan.rate * warmth * min(1, 1.25 * (1 - progress.done))
                for group in groups:
                    group["lr"].fill_(rate * group["pace"])
                losses = steps[objectives[progress.updates % len(objectives)]]()
                clock = torch.tensor(time.monotonic() - started, device=device)
                now, *values = agreed(accelerator, torch.stack([clock, *losses.values()]))
                _check_finite(values)
                for name, value in zip(losses, values, strict=True):
                    recent[name].append(value)
                progress.updates += 1
                progress.done = share_done(plan, progress.updates, now)
                if now - reported > REPORT_SECONDS or progress.done == 1:
                    means = {name: sum(each) / len(each) for name, each in recent.items()}
                    accelerator.log(means, progress.updates)
                    progress.curve.append((progress.updates, sum(means.values())))
                    bar.set_postfix(means, refresh=False, updates=progress.updates)
                    bar.update(progress.done - bar.n)
                    reported, recent = now, defaultdict(list)
                if checkpoint and now - saved > CHECKPOINT_SECONDS and progress.done < 1:
                    save()
                    saved = now
    except KeyboardInterrupt:
        if alone:  # Others may be gone already, and the last checkpoint must do.
            save()
        raise
    finally:
        model.eval()
        for tracker in accelerator.trackers:
            tracker.finish()
    return progress


def share_done(plan: Plan, updates: int, seconds: float) -> float:
    by_time = plan.start.done + (1 - plan.start.done) * seconds / max(plan.seconds, 1e-9)
    return min(1.0, max(by_time, updates / (plan.updates or math.inf)))


def _check_finite(losses: Sequence[float]) -> None:
    if not math.isfinite(sum(losses)):
        raise ValueError(
            "Training diverged. Check the data for wild values, or try another --seed."
        )


def _optimisers(model: nn.Module, device: torch.device, plan: Plan) -> list[torch.optim.Optimizer]:
    kinds = (nn.Conv2d, nn.Linear) if plan.muon_linear else (nn.Conv2d,)
    layers = [layer for layer in model.modules() if isinstance(layer, kinds)]
    inner = {layer.weight for layer in layers if plan.muon and min(layer.weight.shape[:2]) >= 24}
    paces = {p: pace for module, pace in plan.paces.items() for p in module.parameters()}

    def groups(for_muon: bool) -> list[dict[str, Any]]:
        by_pace = defaultdict(list)
        for weight in model.parameters():
            if weight.requires_grad and (weight in inner) == for_muon:
                by_pace[paces.get(weight, 1)].append(weight)
        return [  # Rates are tensors, for CUDA graphs.
            {"params": weights, "pace": pace, "lr": torch.zeros((), device=device)}
            for pace, weights in by_pace.items()
        ]

    adam = torch.optim.AdamW(
        groups(False),
        betas=(0.9, 0.99),
        weight_decay=plan.weight_decay,
        fused=True,
        capturable=device.type == "cuda",
    )
    wide = groups(True)
    return [adam, Muon(wide, plan.weight_decay)] if wide else [adam]
