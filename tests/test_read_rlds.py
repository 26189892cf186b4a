import json
import zlib

import numpy as np
import pytest
from tensorboard.summary.writer.record_writer import RecordWriter

from test_read_support import REAL, assert_paired, encoded, needs_real, rows
from worldsim.data.formats import open_dataset


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def feature(values):
    if isinstance(values, list):
        return field(1, b"".join(field(1, value) for value in values))
    if values.dtype.kind == "f":
        return field(2, field(1, values.astype("<f4").tobytes()))
    return field(3, field(1, b"".join(varint(int(value)) for value in values.flat)))


def example(first, count):
    steps = {
        "action/a_move": rows(first, count),
        "action/grip": np.full(count, -300),
        "action/terminate_episode": np.ones((count, 3), int),
        "observation/image": [encoded(first + step) for step in range(count)],
        "observation/state": [zlib.compress(row.tobytes()) for row in rows(first, count)],
        "observation/natural_language_instruction": ["öffne".encode()] * count,
        "is_first": np.arange(count) == 0,
        "reward": (np.arange(count) == count - 1) * 1.0,
    }
    named = {f"steps/{key}": value for key, value in steps.items()}
    named["episode_metadata/success"] = np.array([first > 0])
    pairs = (field(1, field(1, k.encode()) + field(2, feature(v))) for k, v in named.items())
    return field(1, b"".join(pairs))


def tensor(dtype, *shape, encoding="none"):
    described = {"shape": {"dimensions": list(map(str, shape))}, "dtype": dtype}
    return {"tensor": described | {"encoding": encoding}, "description": "7 joint velocities"}


def group(**members):
    return {"featuresDict": {"features": members}}


@pytest.fixture
def root(tmp_path):
    steps = group(
        action=group(
            terminate_episode=tensor("int32", 3), grip=tensor("int64"), a_move=tensor("float32", 2)
        ),
        observation=group(
            image={"image": {}},
            state=tensor("float64", 2, encoding="zlib"),
            natural_language_instruction=tensor("string"),
        ),
        is_first=tensor("bool"),
        reward=tensor("float32"),
    )
    features = group(
        steps={"sequence": {"feature": steps}}, episode_metadata=group(success=tensor("bool"))
    )
    info = {"name": "arm", "splits": [{"name": "train", "shardLengths": ["2", "1"]}]}
    (folder := tmp_path / "arm/1.0.0").mkdir(parents=True)
    (folder / "features.json").write_text(json.dumps(features))
    (folder / "dataset_info.json").write_text(json.dumps(info))
    for shard, episodes in enumerate([[(0, 3), (10, 4)], [(20, 5)]]):
        with (folder / f"arm-train.tfrecord-0000{shard}-of-00002").open("wb") as file:
            for episode in episodes:
                RecordWriter(file).write(example(*episode))
    return tmp_path


def damage(root, change):
    (shard,) = root.rglob("*00000-of*")
    shard.write_bytes(change(shard.read_bytes()))


def test_actions_follow_their_frames_and_shapes_beat_descriptions(root):
    dataset = open_dataset(root)
    assert dataset.lengths == [3, 4, 5]
    assert_paired(episode := dataset.episode(1), 10, 4)
    assert episode.actions[0].tolist() == [10, 0.5, -300]
    assert (episode.instruction, episode.states.shape) == ("öffne", (4, 2))
    assert (dataset.skim(0).success, episode.success) == (False, True)
    assert episode.rewards.tolist() == [0, 0, 1]


def test_cut_and_absent_shards_count_as_missing(root):
    damage(root, lambda good: good[:-100])
    assert_paired(open_dataset(root).episode(1), 20, 5)
    next(root.rglob("*00001-of*")).unlink()
    assert open_dataset(root).missing == ["1", "2"]
    damage(root, lambda good: b"")
    with pytest.raises(ValueError, match="metadata but no data"):
        open_dataset(root)


def test_a_changed_action_fails_its_checksum(root):
    damage(root, lambda good: good.replace(np.float32(11).tobytes(), np.float32(99).tobytes()))
    with pytest.raises(ValueError, match=r"00000-of-00002.*checksum"):
        open_dataset(root).skim(1)


@needs_real
def test_bridge_is_read_without_its_filler_camera():
    dataset = open_dataset(REAL / "rlds_bridge")
    assert (dataset.lengths, dataset.info.action_dim, dataset.info.state_dim) == ([10] * 25, 7, 7)
    assert dataset.info.cameras == {f"image_{number}": (64, 64) for number in range(3)}
    episode = dataset.episode(4)
    assert episode.instruction == "put carrot on plate"
    # Bridge's motion is the change in pose that follows, which no other shift would show.
    moves = [dataset.skim(index) for index in range(25)]
    acted = np.concatenate([move.actions[:, :3] for move in moves]).ravel()
    moved = np.concatenate([np.diff(move.states[:, :3], axis=0) for move in moves]).ravel()
    same, *shifted = (np.corrcoef(np.roll(acted, k), moved)[0, 1] for k in (0, -3, 3))
    assert same > max(shifted)
