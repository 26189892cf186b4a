import json
from argparse import Namespace

import numpy as np
from PIL import Image

from test_read_support import numbers_on, write_npz
from worldsim.cli.commands import inspect
from worldsim.cli.main import main
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.store import StoreWriter


def frames(count):
    return {"top": np.zeros((count, 4, 6, 3), np.uint8)}


def report(path, capsys, action_dim, *episodes):
    with StoreWriter(path, DatasetInfo("", {"top": (4, 6)}, 5.0, action_dim, 0)) as writer:
        for episode in episodes:
            writer.add(episode)
    inspect.run(Namespace(data=path, json=True, sheet=None))
    summary = json.loads(capsys.readouterr().out)
    inspect.run(Namespace(data=path, json=False, sheet=None))
    return summary, capsys.readouterr().out


def test_inspect_counts_what_is_there(tmp_path, capsys):
    summary, text = report(
        tmp_path / "data",
        capsys,
        2,
        Episode(frames(2), np.array([[3, 7]]), instruction="pull", success=False),
        Episode(frames(3), np.array([[-1, 7], [2, 7]]), instruction="push", success=True),
        Episode(frames(1), np.zeros((0, 2)), instruction="push"),
    )
    expected = {
        "format": "worldsim",
        "episodes": 3,
        "frames": 6,
        "fps": 5,
        "cameras": {"top": [4, 6]},
        "action_dim": 2,
        "state_dim": 0,
        "action_min": [-1, 7],
        "action_max": [3, 7],
        "successes": 1,
        "flagged": 2,
        "problems": [
            "These action dimensions never change: [1].",
            "1 of 3 episodes have one frame, and show no step.",
        ],
    }
    assert {key: summary[key] for key in expected} == expected
    assert list(summary["instructions"].items()) == [("push", 2), ("pull", 1)]
    for fact in ("6 at 5 Hz", "6 wide, 4 high", "-1 to 3", "always 7", "1 of 2", "2 x 'push'"):
        assert fact in text


def test_inspect_reports_bare_video(tmp_path, capsys):
    summary, text = report(tmp_path / "data", capsys, 0, Episode(frames(2)))
    assert (summary["action_dim"], summary["action_min"], summary["successes"]) == (0, None, None)
    assert summary["instructions"] == {}
    assert "not recorded" in text


def test_the_sheet_shows_episodes_from_start_to_end(tmp_path, cli, refused):
    write_npz(tmp_path / "data/a.npz", 10, 15)
    words = ("inspect", tmp_path / "data", "--sheet", tmp_path / "sheet.png")
    assert "Set fps in worldsim.toml" in cli(*words)
    row = np.asarray(Image.open(tmp_path / "sheet.png"))[50:100]
    tiles = np.stack([row[:, left : left + 160] for left in range(4, row.shape[1], 164)])
    assert numbers_on(tiles) == list(range(10, 25, 2))
    assert "pass --overwrite" in refused(*words)
    assert cli(*words, "--overwrite", "--json")["episodes"] == 1
    assert ".png or .jpg" in refused(*words[:3], tmp_path / "sheet")


def test_every_unreadable_episode_is_listed_and_fails_the_command(tmp_path, capsys):
    write_npz(tmp_path / "a.npz", 0, 4)
    write_npz(tmp_path / "b.npz", 0, 4, actions=np.zeros((9, 2)))
    write_npz(tmp_path / "c.npz", 0, 4, actions=np.full((4, 2), np.nan))
    assert main(["inspect", str(tmp_path)]) == 1
    printed = capsys.readouterr()
    assert "b.npz has 9 actions" in printed.out
    assert "c.npz has NaN" in printed.out
    assert "2 of 3 episodes cannot be read" in printed.err
