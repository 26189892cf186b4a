import json

import h5py
import numpy as np
import pytest

from test_read_support import POINTER, assert_paired, encoded, film, numbers_on, rows
from worldsim.data.formats import open_dataset


def write(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
        file.get("data", file).attrs.update(attributes)
    return path


def demo(number, count, after=False):
    first = 10 * number
    arrays = {"actions": rows(first, count), "rewards": np.arange(count) >= 1}
    arrays["states"] = np.zeros((count, 45))
    for group, shift in {"obs": 0, "next_obs": 1}.items() if after else [("obs", 0)]:
        arrays[f"{group}/agentview_image"] = film(first + shift, count)
        arrays[f"{group}/robot0_eef_pos"] = rows(first + shift, count)
        arrays[f"{group}/robot0_joint_vel"] = arrays[f"{group}/object"] = np.ones((count, 7))
    return {f"data/demo_{number}/{name}": values for name, values in arrays.items()}


@pytest.mark.parametrize("after", [False, True])
def test_robomimic_has_one_more_frame_with_next_obs(tmp_path, after):
    env = json.dumps({"env_kwargs": {"control_freq": 25, "reward_shaping": False}})
    path = write(tmp_path / "a.hdf5", demo(10, 64, after) | demo(2, 3, after), env_args=env)
    dataset = open_dataset(path)
    assert (dataset.info.format, dataset.info.fps, dataset.info.state_dim) == ("robomimic", 25, 2)
    assert_paired(dataset.episode(1), 100, 64 + after)
    assert_paired(episode := dataset.episode(0), 20, 3 + after)
    assert (episode.rewards.tolist()[:2], episode.success, episode.success_step) == (
        [0, 1],
        True,
        2,
    )


def test_libero_pairs_an_action_with_the_frame_before_and_is_upright(tmp_path):
    upright = film(1, 5)  # Row t shows what action t led to.
    upright[:, :8, :, 2] = 255
    arrays = {"actions": rows(0, 5), "obs/agentview_rgb": upright[:, ::-1]}
    arrays |= {"obs/joint_states": rows(1, 5), "rewards": np.arange(5)}
    said = json.dumps({"language_instruction": "open the drawer"})
    for name in "ab":
        named = {f"data/demo_0/{key}": value for key, value in arrays.items()}
        write(tmp_path / f"{name}.hdf5", named, problem_info=said)
    dataset = open_dataset(tmp_path)
    assert_paired(episode := dataset.episode(1), 1, 5)
    np.testing.assert_array_equal(episode.frames["agentview_rgb"], upright)
    assert (episode.instruction, episode.rewards.tolist()) == ("open the drawer", [1, 2, 3, 4])
    assert (dataset.info.format, dataset.name(1)) == ("libero", "b/demo_0")


@pytest.mark.parametrize("compress", [False, True])
def test_aloha_files_are_episodes_in_the_order_of_their_numbers(tmp_path, compress):
    for number in (2, 10):
        pictures = film(number, 4)
        if compress:
            padded = [list(encoded(number + step).ljust(3000, b"\0")) for step in range(4)]
            pictures = np.array(padded, np.uint8)
        arrays = {"action": rows(number, 4), "base_action": np.ones((4, 2))}
        arrays |= {"observations/qpos": rows(number, 4), "observations/qvel": np.ones((4, 2))}
        arrays |= {f"observations/images/{camera}": pictures for camera in ("top", "wrist")}
        write(tmp_path / f"episode_{number}.hdf5", arrays, compress=compress)
    dataset = open_dataset(tmp_path)
    info = dataset.info
    assert (info.format, info.fps, info.action_dim, info.state_dim) == ("aloha", 50, 4, 2)
    assert list(info.cameras) == ["top", "wrist"]
    assert_paired(dataset.episode(1), 10, 4)
    (tmp_path / "worldsim.toml").write_text("swap_red_blue = true")
    assert numbers_on(open_dataset(tmp_path).episode(0).frames["top"][..., ::-1]) == [2, 3, 4, 5]


def test_files_without_pictures_are_refused_alone_and_passed_over_in_company(tmp_path):
    blind = {key: value for key, value in demo(0, 3).items() if "image" not in key}
    write(tmp_path / "low_dim.hdf5", blind)
    with pytest.raises(ValueError, match=r"low_dim.hdf5 holds no pictures"):
        open_dataset(tmp_path)
    write(tmp_path / "image.hdf5", demo(0, 3))
    assert open_dataset(tmp_path).lengths == [3]


def test_unequal_counts_are_refused(tmp_path):
    path = write(tmp_path / "a.hdf5", demo(0, 5) | {"data/demo_0/actions": rows(0, 40)})
    with pytest.raises(ValueError, match=r"40 rows.*a.hdf5 has 5 frames"):
        open_dataset(path)


@pytest.mark.parametrize(
    ("damage", "cause"), [(lambda good: good[:3000], "truncated"), (lambda good: POINTER, "LFS")]
)
def test_a_bad_file_is_named(tmp_path, damage, cause):
    path = write(tmp_path / "a.h5", demo(0, 3))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"a.h5.*{cause}"):
        open_dataset(path)
