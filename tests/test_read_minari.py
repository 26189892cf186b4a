import shutil

import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from test_read_support import assert_paired, film, numbers_on, rows
from worldsim.data.formats import open_dataset

PICTURE = spaces.Box(0, 255, (64, 96, 3), np.uint8)
SEEN = spaces.Dict(image=PICTURE, joints=spaces.Box(0, 255, (2,), np.uint8))
MOVE = spaces.Box(0, 200, (2,), np.float64)
LAYOUTS = ["hdf5", "arrow", "parquet"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Minari wants authors and links.


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def write(episodes, observed=SEEN, acted=MOVE, **options):
        minari.create_dataset_from_buffers(
            "lab/push-v0", episodes, observation_space=observed, action_space=acted, **options
        )
        return tmp_path / "lab/push-v0"

    return write


def episode(first, steps, **changes):
    joints = rows(first, steps + 1).astype(np.uint8)
    fields = {
        "observations": {"image": film(first, steps + 1), "joints": joints},
        "actions": rows(first, steps),
        "rewards": list(np.arange(steps) + 1.0),
        "terminations": [False] * steps,
        "truncations": [False] * steps,
        "infos": {"is_success": np.arange(steps + 1) >= 2},
    }
    return EpisodeBuffer(**fields | changes)


@pytest.mark.parametrize("jpeg", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_raw_and_jpeg_give_the_same_numbered_episodes(write, layout, jpeg):
    episodes = [episode(10 * number, 3) for number in range(11)]
    dataset = open_dataset(write(episodes, data_format=layout, jpeg_encoding=jpeg))
    assert (dataset.info.cameras, dataset.info.state_dim) == ({"image": (64, 96)}, 2)
    assert (dataset.info.action_low, dataset.info.action_high) == ((0, 0), (200, 200))
    assert_paired(dataset.episode(2), 20, 4)
    assert_paired(last := dataset.episode(10), 100, 4)
    assert (last.rewards.tolist(), last.success, last.success_step) == ([1, 2, 3], True, 2)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_discrete_parts_of_an_action_are_one_hot(write, layout):
    acted = spaces.Tuple([spaces.Discrete(3, start=1), MOVE])
    # Equal pictures make equally long JPEGs, which HDF5 stores as a plain matrix.
    still = episode(0, 2, observations=film(9, 1).repeat(3, 0), actions=([3, 1], rows(5, 2)))
    read = open_dataset(write([still], PICTURE, acted, data_format=layout) / "data").episode(0)
    assert read.actions.tolist() == [[0, 0, 1, 5, 0.5], [1, 0, 0, 6, 0.5]]
    assert numbers_on(read.frames["pixels"]) == [9, 9, 9]


def test_a_grid_of_symbols_is_not_a_camera(write):
    grids = episode(0, 2, observations=np.zeros((3, 19, 19, 3), np.uint8))
    with pytest.raises(ValueError, match="holds no pictures"):
        open_dataset(write([grids], spaces.Box(0, 255, (19, 19, 3), np.uint8)))


def test_a_partial_download_opens_with_what_is_there(write, caplog):
    root = write([episode(0, 2), episode(10, 2)], data_format="arrow")
    shutil.rmtree(root / "data/0")
    assert_paired(open_dataset(root).episode(0), 10, 3)
    assert "lacks 1 of 2 episodes" in caplog.text
