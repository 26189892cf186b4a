"""Frames that show their own number, with which the readers' tests prove their pairing."""

import io
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

REAL = Path(__file__).parents[2] / "shared/data"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"

needs_real = pytest.mark.skipif(not REAL.is_dir(), reason="needs recordings in ../shared/data")


def numbered(number, shape=(64, 96)):
    """Eight stripes that spell a number in binary, red for one, which survives lossy codecs."""
    frame = np.zeros((*shape, 3), np.uint8)
    frame[..., 0] = 255 * np.repeat(np.unpackbits(np.uint8(number)), shape[1] // 8)
    return frame


def numbers_on(frames):
    stripes = frames[..., 0].mean(axis=1).reshape(len(frames), 8, -1).mean(axis=2)
    return np.packbits(stripes > 128, axis=1)[:, 0].tolist()


def film(first, count):
    return np.stack([numbered(number) for number in range(first, first + count)])


def rows(first, count):
    """Actions or states that open with their number."""
    return np.stack([np.arange(first, first + count), np.full(count, 0.5)], axis=1)


def encoded(number, kind="jpeg"):
    Image.fromarray(numbered(number)).save(content := io.BytesIO(), kind)
    return content.getvalue()


def write_video(path, numbers, codec="libx264", shape=(64, 96), rate=10, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, rate, options, height=shape[0], width=shape[1])
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(numbered(number, shape), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_npz(path, first, count, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **{"images": film(first, count), "actions": rows(first, count)} | arrays)
    return path


def assert_paired(episode, first, count):
    """Action n leaves frame n, and state n is seen with it."""
    numbers = list(range(first, first + count))
    assert numbers_on(next(iter(episode.frames.values()))) == numbers
    assert episode.actions[:, 0].tolist() == numbers[:-1]
    assert episode.states is None or episode.states[:, 0].tolist() == numbers
