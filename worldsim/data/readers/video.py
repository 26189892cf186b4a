"""Read video files with PyAV, which unlike OpenCV's wheels decodes AV1."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from worldsim.data.files import reading_download
from worldsim.data.readers.source import Footage
from worldsim_client.backend import Pixels

# FFmpeg goes by content, and would follow a playlist named .mp4 to other files.
_PLAIN_VIDEO = {"format_whitelist": "mov,matroska,avi"}


@dataclass(frozen=True)
class Video:
    """Where a file's frames are, found without decoding any."""

    path: Path
    fps: float
    ticks: NDArray[np.int64]  # When each frame shows, in order.
    seconds: NDArray[np.float64]  # The same, counted from the first frame.
    keyframes: Sequence[tuple[int, int]]  # When each shows, and when it is decoded.

    def __len__(self) -> int:
        return len(self.ticks)

    def nearest(self, seconds: float) -> int:
        """The frame that shows at this time, or `len(self)` after the last."""
        return int(np.searchsorted(self.seconds, seconds - 0.5 / self.fps))

    def whole(self) -> Footage:
        """Every frame in order. Timestamps play no part."""
        return Footage(self.path, len(self), self._all())

    def part(self, frames: Sequence[int]) -> Footage:
        """These frames, whose numbers must not decrease."""
        return Footage(self.path, len(frames), self._some(frames))

    def _all(self) -> Iterator[Pixels]:
        with _opened(self.path) as container:
            yield from map(_pixels, container.decode(video=0))

    def _some(self, frames: Sequence[int]) -> Iterator[Pixels]:
        with _opened(self.path) as container:
            earlier = [at for shown, at in self.keyframes if shown <= self.ticks[frames[0]]]
            if len(earlier) > 1:
                container.seek(earlier[-1], stream=container.streams.video[0])
            decoded, frame = container.decode(video=0), None
            for number in frames:
                while frame is None or frame.pts != self.ticks[number]:
                    if (frame := next(decoded, None)) is None:
                        raise ValueError(f"its frame {number} does not decode")
                yield _pixels(frame)


def index_video(path: Path) -> Video:
    """Packets are counted, because a cut file keeps its header's count."""
    ticks, keyframes = [], []
    with _opened(path) as container:
        stream = container.streams.video[0]
        for packet in container.demux(stream):
            shown = (packet.dts or 0) if packet.pts is None else packet.pts
            if packet.is_keyframe:
                keyframes.append((shown, shown if packet.dts is None else packet.dts))
            if packet.size and not packet.is_discard:
                ticks.append(shown)
        rate = stream.average_rate or stream.guessed_rate
        if not (ticks and rate and stream.time_base):
            raise ValueError("it is cut short, and holds no frames")
        ordered = np.sort(np.array(ticks, np.int64))
        seconds = (ordered - ordered[0]) * float(stream.time_base)
    return Video(path, float(rate), ordered, seconds, keyframes)


def _pixels(frame: av.VideoFrame) -> Pixels:
    picture = np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
    return np.rot90(picture, round(frame.rotation / 90))  # Phones store upright clips sideways.


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    with reading_download(path):
        try:
            with av.open(path.absolute(), "r", container_options=_PLAIN_VIDEO) as container:
                if not container.streams.video:
                    raise ValueError("it holds no video")
                yield container
        except av.FFmpegError as error:
            cause = f"it is cut short, damaged or not a video ({error.strerror})"
            raise ValueError(cause) from error
