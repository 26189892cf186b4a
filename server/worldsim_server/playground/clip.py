"""A branch as a video."""

import tempfile
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from worldsim.audit.clips import side_by_side
from worldsim.audit.storyboard import Clip, Panel
from worldsim.audit.video import write_video
from worldsim.data.observations import read_cameras
from worldsim_client.backend import Pixels
from worldsim_server.playground.timeline import Moment


def imagined_frame(moment: Moment, cameras: Iterable[str]) -> Pixels:
    """The cameras side by side in the world's order, which is not always an observation's."""
    found = read_cameras(moment.imagined.observation)
    return side_by_side({name: found[name] for name in cameras} if len(found) > 1 else found)


def mp4(moments: Iterable[Moment], cameras: Sequence[str], fps: float) -> bytes:
    """Each task plays under its own instruction."""
    tasks = groupby(moments, lambda moment: moment.task)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "clip.mp4"
        write_video(path, [_clip(list(stretch), cameras) for _, stretch in tasks], fps)
        return path.read_bytes()


def _clip(moments: Sequence[Moment], cameras: Sequence[str]) -> Clip:
    imagined = [moment.imagined for moment in moments]
    frames = np.stack([imagined_frame(moment, cameras) for moment in moments])
    rewards = [each.reward for each in imagined[1:]]
    panels = [Panel("imagined", frames, rewards, _first(each.success for each in imagined))]
    real = [moment.real for moment in moments if moment.real]
    if len(real) == len(moments):  # The true env cannot follow words.
        solved = None if moments[0].task.typed else _first(each.success for each in real)
        panels.append(Panel("true", np.stack([each.frame for each in real]), None, solved))
    return Clip(imagined[0].instruction, panels)


def _first(flags: Iterable[bool]) -> int | None:
    return next((index for index, flag in enumerate(flags) if flag), None)
