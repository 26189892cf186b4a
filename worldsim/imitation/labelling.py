"""Videos as episodes with actions (after Baker et al. 2022)."""

from collections.abc import Iterator
from dataclasses import asdict

from worldsim.data.corpus import Corpus
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.store import FORMAT
from worldsim.data.view import View, split_canvas
from worldsim.imitation.inverse import InverseDynamics


def labelled(model: InverseDynamics, videos: Corpus) -> Iterator[Episode]:
    """At the model's size and rate. A video of one frame shows no action, and is left out."""
    for track in videos.tracks:
        # At a lower rate each phase of a video is a track, and the first is enough.
        if track.phase or len(track.rows) < 2:
            continue
        rows = slice(track.rows.start, track.rows.stop)
        canvases, states = videos.frames[rows], videos.states[rows]
        yield Episode(
            split_canvas(canvases, model.view.cameras),
            model.label(canvases, states[:, : model.view.state_dim]),
            states if states.size else None,
            track.instruction,
            track.success,
            (track.goal_row or 0) - rows.start if track.success else None,
        )


def dataset_info(view: View) -> DatasetInfo:
    shared = ("cameras", "fps", "state_dim", "action_low", "action_high")
    fields = {name: asdict(view)[name] for name in shared}
    return DatasetInfo(FORMAT, action_dim=len(view.action_low), **fields)
