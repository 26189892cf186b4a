import json
from argparse import Namespace

import numpy as np

from worldsim.cli import inspect
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.store import StoreWriter


def frames(count):
    return {"top": np.zeros((count, 4, 6, 3), np.uint8)}


def report(path, capsys, action_dim, *episodes):
    with StoreWriter(path, DatasetInfo("", {"top": (4, 6)}, 5.0, action_dim, 0)) as writer:
        for episode in episodes:
            writer.add(episode)
    inspect.run(Namespace(data=path, json=True))
    summary = json.loads(capsys.readouterr().out)
    inspect.run(Namespace(data=path, json=False))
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
