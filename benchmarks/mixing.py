"""Whether video without actions helps a world that has few episodes with them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import kept
from benchmarks.commands import audit_gains
from benchmarks.table import Table
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.formats import open_dataset
from worldsim.data.store import StoreWriter
from worldsim.data.view import scaled_cameras
from worldsim.model.train import TrainOptions

HORIZONS = (1, 5, 10, 20)


def tabletop_table(
    device: str,
    work: Path,
    updates: int = 6000,
    labelled: int = 10,
    video: int = 500,
    judged: int = 64,
    seed: int = 0,
) -> Table:
    """The sizes are in episodes. `seed` is training's."""
    return _compare(
        "the tabletop",
        work,
        kept.play(work, seed=2, episodes=labelled),
        kept.play(work, seed=3, episodes=video, actions=False),
        kept.play(work, seed=kept.UNSEEN_SEED, episodes=judged),
        TrainOptions(updates=updates, device=device, seed=seed),
    )


def dataset_table(
    data: Path,
    device: str,
    work: Path,
    updates: int = 1500,
    labelled: int = 4,
    size: int | None = None,
    fps: float | None = None,
    video_states: bool = True,
    seed: int = 0,
) -> Table:
    """A tenth of the episodes judge, `labelled` keep their actions, and the rest are the video.

    As with `collect --no-actions`, the video keeps its robot state, unless `video_states` is off.
    """
    data, dataset = data.resolve(), open_dataset(data)
    judged = max(2, len(dataset) // 10)
    if not dataset.info.action_dim or len(dataset) <= judged + labelled:
        raise ValueError(f"{data} needs more than {judged + labelled} episodes, with actions.")
    order = np.random.default_rng(0).permutation(len(dataset)).tolist()
    full = replace(dataset.info, cameras=scaled_cameras(dataset.info.cameras, size))
    bare = replace(full, action_dim=0, action_low=None, action_high=None)
    bare = bare if video_states else replace(bare, state_dim=0)

    def subset(indices: list[int], info: DatasetInfo) -> Path:
        def fill(out: Path) -> None:
            with StoreWriter(out, info) as writer:
                for index in indices:
                    episode = dataset.episode(index, info.cameras)
                    actions = episode.actions if info.action_dim else None
                    states = episode.states if info.state_dim else None
                    writer.add(Episode(episode.frames, actions, states))

        return kept.kept(kept.named(work, f"{data.name}-part", data, indices, info), fill)

    return _compare(
        data.name,
        work,
        subset(order[judged : judged + labelled], full),
        subset(order[judged + labelled :], bare),
        subset(order[:judged], full),
        TrainOptions(updates=updates, size=size, fps=fps, device=device, seed=seed),
    )


def _compare(
    name: str, work: Path, labelled: Path, video: Path, judged: Path, options: TrainOptions
) -> Table:
    few, many, unseen = (len(open_dataset(path)) for path in (labelled, video, judged))
    mixes = {f"{few} with actions": [labelled], f"The same, and {many} without": [labelled, video]}
    rows = []
    for label, data in mixes.items():
        gains = audit_gains(
            kept.trained(work, "mixing", data, options), judged, str(options.device)
        )
        steps = [step for step in HORIZONS if step in gains]
        cells = (f"{gains[n]['copy']:+.1f} / {gains[n]['shuffled_actions']:+.1f}" for n in steps)
        rows.append([label, *cells])
    note = (
        f"dB over copying / over shuffled actions, on {unseen} unseen episodes, after "
        f"{options.updates:,} updates each. Training holds out a tenth of each set, and at least "
        "two episodes of four, so it learns from fewer than are listed."
    )
    return Table(f"Adding video to {name}", ["Episodes", *(f"At {n}" for n in steps)], rows, note)
