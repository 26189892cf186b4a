"""Labelled episodes as the grounding network sees them, and what hindsight says of their words."""

from collections.abc import Sequence

import torch
from torch import Tensor

from worldsim.data.corpus import Corpus, Track, window_rows
from worldsim.data.view import split_canvas
from worldsim.grounding.geometry import NEAR
from worldsim.grounding.network import Grounding, Percepts, Situation
from worldsim.grounding.parts import Parts, is_flat
from worldsim.grounding.stored import Vision

JITTER = 0.008  # Added to the places of parts in training: a quarter of a pixel in 64.
ROBOT_MOBILITY = 0.6  # A part that moves this much of the most is taken to be of the robot.


def choose_vision(corpus: Corpus) -> Vision:
    """Parts need far fewer episodes, where they work. One cannot be in two cameras at once."""
    rows = window_rows(corpus.tracks, 0)
    first, *others = split_canvas(
        corpus.frames[rows[:: len(rows) // 32 + 1]], corpus.view.cameras
    ).values()
    return "parts" if not others and is_flat(torch.from_numpy(first)) else "keypoints"


def learn_to_see(grounding: Grounding, corpus: Corpus, seconds: float) -> None:
    grounding.states.fit(torch.from_numpy(corpus.states))
    if isinstance(grounding.parts, Parts):
        rows = torch.from_numpy(window_rows(corpus.tracks))
        grounding.parts.learn(torch.from_numpy(corpus.frames), rows, seconds)


class Lessons:
    """Every frame of some tracks, up to the one that succeeds."""

    def __init__(self, grounding: Grounding, corpus: Corpus, tracks: Sequence[Track]) -> None:
        stops = [t.rows.stop if t.goal_row is None else t.goal_row + 1 for t in tracks]
        spans = [torch.arange(t.rows.start, stop) for t, stop in zip(tracks, stops, strict=True)]
        lengths = torch.tensor([len(span) for span in spans])
        self.rows = torch.cat(spans)
        self.track = torch.arange(len(tracks)).repeat_interleave(lengths)
        self.last = (lengths.cumsum(0) - 1)[self.track]
        self.first = self.last + 1 - lengths[self.track]
        self.succeeds = torch.tensor([t.goal_row is not None for t in tracks])[self.track]
        self.steps_left = self.last - torch.arange(len(self.rows))

        self._vision, self._frames = grounding.parts, corpus.frames
        self.states = torch.from_numpy(corpus.states)[self.rows]
        numbers = {text: k for k, text in enumerate(dict.fromkeys(t.instruction for t in tracks))}
        self._tokens = grounding.tokenise(list(numbers))
        self._sentence = torch.tensor([numbers[t.instruction] for t in tracks])[self.track]
        if isinstance(self._vision, Parts):  # They are fixed, so they are found once.
            self._parts = torch.cat([self._see(rows) for rows in self.rows.split(64)])
            mobility = self._vision.mobility
            self._movable = (mobility > 0) & (mobility < ROBOT_MOBILITY * mobility.max())
        else:
            self._vision.requires_grad_(True)

    def _see(self, rows: Tensor) -> Tensor:
        return self._vision(torch.from_numpy(self._frames[rows.numpy()]))

    def percepts(self, picks: Tensor, jitter: float = JITTER) -> Percepts:
        if isinstance(self._vision, Parts):
            parts, first = self._parts[picks], self._parts[self.first[picks]]
        else:
            parts = first = self._see(self.rows[picks])  # Keypoints make no use of `first`.
        parts[..., :2] += jitter * torch.randn_like(parts[..., :2])
        return Percepts(parts, first, self.states[picks], self._tokens[self._sentence[picks]])

    def hindsight_loss(self, situation: Situation, picks: Tensor) -> Tensor:
        """In a success, the subject is likely what moved, and the goal where it ended."""
        if (aim := situation.aim) is None:
            return torch.zeros(())
        start, end = (self._parts[index[picks], :, :2] for index in (self.first, self.last))
        moves = (end - start).norm(dim=2) * self._movable
        farthest = moves.amax(1, keepdim=True)
        likelihood = (aim.subject * (moves / (farthest + 1e-6)) ** 2).sum(1)
        arrival = (aim.subject.detach()[..., None] * end).sum(1)
        miss = ((aim.goal - arrival).square().sum(1) + 1e-3).sqrt() / NEAR
        telling = self.succeeds[picks] & (farthest[:, 0] > NEAR / 3)
        return ((miss - (likelihood + 0.02).log()) * telling).mean()
