"""The methods of `worldsim reward` that learn from video alone."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import torch

from worldsim.cli.labelled import choose_senses, deadline
from worldsim.data.view import View
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.model.starts import Starts
from worldsim.rewards.state_to_go import StateToGo, learn_state_to_go
from worldsim.rewards.time_contrastive import TimeContrastive, learn_time_contrastive
from worldsim.rewards.watching import load_videos

METHODS = (StateToGo.method, TimeContrastive.method)


def fit_video_reward(args: Namespace, view: View | None, out: Path, world: Path | None) -> int:
    """Train and save it. Gives the updates."""
    corpus = load_videos(args.data, view, args.size, args.fps).labelled()
    if args.method == StateToGo.method:
        stg = StateToGo(corpus.view, choose_senses(args, corpus))
        progress = learn_state_to_go(
            stg, corpus, deadline(args), args.updates, lambda _: stg.save(out)
        )
        stg.save(out)
        # A world's episodes should begin with tasks that the reward knows, if it can begin there.
        if world and view and view.state_dim in (0, corpus.view.state_dim):
            Starts.of(replace(corpus, view=view), corpus.tracks).save(world)
        return progress.updates

    shown = load_videos([args.show], corpus.view) if args.show else corpus
    track = next((t for t in shown.tracks if t.goal_row not in (None, t.rows.start)), None)
    if not (track and track.goal_row):
        raise ValueError("No episode here shows the task done. Name one that does, with --show.")
    frames = torch.from_numpy(shown.frames[track.rows.start : track.goal_row + 1].copy())
    senses = Senses(args.vision or choose_vision(corpus, by_goal=True), shown=True)
    tcn = TimeContrastive(corpus.view, senses, len(frames), corpus.view.state_dim)
    progress = learn_time_contrastive(
        tcn, corpus, frames, deadline(args), args.updates, lambda _: tcn.save(out)
    )
    tcn.save(out)
    return progress.updates
