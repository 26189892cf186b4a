"""Rollouts as captioned MP4 or GIF videos."""

import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from worldsim.audit.gif import write_gif
from worldsim.audit.storyboard import (
    Clip,
    Storyboard,
)
from worldsim.storage.atomic import atomic_file

MEDIA_TYPES = {".mp4": "video/mp4", ".gif": "image/gif"}


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in MEDIA_TYPES:
        raise ValueError(f"{path} is not a video's name. End it with .mp4 or .gif.")


def write_video(path: Path, clips: Sequence[Clip], fps: float) -> None:
    """Play the clips one after another, pausing at the end of each. The suffix sets the format."""
    check_video_path(path)
    if not clips or not all(clip.panels for clip in clips):
        raise ValueError("A video needs at least one clip, and each clip at least one panel.")
    if not 0 < fps < math.inf:
        raise ValueError(f"A video's frame rate must be a positive number, not {fps}.")
    write = _write_mp4 if path.suffix.lower() == ".mp4" else write_gif
    with atomic_file(path) as staged:
        write(staged, clips, fps)


def _write_mp4(path: Path, clips: Sequence[Clip], fps: float) -> None:
    storyboard = Storyboard(clips)
    # Absolute, or FFmpeg takes whatever comes before a colon for a protocol.
    with av.open(str(path.absolute()), "w", "mp4", {"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", Fraction(float(fps)).limit_denominator(1001))
        codec = stream.codec_context
        codec.width, codec.height = storyboard.size
        codec.pix_fmt = "yuv420p"
        codec.options = {
            "crf": "20",
            "preset": "veryfast",
            # Left untagged, browsers guess the colour space and shift the colours.
            "x264-params": "colormatrix=smpte170m:colorprim=bt709:transfer=iec61966-2-1",
        }
        for image in storyboard.images(fps):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")))
        container.mux(stream.encode())
