"""How well `uncertainty` detects the worst tenth of one-step predictions, and what it costs."""

import argparse
import copy
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn

from benchmarks.kept import UNSEEN_SEED
from benchmarks.table import Table
from worldsim.audit.fidelity import unseen_tracks
from worldsim.audit.replayer import Replayer
from worldsim.audit.uncertainty import measure_detection
from worldsim.cli.actors import record
from worldsim.cli.envs import TABLETOP, make_env
from worldsim.data.corpus import load_corpus
from worldsim.model.replay import spread_windows
from worldsim.model.runners import onnx_runner
from worldsim.model.transitions import Recordings
from worldsim.simulator.simulator import Simulator, load_simulator

EPISODES, STEPS = 256, 4096
TIMED_BATCH, TIMINGS = 32, 60


class _NoDoubt(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features[:, :1, :1, :1]


def cost(simulator: Simulator, replayer: Replayer, rows: Tensor) -> float:
    """The share of a step's time, with no reward, that goes when the scout's doubt is cut out."""
    without = copy.deepcopy(replayer.sampler.dynamics)
    without.survey.scout.doubt = _NoDoubt()
    runners, context = (replayer.runner, onnx_runner(without)), replayer.past(rows)
    context = context.acting(replayer.data.actions[rows])

    def seconds(which: int) -> float:
        started = time.process_time()
        replayer.sampler(context, rows, simulator.sampling, runners[which])
        return time.process_time() - started

    # In turn, so that a change in the machine's speed touches both alike.
    return median(1 - seconds(1) / seconds(0) for _ in range(TIMINGS))


def table(world: str, policy: str, work: Path) -> Table:
    simulator, rows = load_simulator(world, device="cpu"), []
    torch.set_num_threads(1)
    for driver in ("play", policy):
        data = work / f"episodes-{len(rows)}"
        record(make_env(TABLETOP, {}), driver, 0, UNSEEN_SEED, out=data, episodes=EPISODES)
        corpus = load_corpus([data], simulator.world.view)
        tracks = unseen_tracks(simulator.world, corpus)
        recordings = Recordings(corpus, torch.device("cpu"))
        replayer = Replayer(simulator.world.sampler, recordings, simulator.runner, 0)
        found = measure_detection(
            replayer, replace(corpus, tracks=tracks), simulator.sampling, STEPS
        )
        share = cost(simulator, replayer, spread_windows(tracks, 1, TIMED_BATCH))
        areas = (f"{area:.3f}" for area in (found.auroc, found.auroc_pixel_change))
        rows.append([f"`{driver}`", *areas, f"{share:z.1%}"])
    header = ["Episodes of", "AUROC of uncertainty", "Of pixel change", "Share of a step's cost"]
    note = f"{STEPS:,} steps from {EPISODES} unseen episodes each, by squared pixel error."
    return Table("Uncertainty", header, rows, note)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.uncertainty", description=__doc__)
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--policy", default="tabletop-rl")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        print(table(args.world, args.policy, Path(work)).markdown())


if __name__ == "__main__":
    main()
