"""Whether a step's `uncertainty` picks out the predictions that go most wrong."""

from dataclasses import dataclass

import numpy as np

from worldsim.audit.metrics import squared_errors
from worldsim.audit.replayer import Replayer
from worldsim.data.corpus import Corpus
from worldsim.data.view import join_canvas, split_canvas
from worldsim.estimates import auroc
from worldsim.model.replay import spread_windows
from worldsim.model.sampler import Sampling

STEPS, BATCH = 1024, 32
WORST_SHARE = 0.1


@dataclass(frozen=True)
class Detection:
    """AUROCs, which are None where no prediction is worse than the rest."""

    steps: int
    auroc: float | None
    auroc_pixel_change: float | None  # The rival: how much the prediction changes the picture.


def measure_detection(
    replayer: Replayer, corpus: Corpus, sampling: Sampling, steps: int = STEPS
) -> Detection:
    batches, cameras = [], corpus.view.cameras
    for rows in spread_windows(corpus.tracks, 1, steps).split(BATCH):
        guess, uncertainty = replayer.next_step(rows, sampling)
        guess = join_canvas(split_canvas(guess, cameras), cameras)  # No one sees the margins.
        last, true = (replayer.recorded(rows + ahead).canvases for ahead in (0, 1))
        error, change = squared_errors(guess, true), squared_errors(guess, last)
        batches.append(np.stack([error, uncertainty.astype(np.float64), change]))
    errors, uncertainties, changes = np.concatenate(batches, 1)
    worst = errors > np.quantile(errors, 1 - WORST_SHARE)
    return Detection(len(errors), auroc(uncertainties, worst), auroc(changes, worst))
