"""The episodes that an audit shows: a few from their start, and the worst."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch

from worldsim.audit.clips import one_track_each, side_by_side
from worldsim.audit.fidelity import COPY, ONE_STEP, Replays
from worldsim.audit.metrics import decibels
from worldsim.audit.pairing import Imagination
from worldsim.audit.replayer import Moments, Replayer
from worldsim.audit.storyboard import Clip, Panel
from worldsim.data.corpus import Corpus, Track
from worldsim.data.episodes import Dataset
from worldsim.data.view import split_canvas
from worldsim.model.sampler import Sampling

SHOWN = 4  # Episodes of each kind.
EXAMPLE_STEPS, WORST_STEPS = 200, 20  # At most.


@dataclass(frozen=True)
class Example:
    name: str
    success: bool | None  # As the dataset has it.
    cut_short: bool
    clip: Clip  # Imagined, then recorded.


@dataclass(frozen=True)
class Failure:
    name: str
    psnr: float
    psnr_copy: float
    seconds: float  # Into the episode, where its worst replay starts.
    clip: Clip


class Episodes:
    """`corpus` is `dataset` decoded, with only the tracks to choose from."""

    def __init__(self, replayer: Replayer, corpus: Corpus, dataset: Dataset) -> None:
        self._replayer, self._corpus, self._dataset = replayer, corpus, dataset
        self._ends = list(accumulate(dataset.lengths))  # A corpus has a row for every frame.

    def examples(self, sampling: Sampling, world: Imagination | None) -> list[Example]:
        """Spread evenly through the episodes. With a `world` to judge them, those with a task."""
        tracks = (self._corpus.labelled() if world else self._corpus).tracks
        tracks = one_track_each(tracks, len(tracks))
        places = np.linspace(0, len(tracks) - 1, min(SHOWN, len(tracks))).astype(int)
        examples = []
        for track in (tracks[place] for place in places):
            rows = track.rows[: EXAMPLE_STEPS + 1]
            clip = self._clip(track, rows, sampling, world)
            examples.append(Example(self._name(rows[0]), track.success, rows != track.rows, clip))
        return examples

    def worst(self, replays: Replays) -> list[Failure]:
        """By the error of each episode's replays, the largest first."""
        errors, episodes = replays.errors[ONE_STEP], defaultdict(list)
        for number, row in enumerate(replays.rows):
            episodes[bisect_right(self._ends, row)].append(number)
        failures = []
        for numbers in sorted(episodes.values(), key=lambda own: -errors[own].mean())[:SHOWN]:
            row = int(replays.rows[numbers[errors[numbers].argmax()]])
            track = next(track for track in self._corpus.tracks if row in track.rows)
            rows = range(row, track.rows.stop)[: WORST_STEPS + 1]
            failures.append(
                Failure(
                    self._name(row),
                    decibels(errors[numbers].mean()),
                    decibels(replays.errors[COPY][numbers].mean()),
                    (row - track.rows.start) / self._corpus.view.fps,
                    self._clip(track, rows, Sampling(), None),
                )
            )
        return failures

    def _name(self, row: int) -> str:
        return self._dataset.name(bisect_right(self._ends, row))

    def _clip(
        self, track: Track, rows: range, sampling: Sampling, world: Imagination | None
    ) -> Clip:
        replayer, start = self._replayer, torch.tensor([rows.start])
        recorded = replayer.recorded(torch.tensor(rows))
        later = replayer.imagined(replayer.past(start), start, range(1, len(rows)), sampling)
        imagined = Moments(
            np.concatenate([recorded.canvases[:1], later.canvases]),
            np.concatenate([recorded.states[:1], later.states]),
        )
        panels = []
        for label, moments in (("imagined", imagined), ("recorded", recorded)):
            frames = side_by_side(split_canvas(moments.canvases, self._corpus.view.cameras))
            judged = _judge(world, track.instruction, moments) if world else (None, None)
            panels.append(Panel(label, frames, *judged))
        return Clip(track.instruction, panels)


@torch.inference_mode()
def _judge(
    world: Imagination, instruction: str, episode: Moments
) -> tuple[Sequence[float], int | None]:
    """The reward of each step, and the first step that it calls a success."""
    frames, states = (torch.from_numpy(a)[:, None] for a in (episode.canvases, episode.states))
    memory = world.begin([instruction], frames[0], states[0])
    rewards, success_step = [], None
    for step in range(1, len(frames)):
        paid, success, memory = world.judge(memory, frames[step], states[step])
        rewards.append(float(paid))
        success_step = success_step or (step if success else None)
    return rewards, success_step
