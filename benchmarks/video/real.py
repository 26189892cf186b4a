"""Whether the rewards prefer real robots' held-out episodes played forwards."""

import math
from argparse import Namespace
from dataclasses import replace

import numpy as np
import torch

from benchmarks.table import Table
from worldsim.data.corpus import Corpus, Track, load_corpus
from worldsim.grounding.lessons import choose_vision
from worldsim.grounding.stored import Senses
from worldsim.rewards.state_to_go import StateToGo, learn_state_to_go
from worldsim.rewards.time_contrastive import TimeContrastive, learn_time_contrastive
from worldsim.rewards.watching import total_reward

UPDATES, SHUFFLES, FPS = 400, 5, 5


def table(args: Namespace) -> Table:
    rows = []
    for path in args.data:
        torch.manual_seed(args.seed)
        corpus = load_corpus([path], size=64, fps=FPS)
        seen, held_out = corpus.split()
        taught, senses = replace(corpus, tracks=seen), Senses(choose_vision(corpus, by_goal=True))
        shown, held_out = _frames(corpus, seen[0]), [t for t in held_out if not t.phase]
        stg = StateToGo(corpus.view, senses)
        tcn = TimeContrastive(corpus.view, senses, len(shown), corpus.view.state_dim)
        learn_state_to_go(stg, taught, math.inf, UPDATES)
        learn_time_contrastive(tcn, taught, shown, math.inf, UPDATES)
        for reward in (stg, tcn):
            reversals, shuffles = [], []
            for track in held_out:
                frames = _frames(corpus, track)
                shuffled = (frames[torch.randperm(len(frames))] for _ in range(SHUFFLES))
                forwards, backwards, *others = (
                    total_reward(reward, video, track.instruction)
                    for video in (frames, frames.flip(0), *shuffled)
                )
                reversals.append(forwards > backwards)
                shuffles += [forwards > other for other in others]
            wins = [f"{sum(each)} of {len(each)}" for each in (reversals, shuffles)]
            rows.append([path.name, reward.method, *wins, ""])
        if corpus.view.state_dim:
            true = np.concatenate([corpus.states[t.rows.start : t.rows.stop] for t in held_out])
            found = torch.cat([tcn.mimic(_frames(corpus, track)) for track in held_out]).numpy()
            rows[-1][-1] = f"{1 - np.square(found - true).mean(0).sum() / true.var(0).sum():.2f}"
    header = ["Data", "Reward", "Above reversed", "Above shuffled", "R² of the mimicked state"]
    return Table("Real video", header, rows)


def _frames(corpus: Corpus, track: Track) -> torch.Tensor:
    return torch.tensor(corpus.frames[track.rows.start : track.rows.stop])
