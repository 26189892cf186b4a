"""The commands, end to end: on the tabletop, on a real robot's recordings, and on mistakes."""

import re
import socket
import subprocess
import sys

import av
import numpy as np
import pytest

import worldsim
from conftest import SHARED_DATA, TABLETOP
from fake_engine import ROBOT, CountingEngine
from worldsim_server.server import running

G1 = SHARED_DATA / "lerobot_v21_g1"


def frames_of(path):
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


@pytest.mark.long
def test_the_demo_from_scratch_makes_everything(cli, refused, tmp_path):
    out = tmp_path / "démo dir"
    result = cli(
        "demo", "--from-scratch", "--minutes", 0.5, "--episodes", 12, "--out", out, "--json"
    )
    assert result["bc"]["episodes"] == result["rl"]["episodes"] == 12
    assert result["imagined_steps"] > 0
    assert [stage["stage"] for stage in worldsim.load_policy(out / "rl").network.history] == [
        "bc",
        "ppo",
    ]
    assert (out / "world" / "reward").is_dir() and len(frames_of(out / "world.mp4")) > 10
    page = (out / "report.html").read_text(encoding="utf-8")
    assert page.count("data:video/mp4") == 4 and "<svg" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert "--overwrite" in refused("demo", "--out", out)


@pytest.mark.skipif(not G1.exists(), reason="needs the real recordings")
@pytest.mark.long
def test_the_loop_runs_on_a_real_robot(cli, tmp_path):
    world, cloned, improved = tmp_path / "world", tmp_path / "bc", tmp_path / "rl"
    cli(
        "train",
        G1,
        "--out",
        world,
        "--size",
        32,
        "--fps",
        5,
        "--preset",
        "tiny",
        "--updates",
        10,
        "--minutes",
        0.3,
    )
    cli("reward", G1, "--world", world, "--updates", 20)
    assert "24 episodes have no success flag" in cli.printed.err
    cli("bc", G1, "--world", world, "--out", cloned, "--updates", 20)
    assert (
        cli(
            "rl",
            cloned,
            "--world",
            world,
            "--out",
            improved,
            "--updates",
            3,
            "--steps",
            1,
            "--json",
        )["steps"]
        > 0
    )
    cli(
        "rollout",
        "--world",
        world,
        "--policy",
        improved,
        "--data",
        G1,
        "--episodes",
        1,
        "--out",
        tmp_path / "a.mp4",
    )
    assert len(frames_of(tmp_path / "a.mp4")) > 40
    on_the_robot = worldsim.load_policy(improved, control_fps=30)
    observation = {"pixels": np.zeros((480, 640, 3), np.uint8), "agent_pos": np.zeros(26)}
    first, second = on_the_robot.act(observation), on_the_robot.act(observation)
    assert first.shape == (26,) and (first == second).all()


def test_a_served_world_is_scored_and_filmed(cli, tmp_path):
    command = [sys.executable, "-m", "worldsim", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert (
                cli("eval", "tabletop-rl", "--address", address, "--episodes", 12, "--json")[
                    "success"
                ]
                > 0.6
            )
            (tmp_path / "moves.csv").write_text("x,y\n" + "0.5,-0.2\n" * 9)
            cli(
                "rollout",
                "--address",
                address,
                "--actions",
                tmp_path / "moves.csv",
                "--out",
                tmp_path / "a.gif",
            )
        finally:
            server.terminate()
    assert server.returncode == 0
    assert len(frames_of(tmp_path / "a.gif")) >= 10


def test_play_is_recorded_without_a_task(cli, tmp_path):
    cli("collect", TABLETOP, "--out", tmp_path / "play", "--frames", 122)
    summary = cli("inspect", tmp_path / "play", "--json")
    assert (summary["episodes"], summary["frames"], summary["action_dim"]) == (2, 122, 2)


def test_mistakes_get_one_message_and_lose_nothing(refused, demonstrations, tmp_path):
    (notes := tmp_path / "mine" / "notes.txt").parent.mkdir()
    notes.write_text("keep")
    mine, new = notes.parent, tmp_path / "new"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "worldsim serve" in refused("eval", "tabletop-bc", "--address", address)
    assert "is not a world" in refused("serve", mine, "--port", 0)
    assert "is not a world" in refused("rl", "tabletop-bc", "--world", mine, "--out", new)
    assert "is not a policy" in refused("eval", "tabletop", "--env", TABLETOP)
    assert str(mine) in refused("train", mine, "--out", new)
    assert "Cannot make Nothing-v0" in refused("collect", "Nothing-v0", "--out", new)
    assert "stays as it is" in refused("reward", demonstrations, "--world", "tabletop")
    assert "--overwrite" in refused("collect", TABLETOP, "--out", demonstrations)
    for command in (["train", demonstrations], ["bc", demonstrations], ["demo"]):
        assert "Choose another --out" in refused(*command, "--out", mine, "--overwrite")
    assert notes.read_text() == "keep" and not new.exists()


def test_help_imports_no_torch():
    code = "import sys, worldsim.cli.main as m; m.build_parser(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_no_option_is_silently_ignored(refused, tmp_path):
    assert "--steps" in refused("eval", "tabletop-bc", "--env", TABLETOP, "--steps", 4)
    with running({"only": CountingEngine(ROBOT)}) as address:
        where = "--address", address, "--env-kwargs", '{"world": "other"}'
        assert "only" in refused("rollout", *where, "--out", tmp_path / "a.mp4")
