"""A picture of where episodes go in a reward's embedding."""

from pathlib import Path

import torch

from benchmarks.plot import Mark, line_plot
from worldsim.audit.charts import round_ticks
from worldsim.data.corpus import load_corpus
from worldsim.rewards.watching import VideoReward


def plot_embedding(reward: VideoReward, videos: Path, out: Path) -> None:
    corpus = load_corpus([videos])
    paths = [
        reward.embed_video(torch.tensor(corpus.frames[t.rows.start : t.rows.stop]), t.instruction)
        for t in corpus.tracks
    ]
    centre = torch.cat(paths).mean(0)
    axes = torch.linalg.svd(torch.cat(paths) - centre, full_matrices=False).Vh[:2]
    lines = {}
    for number, path in enumerate(paths, 1):
        points = enumerate(((path - centre) @ axes.T).tolist())
        left = len(path) - 1
        lines[f"Episode {number}"] = [
            Mark(x, y, "" if (left - step) % 5 else str(left - step)) for step, (x, y) in points
        ]
    ticks = round_ticks([mark.x for line in lines.values() for mark in line])
    across = "First principal component. Points are marked with the steps left."
    out.write_text(line_plot(lines, ticks, across, "Second"), encoding="utf-8")
