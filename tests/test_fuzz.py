"""Our own parsers and codecs give a result or a `ValueError`, in bounded time and memory.

WORLDSIM_FUZZ sets how many mutations each one gets.
"""

import hashlib
import io
import os
import random
import time
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from fake_engine import ROBOT, CountingEngine
from worldsim.data.action_table import read_action_table
from worldsim.data.files import reading_download
from worldsim.data.formats import open_dataset
from worldsim.data.readers import tfrecord
from worldsim.data.readers.settings import read_settings
from worldsim.data.success import read_flags
from worldsim.openpi import wire as openpi
from worldsim.openpi.address import PolicyAddress
from worldsim.simulator.snapshots import Snapshot
from worldsim_client import wire
from worldsim_server.playground.pictures import fitted_picture

MUTATIONS = int(os.environ.get("WORLDSIM_FUZZ", 150))
MOST_CPU_SECONDS, MOST_BYTES = (
    10,
    300e6,
)  # A linear parser stays far below, and a quadratic one not.
TOKENS = [
    *(bytes([c]) for c in b',;\t|"\n\r #.-0[{\0\xff\x80'),
    b"nan",
    b"1e999",
    b"9" * 30,
    b"\xff" * 9,
]
ENGINE = CountingEngine(ROBOT)
FRAME = np.arange(8 * 8 * 3, dtype=np.uint8).reshape(8, 8, 3)
CLIP = np.stack([FRAME] * 6)


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 1, 1, 4, 20])
        part = [b"", rng.choice(TOKENS), rng.randbytes(stop - start), data[start:stop] * 50]
        data = data[:start] + rng.choice(part) + data[stop:] * (rng.random() < 0.95)
    return data


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def archive():
    arrays = {"image": CLIP, "action": np.ones((6, 2)), "episode_ends": [2, 6], "fps": 5}
    return saved(lambda file: np.savez(file, **arrays))


def example():
    def feature(name, kind, content):
        value = wire.field(2, *wire.field(kind, *wire.field(1, content)))
        return wire.field(1, *wire.field(1, name), *value)

    parts = (
        feature(b"text", 1, b"go"),
        feature(b"x", 2, bytes(8)),
        feature(b"n", 3, b"\x01\xff\x01"),
    )
    return b"".join(wire.field(1, *(chunk for part in parts for chunk in part)))


def read_example(path):
    with reading_download(path):
        return [
            tfrecord.values(v) for v in tfrecord.features(memoryview(path.read_bytes())).values()
        ]


def read_whole(path):
    dataset = open_dataset(path, warn=False)
    return [dataset.episode(index) for index in range(len(dataset))]


def read_snapshot(path):
    body = path.read_bytes()  # Anyone can seal what they have altered.
    return Snapshot.unsealed(body + hashlib.sha256(body).digest(), ENGINE)


def read_address(path):
    address = PolicyAddress.parse(path.read_text(errors="replace"))
    return address.message({"pixels": FRAME, "agent_pos": np.zeros(9), "instruction": "go"})


PARSERS = {  # By a file's name: good content, and what reads it.
    "actions.csv": (b"Run 1\ntime;x;y;note\n0;0,5;-1;ok\n1;0,25;2;\n", read_action_table),
    "actions.txt": (b"# t a b\n0 1.5 2\n1 3 4.5\n", read_action_table),
    "actions.npy": (saved(lambda file: np.save(file, np.ones((3, 2)))), read_action_table),
    "success.csv": (
        b'episode,success\n0,yes\n"ep 1",no\n2.0,1\n',
        lambda path: read_flags(path, ["0", "1", "2"]),
    ),
    "worldsim.toml": (b"fps = 30\nswap_red_blue = true\n", read_settings),
    "episodes.npz": (archive(), read_whole),
    "example": (example(), read_example),
    "protobuf": (example(), lambda path: wire.split(memoryview(path.read_bytes()), 1)),
    "snapshot": (
        Snapshot("go", 3, False, bytes(ENGINE.state_bytes)).sealed(ENGINE)[:-32],
        read_snapshot,
    ),
    "openpi": (
        openpi.pack({"image": FRAME[:2], "prompt": "go", "state": np.zeros(2)}),
        lambda path: openpi.unpack(path.read_bytes()),
    ),
    "address": (b"ws://localhost:1?horizon=5&agent_pos[:7]=a:b&pixels=a:c", read_address),
    "goal.png": (
        saved(lambda file: Image.fromarray(FRAME).save(file, "png")),
        lambda path: fitted_picture(path.read_bytes(), FRAME),
    ),
}


def is_accepted(read, path, content):
    path.write_bytes(content)
    started = time.process_time()
    try:
        read(path)
    except ValueError as error:
        assert str(error)
        return False
    finally:
        assert time.process_time() - started < MOST_CPU_SECONDS
    return True


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PARSERS)
def test_mutations(name, tmp_path):
    (good, read), rng, path = PARSERS[name], random.Random(0), tmp_path / name
    assert is_accepted(read, path, good)
    tracemalloc.start()
    try:
        verdicts = {is_accepted(read, path, mutated(good, rng)) for _ in range(MUTATIONS)}
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
    assert False in verdicts


N = 100_000
STRETCHED = {
    "remarks": b"1 # " * N + b'"',
    "quotes": b'"' + b'1,""' * N,
    "digits": b"episode,success\n" + b"1" * N + b"x1,yes\n",
    "spaces": b" " * 4 * N + b"x",
    "wide over long": b"x," * (N // 4) + b"y\n" + b"1,2\n" * (N // 4),
    "titles": b"a title\n" * N + b"1,2\n",
    "nesting": b"a = " + b"[" * N,
    "slashes": b"episode,success\n" + b"/ " * (N // 2) + b",yes\n",
}


@pytest.mark.parametrize("name", ["actions.csv", "success.csv", "worldsim.toml"])
@pytest.mark.parametrize("shape", STRETCHED)
def test_long_and_lopsided_text_is_soon_judged(name, shape, tmp_path):
    accepted = is_accepted(PARSERS[name][1], tmp_path / name, STRETCHED[shape])
    assert not accepted or name == "actions.csv"  # Which may have any title.
