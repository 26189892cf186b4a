"""The video files of an exported dataset."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from worldsim_client.backend import Pixels

# Colour at full resolution: halving it smears small frames, and rules out odd sizes.
PIXEL_FORMAT = "yuv444p"
# A key frame in every two, as LeRobot itself writes, because its loader seeks for each sample.
_OPTIONS = {"crf": "14", "g": "2", "bf": "0", "preset": "veryfast"}


class VideoFile:
    """Frame k of all that are added is shown at k / fps."""

    def __init__(self, path: Path, shape: tuple[int, int], fps: float) -> None:
        self.bytes = 0
        # Absolute, or FFmpeg takes whatever comes before a colon for a protocol.
        self._container = av.open(str(path.absolute()), "w", "mp4")
        rate = Fraction(fps).limit_denominator(10_000)
        self._stream = self._container.add_stream("libx264", rate, _OPTIONS)
        codec = self._stream.codec_context
        codec.height, codec.width = shape
        codec.pix_fmt = PIXEL_FORMAT

    def add(self, frames: Pixels) -> None:
        for frame in frames:
            packets = self._stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24"))
            self.bytes += sum(packet.size for packet in packets)
            self._container.mux(packets)

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode())


def video_feature(shape: tuple[int, int], fps: float) -> dict[str, Any]:
    """How info.json describes a camera."""
    facts: dict[str, Any] = {"height": shape[0], "width": shape[1], "channels": 3, "fps": fps}
    facts |= {"codec": "h264", "pix_fmt": PIXEL_FORMAT}
    return {
        "dtype": "video",
        "shape": [*shape, 3],
        "names": ["height", "width", "channels"],
        "info": {f"video.{name}": value for name, value in facts.items()}
        | {"video.is_depth_map": False, "has_audio": False},
    }
