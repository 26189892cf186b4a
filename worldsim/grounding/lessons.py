"""Labelled episodes as the grounding network sees them, and what hindsight says of their words."""

from collections.abc import Sequence

import torch
from torch import Tensor

from worldsim.data.corpus import Corpus, Track, window_rows
from worldsim.grounding.language import tokenise
from worldsim.grounding.network import NEAR, Grounding, Percepts, Situation

JITTER = 0.008  # Added to the places of parts in training: a quarter of a pixel in 64.
ROBOT_MOBILITY = 0.6  # A part that moves this much of the most is taken to be of the robot.


def learn_to_see(grounding: Grounding, corpus: Corpus, seconds: float) -> None:
    grounding.states.fit(torch.from_numpy(corpus.states))
    rows = torch.from_numpy(window_rows(corpus.tracks))
    grounding.parts.learn(torch.from_numpy(corpus.frames), rows, seconds)


class Lessons:
    """Every frame of some tracks, up to the one that succeeds. Vision is fixed, so it runs once."""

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

        frames = torch.from_numpy(corpus.frames)
        self._parts = torch.cat([grounding.parts(frames[rows]) for rows in self.rows.split(64)])
        self._states = torch.from_numpy(corpus.states)[self.rows]
        self._tokens = tokenise([track.instruction for track in tracks])
        mobility = grounding.parts.mobility
        self._movable = (mobility > 0) & (mobility < ROBOT_MOBILITY * mobility.max())

    def percepts(self, picks: Tensor, jitter: float = JITTER) -> Percepts:
        parts, first = self._parts[picks], self._parts[self.first[picks]]
        parts[..., :2] += jitter * torch.randn_like(parts[..., :2])
        return Percepts(parts, first, self._states[picks], self._tokens[self.track[picks]])

    def hindsight_loss(self, situation: Situation, picks: Tensor) -> Tensor:
        """In a success, the subject is likely what moved, and the goal where it ended."""
        start, end = (self._parts[index[picks], :, :2] for index in (self.first, self.last))
        moves = (end - start).norm(dim=2) * self._movable
        farthest = moves.amax(1, keepdim=True)
        likelihood = (situation.subject * (moves / (farthest + 1e-6)) ** 2).sum(1)
        arrival = (situation.subject.detach()[..., None] * end).sum(1)
        miss = ((situation.goal - arrival).square().sum(1) + 1e-3).sqrt() / NEAR
        telling = self.succeeds[picks] & (farthest[:, 0] > NEAR / 3)
        return ((miss - (likelihood + 0.02).log()) * telling).mean()
