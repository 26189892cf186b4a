"""Read video files with PyAV, which unlike OpenCV's wheels decodes AV1."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from worldsim.data.files import reading_download
from worldsim_client.backend import Pixels

# FFmpeg goes by content, and would follow a playlist named .mp4 to other files.
_PLAIN_VIDEO = {"format_whitelist": "mov,matroska,avi"}


def decode_video(path: Path) -> Iterator[Pixels]:
    """Every frame in order, one at a time. Timestamps play no part."""
    with _opened(path) as container:
        for frame in container.decode(video=0):
            yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)


def count_frames(path: Path) -> int:
    """Without decoding. Packets are counted, because a cut file keeps its header's count."""
    with _opened(path) as container:
        return sum(packet.size > 0 and not packet.is_discard for packet in container.demux(video=0))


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
