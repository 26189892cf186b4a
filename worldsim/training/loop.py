"""The one training loop: time budget, schedule, precision, progress, logs and checkpoints."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NoReturn

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from tqdm import tqdm

from worldsim.training.devices import Graphed, autocast
from worldsim.training.muon import Muon

Losses = dict[str, Tensor]  # Their sum is minimised.
WARM_UP_UPDATES = 40
REPORT_SECONDS = 0.5
CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Plan:
    """Training ends after `seconds` or `updates`, whichever is first, with the rate at zero."""

    name: str
    seconds: float
    updates: int | None = None
    rate: float = 3e-3
    weight_decay: float = 0.05
    done: float = 0.0  # The share of the schedule that an interrupted run had covered.
    static: bool = False  # Fixed shapes and no host work: fit for bfloat16 and CUDA graphs.
    logs: Path | None = None  # For TensorBoard.
    # Adam alone, these modules at multiples of the rate: for noise that Muon would amplify.
    paces: Mapping[nn.Module, float] | None = None


@dataclass
class Progress:
    done: float = 0.0
    updates: int = 0
    curve: list[tuple[int, float]] = field(default_factory=list)  # (update, total loss)


Checkpoint = Callable[[Progress], None]


def _progress_bar(plan: Plan) -> "tqdm[NoReturn]":
    """A bar from 0 to 1 on standard error. Into a file it writes only now and then."""
    form = "{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"
    bar = tqdm(desc=plan.name, initial=plan.done, total=1.0, bar_format=form, smoothing=0)
    bar.mininterval = REPORT_SECONDS if bar.fp.isatty() else 10
    return bar


def fit(
    model: nn.Module,
    objectives: Sequence[Callable[[], Losses]],
    plan: Plan,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Minimise the objectives, one an update in turn. Ctrl-C saves a checkpoint and goes on up."""
    started = reported = saved = time.monotonic()
    device = next(model.parameters()).device
    accelerator = Accelerator(
        device_placement=False, log_with="tensorboard" if plan.logs else None, project_dir=plan.logs
    )
    accelerator.init_trackers(plan.name)
    optimisers = [accelerator.prepare(each) for each in _optimisers(model, device, plan)]
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]

    def update(objective: Callable[[], Losses]) -> Losses:
        model.zero_grad()
        with autocast(device, plan.static):
            losses = objective()
        accelerator.backward(sum(losses.values()))
        accelerator.clip_grad_norm_(model.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.step()
        return {name: loss.detach() for name, loss in losses.items()}

    wrap = Graphed if plan.static and device.type == "cuda" else partial
    steps = {objective: wrap(partial(update, objective)) for objective in objectives}
    progress, recent = Progress(plan.done), []
    model.train()
    try:
        with _progress_bar(plan) as bar:
            for objective in itertools.cycle(objectives):
                warmth = min(1, (progress.updates + 1) / WARM_UP_UPDATES)
                rate = plan.rate * warmth * min(1, 1.25 * (1 - progress.done))
                for group in groups:
                    group["lr"].fill_(rate * group.get("pace", 1))
                recent.append(_finite(steps[objective]()))
                progress.updates += 1
                now = time.monotonic()
                spent = max(
                    (now - started) / max(plan.seconds, 1e-9),
                    progress.updates / (plan.updates or math.inf),
                )
                progress.done = min(1.0, plan.done + (1 - plan.done) * spent)
                if now - reported > REPORT_SECONDS or progress.done == 1:
                    means = {key: sum(r[key] for r in recent) / len(recent) for key in recent[0]}
                    accelerator.log(means, progress.updates)
                    progress.curve.append((progress.updates, sum(means.values())))
                    bar.set_postfix(means, refresh=False, updates=progress.updates)
                    bar.update(progress.done - bar.n)
                    reported, recent = now, []
                if progress.done == 1:
                    break
                if checkpoint and now - saved > CHECKPOINT_SECONDS:
                    checkpoint(progress)
                    saved = now
    except KeyboardInterrupt:
        if checkpoint:
            checkpoint(progress)
        raise
    finally:
        model.eval()
        accelerator.end_training()
    return progress


def _finite(losses: Losses) -> dict[str, float]:
    values = torch.stack([loss.float() for loss in losses.values()]).tolist()
    if not math.isfinite(sum(values)):
        raise ValueError(
            "Training diverged. Check the data for wild values, or try another --seed."
        )
    return dict(zip(losses, values, strict=True))


def _optimisers(model: nn.Module, device: torch.device, plan: Plan) -> list[torch.optim.Optimizer]:
    """Muon for wide inner layers, and AdamW for the rest. Rates are tensors, for CUDA graphs."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    inner = {
        layer.weight for layer in layers if min(layer.weight.shape[:2]) >= 24 and not plan.paces
    }
    paces = {p: pace for module, pace in (plan.paces or {}).items() for p in module.parameters()}
    for_muon: list[nn.Parameter] = []
    by_pace: dict[float, list[nn.Parameter]] = defaultdict(list)
    for weight in model.parameters():
        if weight.requires_grad:
            (for_muon if weight in inner else by_pace[paces.get(weight, 1)]).append(weight)

    def rate() -> Tensor:
        return torch.zeros((), device=device)

    groups = [{"params": weights, "pace": pace, "lr": rate()} for pace, weights in by_pace.items()]
    adam = torch.optim.AdamW(
        groups,
        betas=(0.9, 0.99),
        weight_decay=plan.weight_decay,
        fused=True,
        capturable=device.type == "cuda",
    )
    return [adam, Muon(for_muon, rate(), plan.weight_decay)] if for_muon else [adam]
