"""Teaching a world words, by its own error in predicting video. Its weights stay as they are."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from worldsim.data.corpus import Corpus
from worldsim.grounding.lessons import Lessons, learn_to_see
from worldsim.grounding.stored import Senses
from worldsim.model.context import Context, stacked
from worldsim.model.dynamics import Dynamics
from worldsim.model.latents import encoded
from worldsim.model.layers import to_picture
from worldsim.model.losses import root
from worldsim.model.sampler import WorldSampler
from worldsim.model.things.sightings import Sightings
from worldsim.model.transitions import Recordings, changed_cells, difference
from worldsim.model.world import WORDS_FOLDER, World
from worldsim.training.loop import Checkpoint, Losses, Plan, Progress, fit
from worldsim.words.network import Words

THINGS_BATCH, FRAMES_BATCH = 256, 12
PASSES, UPDATES = 135, (500, 12_000)  # Over the frames, within these bounds.
NEAR_END = 3  # Frames. Where a clip ends is learned from those by it.
RESTRAINT = 1e-3  # Far from any conditioning that it knows, the world model draws nonsense.
EXAMPLES = 512

Scorer = Callable[[Tensor, Context, Tensor], Losses]  # Of transitions, their pasts and controls.


def fit_words(
    world: Path, corpus: Corpus, senses: Senses, deadline: float, updates: int | None = None
) -> int:
    """Train and save a world's words."""
    sampler, out = World.load(world).sampler, world / WORDS_FOLDER
    words = Words(corpus.view, senses, sampler.dynamics.controls)
    progress = teach(words, sampler, corpus, deadline, updates, lambda _: words.save(out))
    words.save(out)
    return progress.updates


def teach(
    words: Words,
    sampler: WorldSampler,
    corpus: Corpus,
    deadline: float,
    updates: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Train `words` in place, until `deadline` on the monotonic clock at the latest."""
    tracks, model = corpus.worded(), sampler.dynamics.cpu().eval().requires_grad_(False)
    learn_to_see(words.grounding, corpus, (deadline - time.monotonic()) / 3)
    lessons = Lessons(words.grounding, corpus, tracks)
    examples = list(dict.fromkeys(track.instruction for track in tracks))[:EXAMPLES]
    episodes, longest = len({t.fingerprint for t in tracks}), int(lessons.steps_left.max())
    words.history.append({"episodes": episodes, "longest": longest, "examples": examples})

    seen = encoded(corpus, sampler.vae.cpu()) if sampler.vae else corpus
    data = Recordings(seen, torch.device("cpu"), tagged=False)
    acted = (lessons.steps_left > 0).nonzero()[:, 0]
    endings = (lessons.steps_left <= NEAR_END).nonzero()[:, 0]
    rows, batch = lessons.rows[acted], FRAMES_BATCH
    score: Scorer = partial(_frame_losses, model, data, rows)
    if things := model.survey.things:  # They do nearly all the work, and no frame need be drawn.
        sightings = Sightings(model, things, data, rows, (deadline - time.monotonic()) / 60)
        acted, batch = acted[sightings.kept], THINGS_BATCH
        score = partial(_thing_losses, model, data, sightings)

    def objective() -> Losses:
        numbers = torch.randint(len(acted), (batch,))
        picks = torch.cat([acted[numbers], endings[torch.randint(len(endings), (batch // 2,))]])
        situation = words.grounding(lessons.percepts(picks, jitter=0.003))
        steer, over = words(situation)
        context = data.training_context(lessons.rows[picks[:batch]], frames=not things)
        context = context.without_actions()
        ended = (lessons.steps_left[picks] == 0).float()
        return {
            **score(numbers, context, model.steered(context, steer[:batch])),
            "restraint": RESTRAINT * steer.square().sum(1).mean(),
            "ending": 0.3 * functional.binary_cross_entropy_with_logits(over, ended),
            "hindsight": 0.1 * lessons.hindsight_loss(situation, picks),
        }

    updates = updates or int(np.clip(PASSES * len(acted) // batch, *UPDATES))
    plan = Plan("Words", deadline - time.monotonic(), updates, 2.5e-3, 0.1)
    return fit(words, [objective], plan, checkpoint)


def _thing_losses(
    model: Dynamics,
    data: Recordings,
    sightings: Sightings,
    numbers: Tensor,
    context: Context,
    control: Tensor,
) -> Losses:
    state = model.state_error(data.steps(sightings.rows[numbers]), control, 0)
    return {"move": sightings.error(numbers, control), "state": state}


def _frame_losses(
    model: Dynamics,
    data: Recordings,
    rows: Tensor,
    numbers: Tensor,
    context: Context,
    control: Tensor,
) -> Losses:
    history, following = to_picture(stacked(context.frames)), data.frames[rows[numbers] + 1]
    logits, _, state_step = model.survey(history[:, -2 * following.shape[3] :], control)
    target, level = to_picture(following), torch.ones(len(numbers), 1)
    place = model.place.permute(2, 0, 1).expand(len(numbers), -1, -1, -1)
    frame, _, _ = model.denoiser(history, place, control, torch.zeros_like(target), level)
    changed = changed_cells(difference(following, context.frames[:, -1])).float()
    return {
        "frame": 10 * root(frame - target),
        "scout": functional.binary_cross_entropy_with_logits(logits, changed),
        "state": model.state_error(data.steps(rows[numbers]), control, state_step),
    }
