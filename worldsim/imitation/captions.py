"""Telling which command a video carries out, whoever's body it shows and in whatever style."""

import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.data.corpus import Corpus
from worldsim.data.view import View
from worldsim.grounding.lessons import Lessons, learn_to_see
from worldsim.grounding.network import Percepts, head
from worldsim.grounding.stored import GroundedModel, Senses
from worldsim.rewards.watching import blind, load_videos
from worldsim.training.loop import Losses, Plan, Progress, fit

FOLDER = "captions"
VIDEOS = {"parts": 64, "keypoints": 16}  # In a batch.
RIVALS = 8  # The commands that each video's own must beat, with itself.
UPDATES, COMMANDS = 2500, 2048


class Captions(GroundedModel):
    """Scores a command by how well it explains a video's first and last frames."""

    kind, method, takes_sides = "words", "captions", False

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__(view, senses)
        self.judge = head(2 * self.grounding.width, 1)

    def forward(self, ends: Percepts) -> Tensor:
        """`ends` are of the last frame, with `first`."""
        grounding, task = self.grounding, self.grounding.read(ends.tokens)
        before, after = (
            grounding.relate(task, parts, ends.first, ends.states)
            for parts in (ends.first, ends.parts)
        )
        return 4 * self.judge(torch.cat([before.features, after.features], 1))[:, 0]

    @torch.no_grad()
    def describe(self, videos: Path) -> list[str]:
        """For each episode, the likeliest of the commands that it learned from."""
        corpus, commands = load_videos([videos], self.view), self.history[-1]["commands"]
        tokens = self.grounding.tokenise(commands)
        found = []
        for track in (track for track in corpus.tracks if not track.phase):
            ends = torch.from_numpy(corpus.frames[[track.rows[-1], track.rows[0]]])
            last, first = self.grounding.parts(ends)[:, None].expand(-1, len(commands), -1, -1)
            scores = self(Percepts(last, first, torch.zeros(len(commands), 0), tokens))
            found.append(commands[scores.argmax()])
        return found


def learn_captions(
    model: Captions, corpus: Corpus, deadline: float, updates: int | None = None
) -> Progress:
    """Train `model` in place, until `deadline` on the monotonic clock at the latest."""
    corpus, tracks = blind(corpus), corpus.worded()
    commands = list(dict.fromkeys(track.instruction for track in tracks))
    if len(commands) < 2:
        raise ValueError("These videos need instructions, and at least two different ones.")
    learn_to_see(model.grounding, corpus, (deadline - time.monotonic()) / 3)
    model.history.append({"episodes": len(tracks), "commands": commands[:COMMANDS]})
    lessons, count = Lessons(model.grounding, corpus, tracks), VIDEOS[model.senses.vision]
    lasts = lessons.last.unique()
    own = torch.arange(count).repeat(RIVALS)
    said = (own + torch.arange(RIVALS).repeat_interleave(count)) % count

    def objective() -> Losses:
        picks = lasts[torch.randint(len(lasts), (count,))]
        ends, first = lessons.percepts(picks), lessons.percepts(lessons.first[picks]).parts
        pairs = Percepts(ends.parts[own], first[own], ends.states[own], ends.tokens[said])
        scores = model(pairs)
        return {
            "caption": functional.cross_entropy(scores.view(RIVALS, count).T, 0 * picks),
            "hindsight": lessons.hindsight_loss(model.grounding(ends), picks),
        }

    plan = Plan("Captions", deadline - time.monotonic(), updates or UPDATES, 4e-3, 0.1)
    return fit(model, [objective], plan)
