"""Planning towards a picture, with the real DINOv2 and the packaged world."""

import sys
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks.plan import REACHED, at_random, distances, planned, restyle
from conftest import TABLETOP
from fake_engine import PLAIN, CountingEngine
from worldsim.cli.arguments.planning import FEATURES, SAMPLES
from worldsim.cli.commands.plan import ENDLESS, MAX_PICTURE_BYTES, read_picture
from worldsim.cli.envs import IMAGINED, REMOTE, make_envs
from worldsim.data.actors import SmoothRandomActor
from worldsim.imitation.correspondence import PATCHES, Features
from worldsim.imitation.planning import Planner
from worldsim.imitation.tracking import learn_tracker
from worldsim.simulator.simulator import load_simulator
from worldsim.tabletop import TabletopEnv
from worldsim.tabletop.drawing import draw
from worldsim.tabletop.physics import Scene
from worldsim.tabletop.shapes import TABLE
from worldsim_server.server import running

pytestmark = pytest.mark.long

transformers = pytest.importorskip("transformers")

SCENE = Scene(32 + 6j, [14 + 16j, 48 + 14j, 15 + 48j, 50 + 50j], [0.3, 1.0, 2.0, 0.0])
FRAME = draw(SCENE)
PATCH = TABLE / PATCHES


@pytest.fixture(scope="module")
def planner():
    with closing(make_envs(IMAGINED, SAMPLES, ENDLESS)) as envs:
        # With this seed, a part that had only to redraw the frames would miss the green star.
        yield Planner(envs, Features(FEATURES), "pixels", seed=5)


def matches(planner, blocks, style):
    """Each block's match in a picture of `blocks`, by where it is in SCENE."""
    picture = restyle(replace(SCENE, blocks=blocks), np.random.default_rng(style))
    goal = planner.aim({"pixels": FRAME}, picture)
    starts = planner.look({"pixels": FRAME})[goal.parts, :2]
    starts, ends = ((TABLE / 2 * (xy.numpy() + 1)) @ [1, 1j] for xy in (starts, goal.places))
    owners = abs(starts[:, None] - SCENE.blocks).argmin(1).tolist()
    return dict(zip(owners, ends, strict=True))


def test_shifting_a_block_shifts_its_match_equally_on_another_background(planner):
    places = SCENE.blocks[::-1]  # No block is where the scene has it.
    shifts = [0, 17 - 14j, 0, 0]
    before = matches(planner, places, style=1)
    after = matches(planner, np.add(places, shifts), style=2)
    for block, (place, shift) in enumerate(zip(places, shifts, strict=True)):
        assert abs(before[block] - place) < PATCH
        assert abs(after[block] - before[block] - shift) < PATCH


def test_a_block_that_the_picture_lacks_gets_no_goal(planner):
    assert matches(planner, [-50, *SCENE.blocks[1:]], style=3).keys() == {1, 2, 3}


def test_a_picture_of_nothing_is_refused(planner):
    with pytest.raises(ValueError, match="None of the scene's objects"):
        matches(planner, [-50] * 4, style=4)


def test_planning_beats_random_actions_on_true_distance(planner):
    by_plan, by_chance = (
        distances(way, seed=1008) for way in (planned(planner), at_random(SmoothRandomActor))
    )
    assert by_plan[-1].max() <= REACHED < by_chance[:, 0].min()
    assert len(by_plan) < len(by_chance)  # It stops on arriving.


def test_the_command_plans_on_a_server_and_acts_in_the_true_env(cli, tmp_path):
    table, clip = TabletopEnv(), tmp_path / "clip.mp4"
    table.reset(seed=3)
    first, second, *rest = table.scene.blocks
    swapped = replace(table.scene, blocks=[second, first, *rest])
    Image.fromarray(restyle(swapped, np.random.default_rng(0))).save(tmp_path / "goal.jpg")
    with running(load_simulator("tabletop", device="cpu")) as address:
        result = cli(
            *("plan", "--address", address, "--env", TABLETOP, "--goal", tmp_path / "goal.jpg"),
            *("--seed", 3, "--max-steps", 3, "--out", clip, "--json"),
        )
    assert (result["reached"], result["steps"], result["unmatched"]) == (False, 3, 0)
    expected = [0, 0, abs(first - second), abs(first - second)]
    assert sorted(result["distances_before"]) == pytest.approx(expected, abs=PATCH)
    goals = np.array(result["goals"]) @ [1, 1j]
    assert abs(goals[:, None] - swapped.blocks).min(0).max() < PATCH
    with av.open(clip) as video:
        assert video.streams.video[0].frames > 3


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "is not a file"),
        (lambda path: path.write_text("words"), "not a PNG"),
        (lambda path: path.write_bytes(bytes(MAX_PICTURE_BYTES + 1)), "over 20 MB"),
        (lambda path: Image.new("1", (8100, 8100)).save(path), "megapixels"),
        (lambda path: Image.new("RGB", (120, 90)).save(path), "is 120×90 .* 64×64. Crop"),
    ],
    ids=["missing", "unreadable", "heavy", "huge", "wide"],
)
def test_a_bad_picture_is_refused(write, message, tmp_path):
    write(tmp_path / "goal.png")
    with pytest.raises(ValueError, match=message):
        read_picture(tmp_path / "goal.png", FRAME)


def test_a_world_with_nothing_to_track_is_refused():
    spec = replace(PLAIN, cameras={"top": (16, 16)})
    with (
        running(CountingEngine(spec)) as address,
        closing(make_envs(REMOTE, 64, {"address": address, **ENDLESS})) as envs,
        pytest.raises(ValueError, match=r"No objects can be tracked .* 'top'"),
    ):
        learn_tracker(envs, "top", seed=0)


def test_an_unknown_camera_is_refused(refused):
    message = refused("plan", "--world", "tabletop", "--goal", "goal.png", "--camera", "wrist")
    assert "no camera 'wrist'" in message


def test_features_need_transformers_and_a_dinov2(monkeypatch, tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"it is a bert model\. Name a DINOv2"):
        Features(str(tmp_path))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ValueError, match=r"Install worldsim\[vla\]"):
        Features(FEATURES)
