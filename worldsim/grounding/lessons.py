"""Labelled episodes as the grounding network sees them, and what hindsight says of their words."""

import math
import time
from collections.abc import Sequence

import torch
from torch import Tensor
from tqdm import tqdm

from worldsim.data.corpus import Corpus, Track, window_rows
from worldsim.data.view import split_canvas
from worldsim.grounding.geometry import NEAR
from worldsim.grounding.motion import Greys
from worldsim.grounding.network import Aim, Eyes, Grounding, Percepts, Situation, Vision
from worldsim.grounding.parts import Parts, Places, is_flat
from worldsim.grounding.poses import Poses

JITTER = 0.008  # Added to the places of parts in training: a quarter of a pixel in 64.
MOVED = NEAR / 3
LOOKING = 0.8  # The most of the time that slow vision may take, before any learning.


def choose_vision(corpus: Corpus, by_goal: bool = False) -> Vision:
    """Parts need far fewer episodes, where they work. One cannot be in two cameras at once."""
    rows = window_rows(corpus.tracks, 0)
    first, *others = split_canvas(
        corpus.frames[rows[:: len(rows) // 32 + 1]], corpus.view.cameras
    ).values()
    if others or not is_flat(torch.from_numpy(first)):
        return "keypoints"
    single = not by_goal and _one_task(corpus)
    return "poses" if single and Poses(*corpus.frames.shape[1:3]).find(corpus) else "parts"


def _one_task(corpus: Corpus) -> bool:
    return len({track.instruction for track in corpus.tracks} - {""}) <= 1


def learn_to_see(grounding: Grounding, corpus: Corpus, seconds: float) -> None:
    grounding.states.fit(torch.from_numpy(corpus.states))
    if isinstance(grounding.parts, Parts):
        rows = torch.from_numpy(window_rows(corpus.tracks))
        grounding.parts.learn(torch.from_numpy(corpus.frames), rows, seconds)
    elif isinstance(grounding.parts, Greys):
        grounding.parts.learn(torch.from_numpy(corpus.frames))
    elif isinstance(poses := grounding.parts, Poses) and not (
        _one_task(corpus) and poses.find(corpus)
    ):
        raise ValueError(
            "`poses` needs a single task, with a flat-coloured robot and a thing that points "
            "somewhere. Leave out --vision."
        )


class Lessons:
    """Every frame of some tracks, up to the one that succeeds."""

    def __init__(
        self,
        grounding: Grounding,
        corpus: Corpus,
        tracks: Sequence[Track],
        deadline: float = math.inf,
    ) -> None:
        stops = [t.rows.stop if t.goal_row is None else t.goal_row + 1 for t in tracks]
        spans = [torch.arange(t.rows.start, stop) for t, stop in zip(tracks, stops, strict=True)]
        lengths = torch.tensor([len(span) for span in spans])
        self.rows = torch.cat(spans)
        self.track = torch.arange(len(tracks)).repeat_interleave(lengths)
        self.last = (lengths.cumsum(0) - 1)[self.track]
        self.first = self.last + 1 - lengths[self.track]
        self.succeeds = torch.tensor([t.goal_row is not None for t in tracks])[self.track]
        self.steps_left = self.last - torch.arange(len(self.rows))

        self._grounding, self._frames, vision = grounding, corpus.frames, grounding.parts
        self.states = torch.from_numpy(corpus.states)[self.rows]
        numbers = {text: k for k, text in enumerate(dict.fromkeys(t.instruction for t in tracks))}
        self._texts = list(numbers)
        self._tokens = grounding.tokenise(self._texts)
        self._sentence = torch.tensor([numbers[t.instruction] for t in tracks])[self.track]
        slow = isinstance(vision, Eyes) and vision.slow
        self._kept = slow or isinstance(vision, Places)  # They are fixed, so they are found once.
        if self._kept:
            self._parts = self._see_all(deadline if slow else math.inf)
        else:
            vision.requires_grad_(True)
        if isinstance(vision, Places):
            self._movable = vision.movable()

    def _see(self, picks: Tensor) -> Tensor:
        texts = [self._texts[number] for number in self._sentence[picks].tolist()]
        canvases = torch.from_numpy(self._frames[self.rows[picks].numpy()])
        return self._grounding.perceive(canvases, texts)

    def _see_all(self, deadline: float) -> Tensor:
        started, count, seen = time.monotonic(), len(self.rows), []
        with tqdm(total=count, desc="Looking", unit="frame", delay=2, mininterval=10) as bar:
            for picks in torch.arange(count).split(64):
                seen.append(self._see(picks))
                bar.update(len(picks))
                needed = (time.monotonic() - started) * count / (int(picks[-1]) + 1)
                if needed > LOOKING * (deadline - started):
                    raise ValueError(
                        f"Looking at these {count} frames takes about {needed / 60:.1f} minutes, "
                        "which leaves no time to learn. "
                        f"Give it --minutes {math.ceil(needed / 30) + 1}, or lower --fps or --size."
                    )
        return torch.cat(seen)

    def percepts(self, picks: Tensor, jitter: float = JITTER) -> Percepts:
        if self._kept:
            parts, first = self._parts[picks], self._parts[self.references(picks)]
        else:
            parts = self._see(picks)
            refers = self._grounding.by_goal or self._grounding.by_motion
            first = self._see(self.references(picks)) if refers else parts
        if not isinstance(self._grounding.parts, Eyes):
            parts[..., :2] += jitter * torch.randn_like(parts[..., :2])
        return Percepts(parts, first, self.states[picks], self._tokens[self._sentence[picks]])

    def references(self, picks: Tensor) -> Tensor:
        """The frames that these frames' tasks refer to."""
        first = self.first[picks]
        return first.maximum(picks - 1) if self._grounding.by_motion else first

    def relevance(self, situation: Situation, picks: Tensor) -> Tensor:
        """How much each of these frames' actions counts."""
        return torch.ones(len(picks))

    def hindsight_loss(self, situation: Situation, picks: Tensor) -> Tensor:
        if situation.aim is None or not isinstance(vision := self._grounding.parts, Places):
            return torch.zeros(())
        start, end = (self._parts[index[picks]] for index in (self.first, self.last))
        return (hindsight_misses(situation.aim, start, end, vision) * self.succeeds[picks]).mean()


def hindsight_misses(aim: Aim, first: Tensor, last: Tensor, vision: Places) -> Tensor:
    """In a success, the subject is likely what moved, or what the robot ended beside.

    If it moved, the goal is where it ended.
    """
    start, end, movable = first[..., :2], last[..., :2], vision.movable()
    moves = (end - start).norm(dim=2) * movable
    moved = (moves / moves.amax(1, keepdim=True).clamp(min=MOVED)).square()
    gaps = (end - (vision.robot() @ end)[:, None]).norm(dim=2).masked_fill(~movable, 1e3)
    beside = ((gaps.amin(1, keepdim=True) - gaps) / MOVED).exp()
    likelihood = (aim.subject * (moved + beside) / 2).sum(1)
    subject = aim.subject.detach()
    arrival = (subject[..., None] * end).sum(1)
    miss = ((aim.goal - arrival).square().sum(1) + 1e-3).sqrt() / NEAR
    return miss * ((subject * moves).sum(1) > MOVED) - (likelihood + 0.02).log()
